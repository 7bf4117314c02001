package all_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"go/scanner"
	"go/token"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/manifest"
)

var (
	sum256 = strings.Repeat("ab", 32)
	sri    = reg.Integrity(nil)
	h1     = "h1:" + strings.Repeat("A", 43) + "="
)

// A sample is a lockfile that pins left at version 1.2.3, and one of a version that is not known.
type sample struct{ ecosystem, file, text, unknown string }

var samples = []sample{
	{"tiny", "tiny.lock", "tiny 1\nleft 1.2.3 " + sum256 + "\n", "tiny 2"},
	{"npm", "package-lock.json", `{"lockfileVersion": 3,` + "\n" + `"packages": {"node_modules/left": {"version": "1.2.3", "integrity": "` + sri + `"}}}`, `{"lockfileVersion": 9}`},
	{"npm", "pnpm-lock.yaml", "lockfileVersion: '6.0'\ndependencies:\n  left: {specifier: ^1, version: 1.2.3}\npackages:\n  /left@1.2.3(peer@1.0.0):\n    resolution: {integrity: " + sri + "}\n", "lockfileVersion: 5.4"},
	{"npm", "pnpm-lock.yaml", "lockfileVersion: '9.0'\nimporters:\n  .: {}\npackages:\n  left@1.2.3:\n    resolution: {integrity: " + sri + "}\n    libc: glibc\n", "lockfileVersion: '12.0'"},
	{"npm", "yarn.lock", "# yarn lockfile v1\n\nleft@^1, left@1.2.3:\n  version \"1.2.3\"\n  resolved \"https://npm.test/left/-/left-1.2.3.tgz\"\n  integrity " + sri + "\n", "# yarn lockfile v7"},
	{"npm", "yarn.lock", "__metadata:\n  version: 8\n\n\"left@npm:^1\":\n  version: 1.2.3\n  resolution: \"left@npm:1.2.3\"\n  conditions: (os=linux | os=darwin) & cpu=x64\n", "__metadata:\n  version: 80"},
	{"npm", "bun.lock", `{"lockfileVersion": 1,` + "\n" + `"packages": {"left": ["left@1.2.3", "", {"os": "linux"}, "` + sri + `"],},}`, `{"lockfileVersion": 7}`},
	{"pypi", "requirements.txt", "Left[all] == 1.2.3 ; python_version > '3' \\\n  --hash=sha256:" + sum256 + "  # via -r in\n", "--no-index"},
	{"pypi", "uv.lock", "version = 1\n[[package]]\nname = 'left'\nversion = '1.2.3'\nsource = {registry = 'https://pypi.test/simple'}\nwheels = [{url = 'https://f.test/left-1.2.3-py3-none-any.whl', hash = 'sha256:" + sum256 + "'}]\n", "version = 2"},
	{"pypi", "poetry.lock", "[[package]]\nname = 'Left'\nversion = '1.2.3'\n[metadata]\nlock-version = '1.1'\n[metadata.files]\nleft = [{file = 'Left-1.2.3.tar.gz', hash = 'sha256:" + sum256 + "'}]\n", "[metadata]\nlock-version = '3.0'"},
	{"pypi", "pylock.toml", "lock-version = '1.0'\n[[packages]]\nname = 'left'\nversion = '1.2.3'\nsdist = {url = 'https://f.test/left-1.2.3.tar.gz', hashes = {sha256 = '" + sum256 + "'}}\n", "lock-version = '2.0'"},
	{"pypi", "Pipfile.lock", `{"_meta": {"pipfile-spec": 6},` + "\n" + `"default": {"left": {"version": "==1.2.3", "hashes": ["sha256:` + sum256 + `"]}}}`, `{"_meta": {"pipfile-spec": 7}}`},
	{"golang", "go.sum", "lib.test/left v1.2.3 " + h1 + "\nlib.test/left v1.2.3/go.mod " + h1 + "\n", "lib.test/left v1.2.3 h2:AAAA"},
	{"cargo", "Cargo.lock", "version = 4\n[[package]]\nname = 'Left'\nversion = '1.2.3'\nsource = 'sparse+https://cargo.test/'\nchecksum = '" + sum256 + "'\n", "version = 5"},
	{"maven", "pom.xml", "<project>\n<dependencies><dependency><artifactId>left</artifactId><version>1.2.3</version></dependency></dependencies>\n</project>\n", "<settings/>"},
	{"maven", "build.gradle", "dependencies {\n  implementation 'org.left:left:1.2.3'\n}\n", ""},
}

func (s sample) read(dir, text string) (*ecosystem.Request, error) {
	eco, _ := all.Named(s.ecosystem)
	os.WriteFile(filepath.Join(dir, s.file), []byte(text), 0o600)
	lock := ecosystem.Lockfile{Ecosystem: eco, Root: dir, Dir: dir, File: s.file, Limit: 1 << 20}
	lock.Data, _ = lock.ReadFile(s.file)
	if err := eco.Gather(&lock, nil); err != nil {
		return nil, err
	}
	return eco.Read(lock)
}

func eachSample(t *testing.T, test func(t *testing.T, s sample, clean *ecosystem.Request)) {
	for _, s := range samples {
		t.Run(s.file, func(t *testing.T) {
			clean, err := s.read(t.TempDir(), s.text)
			if err != nil {
				t.Fatal(err)
			}
			test(t, s, clean)
		})
	}
}

func TestEveryEcosystemWithLockfilesHasASample(t *testing.T) {
	for _, eco := range all.Ecosystems {
		sampled := len(eco.Traits().Lockfiles) == 0
		for _, s := range samples {
			sampled = sampled || s.ecosystem == eco.Name()
		}
		if !sampled || !strings.HasPrefix(eco.Remedy(ecosystem.Want{Ask: ecosystem.Ask{Name: "left"}}), "provgate approve") {
			t.Errorf("%s has no sample, or no remedy", eco.Name())
		}
	}
}

func TestPinsArePatternsOfThePolicy(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample, clean *ecosystem.Request) {
		pattern, err := policy.ParsePattern("pkg:" + s.ecosystem + "/*left@>=1.2.0,<1.10.0")
		if err != nil || (len(clean.Pins) == 0) != (s.ecosystem == "maven") {
			t.Fatal(clean.Pins, err)
		}
		for _, pin := range clean.Pins {
			if id := policy.Identify(pin.PURL); !pattern.Covers(id) || id.Name != pin.Name || id.Address != "" {
				t.Errorf("%s is not %s", pin.PURL, pin)
			}
		}
	})
}

func TestKeyFollowsPinsAndNotTheWayAFileWasSaved(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample, clean *ecosystem.Request) {
		for text, same := range map[string]bool{
			"\ufeff" + s.text: true, strings.ReplaceAll(s.text, "\n", "\r\n"): true, s.text + "\n\n": true, strings.ReplaceAll(s.text, "1.2.3", "1.2.4"): false,
		} {
			if request, err := s.read(t.TempDir(), text); err != nil || (request.Key == clean.Key) != same {
				t.Errorf("%q: %v, want the same key: %t", text, err, same)
			}
		}
	})
}

func TestUnknownVersionsAndConflictsNameTheNextStep(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample, _ *ecosystem.Request) {
		if s.unknown == "" {
			return // a script is not parsed
		}
		for text, cause := range map[string]string{s.unknown: "", "<<<<<<< ours\n" + s.text + "\n=======\n>>>>>>> theirs\n": "merge conflict"} {
			_, err := s.read(t.TempDir(), text)
			if !errors.Is(err, ecosystem.ErrUnusable) || len(problem.Hints(err)) == 0 || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: %v", text, err)
			}
		}
	})
}

func TestDamagedLockfilesGiveSafePinsOrAnError(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample, _ *ecosystem.Request) {
		dir := t.TempDir()
		rapid.Check(t, func(t *rapid.T) {
			from := rapid.IntRange(0, len(s.text)).Draw(t, "from")
			to := rapid.IntRange(from, min(from+12, len(s.text))).Draw(t, "to")
			request, err := s.read(dir, s.text[:from]+rapid.SampledFrom([]string{"", "/../", "@", "\"", "'", "\n", ":", "[", "\x00", "?", " ", "-"}).Draw(t, "noise")+s.text[to:])
			if err != nil {
				return
			}
			for _, pin := range request.Pins {
				if !fs.ValidPath(pin.Name) || strings.ContainsAny(pin.Name+pin.Version, "?#\x00\n ") || strings.Contains(pin.Version, "/") {
					t.Fatalf("%q at %q", pin.Name, pin.Version)
				}
			}
		})
	})
}

func TestRoutesGiveOnlySafeNames(t *testing.T) {
	parts := []string{"/", "/", "left", "le", "ft", "..", ".", "-", "@v", "1.2.3", "v1.2.3", ".zip", ".tgz", "left-1.2.3", ".tar.gz", ".crates", "download", "_1_all.deb", "?", "maven-metadata.xml", "lib.test"}
	for _, eco := range all.Ecosystems {
		rapid.Check(t, func(t *rapid.T) {
			ask := eco.Route("https://source.test", "/"+strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 9).Draw(t, "path"), ""))
			if (ask.Kind == ecosystem.Index || ask.Kind == ecosystem.Artifact) && (!fs.ValidPath(ask.Name) || strings.ContainsAny(ask.Key(), "?#")) {
				t.Fatalf("%s: %+v", eco.Name(), ask)
			}
		})
	}
}

func TestArchivesCannotLeaveTheirFolderOrTheirBudget(t *testing.T) {
	tarball := func(name string) []byte {
		return reg.Pack(reg.Entry{Header: tar.Header{Name: name}, Content: "0123456789"})
	}
	zipped := func(name string) []byte { return reg.Zip("", map[string]string{name: "0123456789"}) }
	for _, c := range []struct {
		ecosystem, file string
		pack            func(string) []byte
	}{{"tiny", "", tarball}, {"npm", "", tarball}, {"cargo", "", tarball}, {"pypi", "a-1.tar.gz", tarball}, {"pypi", "a-1-py3-none-any.whl", zipped}, {"golang", "", zipped}} {
		eco, _ := all.Named(c.ecosystem)
		for name, limit := range map[string]int64{"top/../../file": 1 << 20, "top/file": 5} {
			packed := c.pack(name)
			limits := policy.DefaultLimits
			limits.Unpacked = limit
			err := eco.Unpack(manifest.Package{File: c.file}, io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed))), archive.NewBudget(limits, 1),
				func(string, fs.FileMode, io.Reader) error { return nil })
			if !problem.Refused(err) {
				t.Errorf("%s %s %s: %v", c.ecosystem, c.file, name, err)
			}
		}
	}
}

func TestRouteGivesBackWhatPathWasGiven(t *testing.T) {
	// The others take a plain name and version.
	particular := map[string][]manifest.Package{
		"npm":    {{Name: "left", Version: "1.2.3"}, {Name: "@acme/left", Version: "1.2.3-rc.1"}},
		"pypi":   {{Name: "left", Version: "1.2.3", File: "left-1.2.3-py3-none-any.whl"}},
		"golang": {{Name: "lib.test/Left", Version: "v1.2.3"}, {Name: "lib.test/left", Version: "v1.2.3", File: "go.mod"}},
		"maven":  {{Name: "org.left/left", Version: "1.2.3", File: "left-1.2.3.jar"}},
		"deb":    {{Name: "*/left", Version: "1.2-3", File: "left_1.2-3_all.deb"}}, // the vendor is the host's
	}
	for _, eco := range all.Ecosystems {
		packages := particular[eco.Name()]
		if packages == nil {
			packages = []manifest.Package{{Name: "left", Version: "1.2.3"}}
		}
		for _, p := range packages {
			ask := eco.Route("https://source.test", eco.Path(p))
			if ask.Kind != ecosystem.Artifact || !policy.Glob(p.Name, ask.Name) || ask.Version != p.Version || ask.File != p.File {
				t.Errorf("%s: %s gives %#v", eco.Name(), eco.Path(p), ask)
			}
		}
	}
}

func TestTraitsAreWholeAndClashWithNoOthers(t *testing.T) {
	owners := map[string]string{}
	for _, eco := range all.Ecosystems {
		traits := eco.Traits()
		claims := append([]string{"name " + eco.Name()}, traits.Lockfiles...)
		for client := range traits.Mirror.Clients {
			claims = append(claims, "client "+client)
		}
		if traits.Mirror.Path != "" { // by its first folder, so that none lies below another
			claims = append(claims, "path "+strings.Split(traits.Mirror.Path, "/")[1])
		}
		for _, claim := range claims {
			if owners[claim] != "" {
				t.Errorf("%s and %s both have %s", owners[claim], eco.Name(), claim)
			}
			owners[claim] = eco.Name()
		}
		if a := traits.Alone; a != nil && (a.Files == nil || a.Owns == nil || a.Programs == nil || a.Launcher == nil || a.Trial == nil) {
			t.Errorf("%s: of Alone's functions, only Resolve may be left out", eco.Name())
		}
	}
}

// mayName holds the files that may spell an ecosystem's name, with the reason.
var mayName = map[string]string{
	"internal/policy/versions.go": "it lies below the ecosystems, and has rules for names and versions that fit any other",
	"internal/policy/pattern.go":  "likewise: Debian's versions take no range",
	"internal/osv/osv.go":         "it translates the names that advisories use",
	"internal/approve/roots.go":   "one public registry serves its signing keys",
}

func TestNoOtherPackageNamesAnEcosystem(t *testing.T) {
	repository := os.DirFS("../../..")
	files := must(doublestar.Glob(repository, "{cmd,internal,manifest,materialize,snapshots,tufrepo}/**/*.go"))
	if len(files) == 0 {
		t.Fatal("no source")
	}
	for _, file := range files {
		exempt := func(pattern string) bool { return policy.Glob(pattern, file) }
		if mayName[file] != "" || slices.ContainsFunc([]string{"*_test.go", "internal/test*", "internal/ecosystem/*"}, exempt) {
			continue
		}
		source := must(fs.ReadFile(repository, file))
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(file, -1, len(source)), source, nil, 0)
		for _, kind, literal := s.Scan(); kind != token.EOF; _, kind, literal = s.Scan() {
			if _, err := all.Named(strings.Trim(literal, "\"`")); kind == token.STRING && err == nil {
				t.Errorf("%s has %s; ask the ecosystem's Traits instead", file, literal)
			}
		}
	}
}
