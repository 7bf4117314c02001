package pypi

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

var linux = &interpreter{ABI: "cpython-312-x86_64-linux-gnu", Glibc: "2.28", Markers: map[string]string{
	"python_version": "3.12", "python_full_version": "3.12.4", "sys_platform": "linux", "platform_machine": "x86_64", "os_name": "posix", "platform_release": "6.1.0-amd64",
}}

func parse(t *testing.T, file, text string) *lock {
	t.Helper()
	dir := t.TempDir()
	l, err := readLock(ecosystem.Lockfile{Ecosystem: Ecosystem{}, Root: dir, Dir: dir, File: file, Data: []byte(text), Others: map[string][]byte{file: []byte(text)}})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestMarkers(t *testing.T) {
	for marker, want := range map[string]bool{
		`python_version > "3.9"`: true, `python_full_version == '3.12.*'`: true, `"3.13" <= python_version`: false, `python_version ~= "3.10"`: true,
		`python_version in "3.11 3.12"`: true, `sys.platform!="win32"`: true, `'arm' not in platform_machine`: true, `python_version != "3.12"`: false,
		`os_name == "nt" and os_name == "nt" or extra == "A_b"`: true, `os_name == "nt" and (os_name == "nt" or extra == "a-b")`: false,
		`"dev" in dependency_groups and "other" not in extras`: true, `python_full_version < "3.12.10"`: true, `python_full_version >= '3.12.0a1'`: true,
	} {
		if got, err := (environment{linux.Markers, []string{"a-b"}, []string{"dev"}}).holds(marker); got != want || err != nil {
			t.Errorf("%s: %t, %v", marker, got, err)
		}
	}
	for _, marker := range []string{`python == "3"`, `os_name = "nt"`, `(os_name == "nt"`, `os_name == "nt`, `os_name == "nt" or`, strings.Repeat("(", 10000)} {
		if _, err := (environment{}).holds(marker); err == nil {
			t.Errorf("%.40s passed", marker)
		}
	}
}

func TestRequirementsSurviveBeingWrittenOut(t *testing.T) {
	words := []string{"Left_Pad", "[a, b]", ">=1.0", ",<2", "==1.*", " ", "(", ")", ";", "os_name=='nt'", " @ ", "https://f.test/a;b.zip", " and ", "["}
	var check func(text string, more int)
	check = func(text string, more int) {
		r, err := parseRequirement(text)
		if again, againErr := parseRequirement(r.String()); err == nil && (againErr != nil || again.String() != r.String()) {
			t.Fatalf("%q became %q: %v", text, r, againErr)
		}
		for i := 0; more > 0 && i < len(words); i++ {
			check(text+words[i], more-1)
		}
	}
	check("left", 4)
	check("left @ a;", 3)
}

func TestPoetrysConstraints(t *testing.T) {
	for constraint, want := range map[string]bool{"^3.8": true, "^3.13": false, "~3.12": true, "~3.11": false, "*": true, ">=2.7,!=3.12.*": false, "~2.7 || >=3.5": true, "3.12.4": true} {
		if satisfies("3.12.4", constraint) != want {
			t.Errorf("%s: want %t", constraint, want)
		}
	}
}

func TestBestWheelIsChosen(t *testing.T) {
	files := []string{
		"a-1-2-cp312-cp312-manylinux_2_28_x86_64.whl", "a-1-cp312-cp312-manylinux_2_28_x86_64.whl", "a-1-cp312-cp312-manylinux1_x86_64.manylinux2014_x86_64.whl",
		"a-1-cp38-abi3-manylinux_2_28_x86_64.whl", "a-1-py2.py3-none-any.whl", "a-1.tar.gz",
	}
	r := &release{Files: map[string]string{}}
	for _, file := range append(files, "a-1-cp312-cp312-manylinux_2_34_x86_64.whl", "a-1-cp312-cp312-musllinux_1_2_x86_64.whl", "a-1-cp313-abi3-linux_x86_64.whl") {
		r.Files[file] = file
	}
	for _, want := range append(files, "") {
		if got, _ := r.choose(linux, linux.ranks()); got != want {
			t.Fatalf("%s, want %s", got, want)
		}
		delete(r.Files, want)
	}
}

func TestWhatIsInstalled(t *testing.T) {
	poetry := func(name, version, more string) string {
		return fmt.Sprintf("[[package]]\nname = %q\nversion = %q\n%s\n", name, version, more)
	}
	uv := func(name, version, more string) string {
		return poetry(name, version, "source = {registry = 'https://pypi.test'}\n"+more)
	}
	for _, c := range []struct{ file, text, want string }{
		{poetryLock, poetry("both", "1", "groups = ['main', 'dev']\nmarkers = {main = \"os_name == 'nt'\"}") + poetry("windows", "1", "groups = ['main']\nmarkers = {main = \"os_name == 'nt'\"}") +
			poetry("extra", "1", "optional = true") + "[metadata]\nlock-version = '2.1'", "[both@1]"},
		{poetryLock, poetry("top", "1", "[package.dependencies]\nforked = [{version = '<2', python = '<3.9'}, {version = '>=2', python = '^3.9'}]\nwin = {version = '*', platform = 'win32'}\nold = '*'") +
			poetry("forked", "1", "") + poetry("forked", "2", "") + poetry("win", "1", "") + poetry("old", "1", "python-versions = '<3.7'") + "[metadata]\nlock-version = '2.0'", "[forked@2 top@1]"},
		{uvLock, "version = 1\n" + poetry("app", "1", "source = {virtual = '.'}\ndependencies = [{name = 'top', extra = ['fast']}]\n[package.dev-dependencies]\ndev = [{name = 'tool'}]\ndocs = [{name = 'slow'}]") +
			uv("top", "1", "[package.optional-dependencies]\nfast = [{name = 'forked', version = '2', marker = \"os_name != 'nt'\"}, {name = 'forked', version = '1', marker = \"os_name == 'nt'\"}]\nother = [{name = 'slow'}]") +
			uv("forked", "1", "") + uv("forked", "2", "") + uv("tool", "1", "") + uv("slow", "1", ""), "[app forked@2 tool@1 top@1]"},
	} {
		if selected, err := parse(t, c.file, c.text).selected(linux.Markers); fmt.Sprint(selected) != c.want || err != nil {
			t.Errorf("%v, %v; want %s", selected, err, c.want)
		}
	}
}

func TestRequirementsWithoutNames(t *testing.T) {
	commit := strings.Repeat("a", 40)
	l := parse(t, "requirements.txt", "-e ./a/python[dev]\n-e ./b/python\ngit+https://me:${TOKEN}@git.test/x.git@"+commit+"#egg=My_Lib&subdirectory=py\nhttps://f.test/left-1.0-py3-none-any.whl\n")
	var got []string
	for _, r := range l.Releases {
		got = append(got, r.String()+" "+r.Folder+r.Subdirectory)
		if len(r.pins) > 0 {
			got = append(got, r.pins[0].URL)
		}
	}
	if want := []string{"a-python a/python", "b-python b/python", "my-lib py", "git+https://git.test/x.git#" + commit, "left@1.0 ", "https://f.test/left-1.0-py3-none-any.whl"}; !slices.Equal(got, want) {
		t.Fatalf("%q", got)
	}
}
