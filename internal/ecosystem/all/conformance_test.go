package all

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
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
	{"npm", "package-lock.json", `{"lockfileVersion": 3,` + "\n" + `"packages": {"node_modules/left": {"version": "1.2.3", "integrity": "` + sri + `"}}}`, `{"lockfileVersion": 9}`},
	{"npm", "pnpm-lock.yaml", "lockfileVersion: '6.0'\ndependencies:\n  left: {specifier: ^1, version: 1.2.3}\npackages:\n  /left@1.2.3(peer@1.0.0):\n    resolution: {integrity: " + sri + "}\n", "lockfileVersion: 5.4"},
	{"npm", "pnpm-lock.yaml", "lockfileVersion: '9.0'\nimporters:\n  .: {}\npackages:\n  left@1.2.3:\n    resolution: {integrity: " + sri + "}\n    libc: glibc\n", "lockfileVersion: '12.0'"},
	{"npm", "yarn.lock", "# yarn lockfile v1\n\nleft@^1, left@1.2.3:\n  version \"1.2.3\"\n  resolved \"https://npm.test/left/-/left-1.2.3.tgz\"\n  integrity " + sri + "\n", "# yarn lockfile v7"},
	{"npm", "yarn.lock", "__metadata:\n  version: 8\n\n\"left@npm:^1\":\n  version: 1.2.3\n  resolution: \"left@npm:1.2.3\"\n  conditions: (os=linux | os=darwin) & cpu=x64\n", "__metadata:\n  version: 80"},
	{"npm", "bun.lock", `{"lockfileVersion": 1,` + "\n" + `"packages": {"left": ["left@1.2.3", "", {"os": "linux"}, "` + sri + `"],},}`, `{"lockfileVersion": 2}`},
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
	eco, _ := Named(s.ecosystem)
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
	for _, eco := range Ecosystems {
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
	for _, eco := range Ecosystems {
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
	}{{"npm", "", tarball}, {"cargo", "", tarball}, {"pypi", "a-1.tar.gz", tarball}, {"pypi", "a-1-py3-none-any.whl", zipped}, {"golang", "", zipped}} {
		eco, _ := Named(c.ecosystem)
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
