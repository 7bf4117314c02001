package upgrade_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/upgrade"
)

// files are an archive's, by name. VERSION stands for its version, and a name that ends in * is executable.
type files = map[string]string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	crate    = "[package]\nname = 'left'\nversion = 'VERSION'\n"
	info     = "left-VERSION.dist-info/"
	metadata = "Name: left\nVersion: VERSION\n"
	module   = "lib.test/left@vVERSION/"
	elf      = "\x7fELF\x02\x01\x01\x00"
)

// plain has a release of each kind, which differs from the next only by its version.
var plain = map[string]files{
	"npm":        {"package.json": `{"version": "VERSION"}`, "index.js": "exports.v = 'VERSION'\n"},
	"pypi wheel": {info + "METADATA": metadata, "left/__init__.py": "v = 'VERSION'\n"},
	"pypi sdist": {"PKG-INFO": metadata, "left.py": "v = 'VERSION'\n"},
	"cargo":      {"Cargo.toml": crate, "src/lib.rs": "// VERSION\n"},
	"golang":     {"whole": "PK\x03\x04\x00VERSION", module + "go.mod": "module lib.test/left\n", module + "left.go": "// VERSION\n"},
}

func compare(store *treestore.Store, kind string, before, after files) *upgrade.Comparison {
	release := func(version string, more files) upgrade.Release {
		held := maps.Clone(plain[kind])
		maps.Copy(held, more)
		digest := must(store.Put(strings.NewReader(fmt.Sprint(version, held)), ""))
		unit := must(store.Unpack(digest, "test", func(_ *io.SectionReader, add func(string, fs.FileMode, io.Reader) error) error {
			for name, content := range held {
				name, executable := strings.CutSuffix(strings.ReplaceAll(name, "VERSION", version), "*")
				mode := map[bool]fs.FileMode{false: 0o644, true: 0o755}[executable]
				if err := add(name, mode, strings.NewReader(strings.ReplaceAll(content, "VERSION", version))); err != nil {
					return err
				}
			}
			return nil
		}))
		return upgrade.Release{Version: version, Files: unit}
	}
	comparing := must(all.Named(strings.Fields(kind)[0])).Traits().Comparing
	return must(upgrade.Compare(comparing, release("1.0.1", before), release("1.0.10", after)))
}

func newStore(t *testing.T) *treestore.Store { return must(treestore.Open(t.TempDir())) }

func noise(seed byte, size int) string {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func encoded(size int) string {
	return base64.StdEncoding.EncodeToString([]byte(noise(1, size)))
}

func minified(name string, size int) string {
	statement := "var " + name + "=function(a,b){return a.c(b)};"
	return strings.Repeat(statement, size/len(statement)) + "\n"
}

func described(fields string, more ...string) files {
	return with(files{"package.json": `{"version": "VERSION", ` + fields + `}`}, more...)
}

func with(base files, namesAndContents ...string) files {
	joined := files{}
	maps.Copy(joined, base)
	for pair := range slices.Chunk(namesAndContents, 2) {
		joined[pair[0]] = pair[1]
	}
	return joined
}

func TestEachFactIsFlaggedAndNothingElse(t *testing.T) {
	script := described(`"scripts": {"postinstall": "npm run setup", "setup": "node setup"}`,
		"setup.js", "require('./lib/step'); require('./package.json') // VERSION", "lib/step.js", "1", "lib/other.js", "1")
	setup := files{"setup.py": "from tools import (\n  step,\n)\nsetup(version='VERSION')", "tools/step.py": "1", "tools/other.py": "1"}
	backend := files{"pyproject.toml": "[build-system]\nbuild-backend = 'own'\nbackend-path = ['b']\n", "b/own.py": "1"}
	plugin := files{info + "entry_points.txt": "[pytest11]\nleft = left.plugin\n", "left/plugin.py": "1"}
	build := files{"build.rs": "mod probe;", "probe.rs": `include!("gen/x.in");`, "gen/x.in": "1"}
	macro := files{"Cargo.toml": crate + "[lib]\nproc-macro = true\n"}
	cgo := files{module + "c.go": "// #cgo LDFLAGS: -lm\nimport \"C\"\n"}
	needs := func(lines string) files { return files{info + "METADATA": metadata + lines} }
	pinning := func(version string) files {
		return files{"npm-shrinkwrap.json": `{"version": "VERSION", "packages": {"node_modules/right": {"version": "` + version + `"}}}`}
	}
	sourceMap := `{"version":3,"sources":[],"mappings":"` + encoded(3000) + `"}`
	bundle := files{"bundle.js": minified("a", 20000)}
	deep := strings.Repeat("d/", 400) + "build.rs"
	var wrapped string
	for line := range slices.Chunk([]byte(encoded(600)), 76) {
		wrapped += "  '" + string(line) + "' +\n"
	}
	store := newStore(t)
	for name, c := range map[string]struct {
		kind          string
		before, after files
		want          string
	}{
		"a plain npm patch":   {"npm", nil, nil, ""},
		"a plain wheel patch": {"pypi wheel", nil, nil, ""},
		"a plain sdist patch": {"pypi sdist", setup, with(setup, "tools/other.py", "2"), ""},
		"a plain crate patch": {"cargo", build, with(build, "src/more.rs", "2"), ""},
		"a plain Go patch":    {"golang", cgo, with(nil, module+"c.go", cgo[module+"c.go"]+"// more"), ""},

		"a shrinkwrap":              {"npm", nil, pinning("2.0.0"), "new pins: its own dependencies (npm-shrinkwrap.json)"},
		"another pin in it":         {"npm", pinning("2.0.0"), pinning("2.0.1"), "changed pins: its own dependencies (in npm-shrinkwrap.json)"},
		"only its version in there": {"npm", pinning("2.0.0"), pinning("2.0.0"), ""},

		"an install script":       {"npm", nil, script, "new install script: postinstall (npm run setup; node setup)"},
		"another command":         {"npm", described(`"scripts": {"install": "a"}`), described(`"scripts": {"install": "b"}`), "changed install script: install (now b)"},
		"a file that it runs":     {"npm", script, with(script, "lib/step.js", "2"), "changed install script: postinstall (in lib/step.js)"},
		"a file that it does not": {"npm", script, with(script, "lib/other.js", "2"), ""},
		"a file moved into reach": {
			"npm", with(script, "test/a.txt", "3"), with(script, "lib/step.cjs", "3"), "changed install script: postinstall (in lib/step.cjs)",
		},
		"a file that hid another": {
			"npm", with(script, "lib/step/index.js", "3", "lib/step", "4"), with(script, "lib/step.json", "4", "lib/step/index.js", "3"),
			"changed install script: postinstall (in lib/step, lib/step.json)",
		},
		"a file that is gone":      {"npm", with(script, "lib/step", "3"), script, "changed install script: postinstall (in lib/step)"},
		"binding.gyp":              {"npm", nil, files{"binding.gyp": "{}"}, "new install script: install (node-gyp rebuild)"},
		"another binding.gyp":      {"npm", files{"binding.gyp": "{}"}, files{"binding.gyp": "{'a': '<!(id)'}"}, "changed install script: install (in binding.gyp)"},
		"a bundled package's":      {"npm", nil, files{"node_modules/@a/b/package.json": `{"scripts": {"install": "id"}}`}, "new install script: install of node_modules/@a/b (id)"},
		"setup.py":                 {"pypi sdist", nil, setup, "new install script: setup.py"},
		"what setup.py imports":    {"pypi sdist", setup, with(setup, "tools/step.py", "2"), "changed install script: setup.py (in tools/step.py)"},
		"another backend":          {"pypi sdist", nil, backend, "changed install script: build backend (now own)"},
		"a backend's own code":     {"pypi sdist", backend, with(backend, "b/own.py", "2"), "changed install script: build backend (in b/own.py)"},
		"a .pth that imports":      {"pypi wheel", nil, files{"a.pth": "lib\rimport os\n"}, "new start-up code: a.pth (import os)"},
		"a .pth that does not":     {"pypi wheel", nil, files{"a.pth": "lib\n"}, ""},
		"what a .pth imports":      {"pypi wheel", files{"a.pth": "import boot", "boot.py": "1"}, files{"a.pth": "import boot", "boot.py": "2"}, "changed start-up code: a.pth (in boot.py)"},
		"sitecustomize":            {"pypi wheel", nil, files{"left-VERSION.data/purelib/sitecustomize.py": "1"}, "new start-up code: left.data/purelib/sitecustomize.py"},
		"a pytest plugin":          {"pypi wheel", nil, plugin, "new start-up code: pytest11 entry point left (left.plugin)"},
		"a pytest plugin's module": {"pypi wheel", plugin, with(plugin, "left/plugin.py", "2"), "changed start-up code: pytest11 entry point left (in left/plugin.py)"},
		"a command":                {"pypi wheel", nil, files{info + "entry_points.txt": "[console_scripts]\nleft = left:main\n"}, ""},
		"build.rs":                 {"cargo", nil, build, "new build-time code: build script (build.rs)"},
		"build.rs in disguise":     {"cargo", nil, with(build, "Cargo.toml", crate+"Build = false\n"), "new build-time code: build script (build.rs)"},
		"build.rs, turned off":     {"cargo", nil, with(build, "Cargo.toml", crate+"build = false\n"), ""},
		"a module of build.rs":     {"cargo", build, with(build, "gen/x.in", "2"), "changed build-time code: build script (in gen/x.in)"},
		"a proc-macro":             {"cargo", nil, macro, "new build-time code: proc-macro (src/lib.rs)"},
		"a proc-macro's code":      {"cargo", macro, with(macro, "src/lib.rs", "2"), "changed build-time code: proc-macro (in src/lib.rs)"},
		"cgo":                      {"golang", nil, cgo, "new build-time code: cgo directives in c.go (#cgo LDFLAGS: -lm)"},
		"other cgo flags":          {"golang", cgo, files{module + "c.go": "// #cgo CFLAGS: -B.\n"}, "changed build-time code: cgo directives in c.go (now #cgo CFLAGS: -B.)"},

		"ELF":                 {"npm", nil, files{"logo.png": elf}, "new binary: logo.png (ELF, 8 B)"},
		"Mach-O":              {"pypi wheel", nil, files{"a": "\xcf\xfa\xed\xfe\x00"}, "new binary: a (Mach-O, 5 B)"},
		"PE":                  {"cargo", nil, files{"a": "MZ\x90\x00"}, "new binary: a (PE, 4 B)"},
		"WebAssembly":         {"golang", nil, files{module + "a": "\x00asm"}, "new binary: a (WebAssembly, 4 B)"},
		"an archive":          {"npm", nil, files{"test/a": "\xfd7zXZ\x00"}, "new binary: test/a (archive, 6 B)"},
		"words like a magic":  {"npm", nil, files{"a.txt": "MZ is Mozambique"}, ""},
		"a rebuilt binary":    {"pypi wheel", files{"libs/a-56d6093b.so": elf + "1"}, files{"libs/a-0ab1c2d3.so": elf + "2"}, ""},
		"an image":            {"npm", nil, files{"a.png": "\x89PNG\x00" + noise(1, 900)}, ""},
		"ciphertext":          {"npm", nil, files{"a.png": noise(1, 900)}, "new blob: a.png (binary data, 900 B)"},
		"code turned binary":  {"npm", nil, files{"index.js": "/*\x00\x00\x00\x00*/run()"}, "new blob: index.js (binary data, 13 B)"},
		"a minified file":     {"npm", nil, bundle, "new blob: bundle.js (20 KiB more in minified or long lines)"},
		"a line out of sight": {"cargo", nil, files{"src/lib.rs": "//" + strings.Repeat(" ", 1000) + "x"}, "new blob: src/lib.rs (1003 B more in minified or long lines)"},
		"wrapped base64":      {"pypi wheel", nil, files{"left/__init__.py": wrapped}, "new blob: left/__init__.py (760 B more of encoded text)"},
		"base64 in a bundle":  {"npm", bundle, files{"bundle.js": "'" + encoded(300) + "';" + minified("b", 20000)}, "new blob: bundle.js (400 B more of encoded text)"},
		"a rebuilt bundle":    {"npm", bundle, files{"bundle.js": minified("b", 21000)}, ""},
		"renamed chunks": {
			"npm", files{"chunk-AB12.js": minified("a", 3000), "chunk-EF56.js": minified("a", 9000), "dep-Bm_ujbhY.js": minified("a", 5000)},
			files{"chunk-ZZ34.js": minified("b", 3000), "chunk-CD34.js": minified("b", 9000), "dep-C-xQwErT.js": minified("b", 5000)}, "",
		},
		"one chunk more": {
			"npm", files{"chunk-AB12.js": minified("a", 3000)}, files{"chunk-CD34.js": minified("b", 3000), "chunk-EF56.js": minified("c", 2000)},
			"new blob: chunk-EF56.js (1.9 KiB more in minified or long lines)",
		},
		"source maps":             {"npm", nil, files{"a.js.map": sourceMap, "a.js": "//# sourceMappingURL=data:application/json;base64," + encoded(3000)}, ""},
		"code named like a map":   {"npm", nil, files{"a.js.map": minified("a", 2000)}, "new blob: a.js.map (1.9 KiB more in minified or long lines)"},
		"code behind a map":       {"npm", nil, files{"a.js": "//# sourceMappingURL=data:application/json;base64,e30=\r" + minified("a", 2000)}, "new blob: a.js (2.0 KiB more in minified or long lines)"},
		"type declarations":       {"npm", nil, files{"a.d.ts": "export { " + strings.Repeat("a as b, ", 500) + "};"}, ""},
		"code named like a type":  {"npm", nil, files{"a.d.ts": minified("a", 2000)}, "new blob: a.d.ts (1.9 KiB more in minified or long lines)"},
		"a file behind a new one": {"pypi wheel", nil, files{"left-VERSION.data/a": "1", "left.data/a": elf}, "new binary: ./left.data/a (ELF, 8 B)"},

		"an npm dependency": {"npm", nil, described(`"optionalDependencies": {"a": "1"}, "devDependencies": {"b": "1"}`), "new dependency: a"},
		"another range":     {"npm", described(`"dependencies": {"a": "1", "b": "npm:@c/d@1"}`), described(`"dependencies": {"a": "^2", "b": "npm:@c/d@2"}`), ""},
		"an alias":          {"npm", described(`"dependencies": {"a": "1"}`), described(`"dependencies": {"a": "npm:b@1"}`), "moved dependency: a (now npm:b)"},
		"a repository":      {"npm", described(`"dependencies": {"a": "1"}`), described(`"dependencies": {"a": "b/a#main"}`), "moved dependency: a (now b/a#main)"},
		"one behind an alias": {
			"npm", described(`"dependencies": {"a": "npm:b@1"}`), described(`"dependencies": {"a": "eve/a"}, "peerDependencies": {"a": "npm:b@1"}`),
			"moved dependency: a (now eve/a or npm:b)",
		},
		"a Python dependency":  {"pypi wheel", nil, needs("Summary: \x01\nrequires-dist: A_b >=1\n"), "new dependency: a-b"},
		"one for an extra":     {"pypi wheel", nil, needs("Requires-Dist: a; os_name == 'nt' and extra == 'x'\n"), "new optional dependency: a"},
		"no longer for one":    {"pypi wheel", needs("Requires-Dist: a; extra == 'x'\n"), needs("Requires-Dist: a; os_name != '' or extra == 'x'\n"), "new dependency: a"},
		"an address":           {"pypi wheel", needs("Requires-Dist: a\n"), needs("Requires-Dist: a @ https://a.test/a.whl\nRequires-Dist: a\n"), "moved dependency: a (now https://a.test/a.whl)"},
		"a crate's dependency": {"cargo", nil, files{"Cargo.toml": crate + "[target.'cfg(unix)'.build-dependencies]\na = '1'\n[dev-dependencies]\nb = '1'\n"}, "new dependency: a (to build)"},
		"a renamed crate":      {"cargo", files{"Cargo.toml": crate + "[dependencies]\na = '1'\n"}, files{"Cargo.toml": crate + "[dependencies.a]\npackage = 'b'\n"}, "moved dependency: a (now package b)"},
		"a Go dependency":      {"golang", nil, files{module + "go.mod": "module lib.test/left\nrequire lib.test/a v1.0.0\n"}, "new dependency: lib.test/a"},

		"a broken description": {
			"npm", nil, files{"node_modules/a/package.json": "", "a": elf},
			"scripts and dependencies not all read: 1.0.10 (node_modules/a/package.json: the file is empty)\nnew binary: a (ELF, 8 B)",
		},
		"an endless trail": {
			"cargo", files{"a": strings.Repeat("1\n", 200<<10)},
			files{"Cargo.toml": crate + "build = '" + deep + "'\n", deep: strings.Repeat("mod a;\n", 12<<10)},
			"scripts and dependencies not all read: 1.0.10 (the code that it runs is too much to follow)",
		},

		"a jump in size":  {"npm", files{"a.js": strings.Repeat("1\n", 20<<10)}, files{"a.js": strings.Repeat("1\n", 40<<10)}, "jump in size: 40 KiB to 80 KiB"},
		"ordinary growth": {"npm", files{"a.js": strings.Repeat("1\n", 90<<10)}, files{"a.js": strings.Repeat("1\n", 90<<10), "b.js": strings.Repeat("2\n", 20<<10)}, ""},
	} {
		var said []string
		for _, fact := range must(compare(store, c.kind, c.before, c.after).Facts()) {
			said = append(said, fact.String())
		}
		if got := strings.Join(said, "\n"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func shown(c *upgrade.Comparison) (lines []string) {
	for _, file := range must(c.Diff()) {
		lines = slices.AppendSeq(lines, file.Lines())
	}
	return lines
}

func TestDiffShowsEveryChangeAsText(t *testing.T) {
	before := files{module + "run": "a\n", module + "gone": "b\n", module + "a.so": elf, module + "c-AB12.js": "c\n"}
	after := files{module + "run*": "a\n", module + "new\nline": "\tbad\x1b[2K\u202e and a NUL \x00 too\r", module + "a.so": elf + "1", module + "c-CD34.js": "c\n"}
	want := `diff a/a.so b/a.so
binary: 8 bytes with sha256:HASH before, 9 bytes with sha256:HASH after
diff a/c-AB12.js b/c-CD34.js
diff a/gone b/gone
deleted file mode 644
--- a/gone
+++ /dev/null
@@ -1,1 +0,0 @@
-b
diff a/left.go b/left.go
--- a/left.go
+++ b/left.go
@@ -1,1 +1,1 @@
-// 1.0.1
+// 1.0.10
diff a/new\nline b/new\nline
new file mode 644
--- /dev/null
+++ b/new\nline
@@ -0,0 +1,1 @@
+	bad\x1b[2K\u202e and a NUL \x00 too\r
\ No newline at end of file
diff a/run b/run
old mode 644
new mode 755`
	got := strings.Join(shown(compare(newStore(t), "golang", before, after)), "\n")
	if got = regexp.MustCompile(`sha256:\w{12}`).ReplaceAllString(got, "sha256:HASH"); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestScriptTooSmallToFlagIsShownDespiteItsOddBytes(t *testing.T) {
	lines := shown(compare(newStore(t), "npm", nil, files{"a.js": "/*\x00\x00\x00*/run()\n"}))
	if !slices.Contains(lines, `+/*\x00\x00\x00*/run()`) {
		t.Errorf("the diff hides it: %q", lines)
	}
}

func TestHostileArchivesAreComparedInBoundedTime(t *testing.T) {
	const many = 100_000
	var rising, falling, scripts strings.Builder
	for i := range many {
		fmt.Fprintln(&rising, i)
		fmt.Fprintln(&falling, many-i)
		fmt.Fprintf(&scripts, `"s%d": "s%d s0",`, i, i+1)
	}
	before := files{"order": rising.String(), "same": strings.Repeat("a\nb\n", many)}
	after := described(`"scripts": {`+scripts.String()+`"install": "s0 node a.js"}`, "a.js", "require('./a.js')",
		"order", falling.String(), "same", strings.Repeat("b\nb\na\n", many), "lines", strings.Repeat("\n", 1_000_001), "huge", strings.Repeat("a", 32<<20+1))
	c := compare(newStore(t), "npm", before, after)
	start := time.Now()
	facts, lines := must(c.Facts()), strings.Join(shown(c), "\n")
	if took := time.Since(start); took > time.Minute {
		t.Errorf("it took %v", took)
	}
	for _, part := range []string{"too many lines to show: nothing before, 1000001 bytes", "too large to show: nothing before, 33554433 bytes", "\n+77777\n"} {
		if !strings.Contains(lines, part) {
			t.Errorf("the diff lacks %q", part)
		}
	}
	if len(facts[0].Detail) > 400 || !strings.Contains(upgrade.Line(facts), "new blob (huge") {
		t.Errorf("the facts are %.1000v", facts)
	}
}

func TestNamesCrowdNoFactOutOfTheLine(t *testing.T) {
	var facts []upgrade.Fact
	for i := range 13 {
		facts = append(facts, upgrade.Fact{What: fmt.Sprint("fact ", i), Subject: strings.Repeat("`", 300)})
	}
	if line := upgrade.Line(facts); len(line) > 330 || !strings.HasSuffix(line, "fact 12 (1)") {
		t.Errorf("the line is %q", line)
	}
}

func TestAnyContentIsShownAsTextAndEqualsItself(t *testing.T) {
	store := newStore(t)
	names := []string{"setup.py", "a.pth", "build.rs", "binding.gyp", "a.js.map", "a.js", module + "a.go", info + "entry_points.txt"}
	pieces := rapid.SampledFrom([]string{"import ", "from ", "..", "/", "a", "(", ",", "\n", "\r", "\x1b", "\x00", "\u202e", "mod a;", "#cgo ", "[pytest11]", "=", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom(slices.Sorted(maps.Keys(plain))).Draw(t, "kind")
		held := files{rapid.SampledFrom(names).Draw(t, "name"): strings.Join(rapid.SliceOf(pieces).Draw(t, "content"), "")}
		if facts := must(compare(store, kind, held, held).Facts()); len(facts) > 0 {
			t.Fatalf("an unchanged file gives %v", facts)
		}
		for _, line := range shown(compare(store, kind, nil, held)) {
			if strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && !unicode.IsGraphic(r) }) {
				t.Fatalf("%q could steer a terminal", line)
			}
		}
	})
}
