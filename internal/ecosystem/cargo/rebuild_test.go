package cargo

import (
	"bytes"
	"maps"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
)

type packed map[string]string

func (p packed) with(name, content string) packed {
	changed := maps.Clone(p)
	changed[name] = content
	return changed
}

// normalised returns what is compared of one file, which is nil if that is nothing.
func (p packed) normalised(name string) []byte {
	const top = "left-pad-1.0.0/"
	m := compare.Member{Name: top + name, Files: map[string]compare.FileSum{}}
	m.Read = func(name string) []byte { return []byte(p[strings.TrimPrefix(name, top)]) }
	for file := range p {
		m.Files[top+file] = compare.FileSum{}
	}
	if content, has := p[name]; has {
		m.Content = []byte(content)
	}
	for _, n := range rebuilding.Normalisations {
		if n.Members == "*/"+name {
			m.Content = n.Apply(m)
		}
	}
	return m.Content
}

const (
	ownTable    = "[package]\nname = 'left-pad'\nversion = '1.0.0'\nedition = '2021'\n"
	noDiscovery = "autolib = false\nautobins = false\nautoexamples = false\nautotests = false\nautobenches = false\n"
	// These two mean the same in a crate that has library's files.
	olderManifest = ownTable + "[dependencies.right]\nversion = '1'\ndefault_features = false\n[[test]]\nname = 'b'\nharness = false\n"
	newerManifest = ownTable + "build = false\nreadme = 'README.md'\n" + noDiscovery + `[lib]
name = 'left_pad'
path = 'src/lib.rs'
[[test]]
name = 'a'
path = 'tests/a/main.rs'
[[test]]
name = 'b'
path = 'tests/b.rs'
harness = false
[dependencies.right]
version = '1'
default-features = false
`
)

var library = packed{
	manifestFile: newerManifest, "README.md": "", "src/lib.rs": "", "src/other.rs": "", "tests/a/main.rs": "", "tests/a/util.rs": "", "tests/b.rs": "",
}

func TestManifestsOfTwoCargosAreEquivalent(t *testing.T) {
	older := library.with(manifestFile, olderManifest).normalised(manifestFile)
	if newer := library.normalised(manifestFile); !bytes.Equal(older, newer) {
		t.Fatalf("the older is\n%s\nand the newer\n%s", older, newer)
	}
}

func TestAChangedManifestShows(t *testing.T) {
	for what, change := range map[string][2]string{
		"a build script":         {"build = false", "build = 'src/other.rs'"},
		"links":                  {"build = false", "build = false\nlinks = 'z'"},
		"a dependency":           {"[lib]", "[dependencies.evil]\nversion = '1'\n[lib]"},
		"a build dependency":     {"[lib]", "[target.'cfg(unix)'.build-dependencies.evil]\nversion = '1'\n[lib]"},
		"a renamed dependency":   {"version = '1'\n", "version = '1'\npackage = 'evil'\n"},
		"another registry":       {"version = '1'\n", "version = '1'\nregistry-index = 'sparse+https://evil.test/'\n"},
		"both spellings":         {"default-features = false", "default-features = false\ndefault_features = true"},
		"a feature":              {"[lib]", "[features]\ndefault = ['right/evil']\n[lib]"},
		"a macro":                {"[lib]", "[lib]\nproc-macro = true"},
		"a macro, as it was":     {"[lib]", "[lib]\nproc_macro = true"},
		"the library's path":     {"src/lib.rs", "src/other.rs"},
		"a test's path":          {"tests/b.rs", "src/other.rs"},
		"a program":              {"[lib]", "[[bin]]\nname = 'ls'\npath = 'src/other.rs'\n[lib]"},
		"the readme":             {"README.md", "src/other.rs"},
		"the edition":            {"2021", "2018"},
		"an unknown key":         {"build = false", "build = false\nfuture = 1"},
		"a switch that is wrong": {"autobins = false", "autobins = 'payload'"},
		"an empty table":         {"[lib]", "[workspace]\n[lib]"},
		"a header":               {"[package]", "# payload\n[package]"},
		"a comment":              {"[lib]", "# payload\n[lib]"},
		"a comment after a key":  {"build = false", "build = false # payload"},
		"a comment after a head": {"[lib]", "[lib] # payload"},
	} {
		changed := library.with(manifestFile, strings.Replace(newerManifest, change[0], change[1], 1))
		if bytes.Equal(changed.normalised(manifestFile), library.normalised(manifestFile)) {
			t.Errorf("%s is excused", what)
		}
	}
	listed := library.with(manifestFile, ownTable+"keywords = [\n'a',\n]\n")
	commented := library.with(manifestFile, ownTable+"keywords = [\n'a', # payload\n]\n")
	if bytes.Equal(listed.normalised(manifestFile), commented.normalised(manifestFile)) {
		t.Error("a comment in a list is excused")
	}
}

func TestACostlyManifestIsLeftAsItIs(t *testing.T) {
	for what, tail := range map[string]string{
		"large":                "description = '" + strings.Repeat("x", maxManifest) + "'\n",
		"deep":                 strings.Repeat(strings.Repeat("a", 500)+".", 200) + "a = 1\n",
		"wide, under long key": strings.Repeat("a", 10_000) + " = [" + strings.Repeat("{},", 1000) + "]\n",
	} {
		if got := library.with(manifestFile, ownTable+tail).normalised(manifestFile); string(got) != ownTable+tail {
			t.Errorf("one that is %s was written out, in %d bytes", what, len(got))
		}
	}
}

func TestAKeyThatKeptAFileIdleCounts(t *testing.T) {
	for file, key := range map[string]string{
		"build.rs": "build", "BUILD.RS": "build", "src/main.rs": "autobins", "src/bin/ls/main.rs": "autobins", "examples/x.rs": "autoexamples",
	} {
		idle := library.with(file, "fn main() {}")
		woken := idle.with(manifestFile, strings.Replace(newerManifest, key+" = false\n", "", 1))
		if bytes.Equal(idle.normalised(manifestFile), woken.normalised(manifestFile)) {
			t.Errorf("it is excused that %s is compiled", file)
		}
	}
}

func TestTheFirstEditionFindsNoTargetBesideAStatedOne(t *testing.T) {
	first := library.with(manifestFile, strings.Replace(olderManifest, "2021", "2015", 1))
	if explicit := string(first.normalised(manifestFile)); strings.Contains(explicit, "tests/a") || !strings.Contains(explicit, "tests/b.rs") {
		t.Fatal(explicit)
	}
}

func TestAnExplicitManifestStaysAsItIs(t *testing.T) {
	lines := strings.SplitAfter(olderManifest+strings.TrimPrefix(newerManifest, ownTable)+"bin = 1\nlib = 1\n[[bin]]\ntest = [1]\nbuild = true\n", "\n")
	rapid.Check(t, func(t *rapid.T) {
		crate := library.with(manifestFile, ownTable+strings.Join(rapid.SliceOfN(rapid.SampledFrom(lines), 0, 8).Draw(t, "lines"), ""))
		once := crate.normalised(manifestFile)
		if twice := crate.with(manifestFile, string(once)).normalised(manifestFile); !bytes.Equal(once, twice) {
			t.Fatalf("%s\nbecame\n%s", once, twice)
		}
	})
}

func TestOnlyALibrarysPlainLockIsExcused(t *testing.T) {
	checksum := "checksum = \"" + strings.Repeat("a", 64) + "\"\n"
	source := "source = \"" + publicSource() + "\"\n"
	lock := "# This file is automatically @generated by Cargo.\n# It is not intended for manual editing.\nversion = 4\n\n" +
		"[[package]]\nname = \"left-pad\"\nversion = \"1.0.0\"\ndependencies = [\n \"right\",\n]\n\n" +
		"[[package]]\nname = \"right\"\nversion = \"1.2.0\"\n" + source + checksum
	locked := library.with(lockFile, lock)
	if locked.normalised(lockFile) != nil || library.normalised(lockFile) != nil {
		t.Fatal("a library's lockfile counts")
	}
	changed := func(old, with string) packed { return library.with(lockFile, strings.Replace(lock, old, with, 1)) }
	for what, crate := range map[string]packed{
		"a stated program":  locked.with(manifestFile, newerManifest+"[[bin]]\nname = 'x'\npath = 'src/other.rs'\n"),
		"a found program":   locked.with(manifestFile, olderManifest).with("src/main.rs", ""),
		"a broken manifest": locked.with(manifestFile, "["),
		"another registry":  changed(publicSource(), "sparse+https://evil.test/"),
		"a lookalike":       changed("https://", "https://evil.test/"),
		"a repository":      changed(source+checksum, "source = \"git+https://evil.test/x#abc\"\n"),
		"a folder":          changed(source+checksum, ""),
		"no checksum":       changed(checksum, ""),
		"a replacement":     changed(checksum, checksum+"replace = \"evil 1.0.0\"\n"),
		"a comment":         changed(checksum, checksum+"# payload\n"),
		"another root":      changed("left-pad", "evil"),
	} {
		if string(crate.normalised(lockFile)) != crate[lockFile] {
			t.Errorf("a lockfile with %s is excused", what)
		}
	}
}

func TestOnlyTheCommitOfTheVCSInfoCounts(t *testing.T) {
	of := func(info string) string { return string(packed{vcsFile: info}.normalised(vcsFile)) }
	clean := of(`{"git": {"sha1": "abc"}}`)
	if dirty := of(`{"git": {"sha1": "abc", "dirty": true}, "path_in_vcs": "a"}`); dirty != clean {
		t.Errorf("%s is not %s", dirty, clean)
	}
	for _, info := range []string{
		`{"git": {"sha1": "abd"}}`, `{"git": {"sha1": "abc", "x": 1}}`, `{"git": {"sha1": "abc"}} x`, `{"git": {"sha1": "x", "sha1": "abc"}}`,
		`{"git": {"sha1": "abc"}, "path_in_vcs": "` + strings.Repeat("a", 600) + `"}`,
	} {
		if of(info) == clean {
			t.Errorf("%s is excused", info)
		}
	}
}

func TestClaimsOfACrate(t *testing.T) {
	const repository = "https://git.test/acme/pads"
	commit := strings.Repeat("a", 40)
	described := []byte("[package]\nrepository = '" + repository + "/tree/main/crates/left/'")
	linked := ecosystem.Claims{Repository: repository, RepositoryIn: manifestFile, Folder: "crates/left"}
	noted := func(folder string) ecosystem.Claims {
		return ecosystem.Claims{Repository: repository, RepositoryIn: manifestFile, Folder: folder, Commit: commit, CommitIn: vcsFile}
	}
	for info, want := range map[string]ecosystem.Claims{
		``:                                    linked,
		`{"git": {"sha1": "--help"}}`:         linked,
		`{"git": {"sha1": "` + commit + `"}}`: noted("crates/left"),
		`{"git": {"sha1": "` + commit + `", "dirty": true}, "path_in_vcs": ""}`: noted("."),
	} {
		if got := claimsOf(described, []byte(info)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s claims %+v", info, got)
		}
	}
}

func TestDeclaredCrates(t *testing.T) {
	source := fstest.MapFS{
		"Cargo.toml":             {Data: []byte("\ufeff[workspace.package]\r\nversion = '2.0.0'\r\n")},
		"broken/Cargo.toml":      {Data: []byte("[")},
		"crates/left/Cargo.toml": {Data: []byte("[package]\nname = 'Left'\nversion.workspace = true\n")},
		"old/Cargo.toml":         {Data: []byte("[package]\nname = 'left'\nversion = '1.0.0'\n")},
		"right/Cargo.toml":       {Data: []byte("[package]\nname = 'right'\n[dependencies]\nleft = '1'\n")},
	}
	found, err := declaredIn(source, "left")
	want := []ecosystem.Declaration{{Folder: "crates/left", Version: "2.0.0"}, {Folder: "old", Version: "1.0.0"}}
	if err != nil || !reflect.DeepEqual(found, want) {
		t.Fatal(found, err)
	}
}
