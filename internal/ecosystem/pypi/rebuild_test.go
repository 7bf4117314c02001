package pypi

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/ecosystem"
)

func TestThePureWheelIsRebuiltFirst(t *testing.T) {
	files := []string{"a-1-py2.py3-none-any.whl", "a-1-py2-none-any.whl", "a-1-cp312-abi3-linux_x86_64.whl", "a-1.tar.gz"}
	for i := 1; i < len(files); i++ {
		if rebuildRank(files[i-1]) >= rebuildRank(files[i]) {
			t.Errorf("%s does not come before %s", files[i-1], files[i])
		}
	}
	if rebuildRank("a-1-py2.7.egg") >= 0 {
		t.Error("an egg is rebuilt")
	}
}

func TestTheLikeliestLinkIsTheRepository(t *testing.T) {
	const forge = "https://github.com/acme/left"
	for headers, want := range map[string][2]string{
		"Project-URL: Funding, https://github.com/sponsors/acme\nProject-URL: Docs, https://docs.test/a/b": {},
		"Home-page: https://github.com/acme":                                                  {},
		"Project-URL: Source, file:///etc/x":                                                  {},
		"Project-URL: Source, ext::sh -c id":                                                  {},
		"Home-page: http://www.github.com/acme/left/#readme":                                  {forge},
		"Project-URL: Q & A, " + forge + "-talk/discussions\nHome-page: " + forge:             {forge},
		"Project-URL: Changes, " + forge + "-log\nProject-URL: Issues, " + forge + "/issues":  {forge},
		"Project-URL: Homepage, " + forge + "-site\nProject-URL: Source Code, " + forge + "/": {forge},
		"Project-URL: Repository, " + forge + "/tree/main/packages/left":                      {forge, "packages/left"},
		"Project-URL: Source, git+https://user:word@git.test:8443/a/b/c/-/tree/main/left":     {"https://git.test:8443/a/b/c", "left"},
		"Home-page: https://git.test/left.git":                                                {"https://git.test/left.git"},
	} {
		if got := repositoryClaims(parseHeaders([]byte(headers + "\n\n"))); got.Repository != want[0] || got.Folder != want[1] {
			t.Errorf("%q claims %+v", headers, got)
		}
	}
}

func TestAClaimedRepositoryIsAlwaysOnTheWeb(t *testing.T) {
	pieces := []string{"https://", "git+", "ssh://", "github.com", "git.test", "/", "/", "a", "tree", "-", "..", "@", ":", "#", "%2f", " "}
	rapid.Check(t, func(t *rapid.T) {
		link := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "link"), "")
		got := repositoryClaims(parseHeaders([]byte("Project-URL: Source, " + link + "\n\n"))).Repository
		if got != "" && !strings.HasPrefix(got, "https://") {
			t.Fatalf("%q claims %q", link, got)
		}
	})
}

func sourceOf(files map[string]string) fstest.MapFS {
	source := fstest.MapFS{}
	for name, content := range files {
		source[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return source
}

func TestDeclaredProjects(t *testing.T) {
	source := sourceOf(map[string]string{
		"pyproject.toml":        "\ufeff[project]\r\nname = 'Left.Pad'\r\nversion = '1.0'\r\n",
		"broken/pyproject.toml": "[",
		"cfg/setup.cfg":         "[metadata]\nname = left_pad\nversion = attr: left.version\nclassifiers =\n  One :: Two\n",
		"computed/setup.py":     "setup(name=about['title'], ext_modules=[Extension(name='fast')])",
		"flit/pyproject.toml":   "[tool.flit.metadata]\nmodule = 'left_pad'\n",
		"other/pyproject.toml":  "[project]\nname = 'other'\n",
		"other/setup.py":        "setup()",
		"poetry/pyproject.toml": "[tool.poetry]\nname = 'left-pad'\nversion = '0.0.0'\n",
		"script/setup.py":       "name = 'x',\nsetup(\n  name='left-pad',\n  version=\"2.0\",\n)",
		"summed/setup.py":       "setup(name='left-pad', version='2.' + minor)",
	})
	for name, want := range map[string][]ecosystem.Declaration{
		"left-pad": {
			{Folder: ".", Version: "1.0"}, {Folder: "cfg"}, {Folder: "flit"}, {Folder: "poetry"}, {Folder: "script", Version: "2.0"}, {Folder: "summed"},
		},
		"unspelled": {{Folder: "computed"}},
	} {
		if found, err := declaredIn(source, name); err != nil || !reflect.DeepEqual(found, want) {
			t.Errorf("%s is declared in %v (%v)", name, found, err)
		}
	}
}

func TestAGeneratorOnlyConstrains(t *testing.T) {
	source := sourceOf(map[string]string{"a b/pyproject.toml": "[build-system]\nrequires = ['flit_core <4']\nbuild-backend = 'x; y'\n"})
	tools := generatorOf([]byte("Generator: evil (6.6)\n"))
	tools["$(id)"] = "1"
	scripts, err := rebuildScripts(ecosystem.Checkout{Files: source, Folder: "a b", File: "a-1-py3-none-any.whl", Tools: tools})
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Split(strings.TrimSpace(strings.TrimPrefix(scripts[0].Text, rebuildFunctions)), "\n")
	want := []string{`echo evil==6.6 >>"$work/constraints"`, `install 'flit_core <4'`, `cd './a b'`, `build wheel "$OUT" 'x; y'`}
	if !slices.Equal(got, want) {
		t.Fatalf("%q", got)
	}
}

func TestWhatCannotBeRebuiltSaysWhy(t *testing.T) {
	source := sourceOf(map[string]string{"pyproject.toml": "[build-system]\nrequires = ['--index-url=https://other.test']\n"})
	for file, cause := range map[string]string{"a-1-cp312-abi3-linux_x86_64.whl": "native code", "a-1.tar.gz": "is not a requirement"} {
		if _, err := rebuildScripts(ecosystem.Checkout{Files: source, Folder: ".", File: file}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", file, err)
		}
	}
}
