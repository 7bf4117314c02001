package fuzz

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/treestore"
)

// filesOf divides an input among the named files. It leaves out those that get nothing.
func filesOf(names, input string) fstest.MapFS {
	files := fstest.MapFS{}
	paths := strings.Fields(names)
	for i, content := range strings.SplitN(input, nextFile, len(paths)) {
		if content != "" {
			files[paths[i]] = &fstest.MapFile{Data: []byte(content)}
		}
	}
	return files
}

// fuzzSource takes the files of a stranger's repository, which declares the package left.
func fuzzSource(f *testing.F, name, files string, seed ...string) {
	eco, _ := all.Named(name)
	rebuilding := eco.Traits().Rebuilding
	fuzzText(f, func(t testing.TB, input string) error {
		source := filesOf(files, input)
		declarations, err := rebuilding.Declared(source, "left")
		if len(declarations) == 0 {
			return errors.Join(err, errors.New("nothing declares it"))
		}
		for _, declaration := range declarations {
			if !fs.ValidPath(declaration.Folder) {
				t.Fatalf("%q is no folder of the repository", declaration.Folder)
			}
			scripts, failure := rebuilding.Scripts(ecosystem.Checkout{
				Files: source, Folder: declaration.Folder, Name: "left", Version: "1.0.0", File: "left-1.0.0-py3-none-any.whl",
				Released: time.Unix(1e9, 0),
			})
			if failure == nil && len(scripts) == 0 {
				t.Fatal("there is no way to build it, and no reason")
			}
			err = errors.Join(err, failure)
		}
		return err
	}, strings.Join(seed, nextFile))
}

func FuzzNpmSource(f *testing.F) {
	fuzzSource(f, "npm", "package.json left/package.json base/package.json pnpm-workspace.yaml pnpm-lock.yaml yarn.lock",
		`{"private": true, "workspaces": ["*"], "packageManager": "pnpm@10.0.0"}`,
		`{"name": "left", "version": "1.0.0", "scripts": {"build": "tsc", "prepublishOnly": "pnpm test && pnpm build"},
"dependencies": {"base": "workspace:^"}, "publishConfig": {"directory": "dist"}}`,
		`{"name": "base", "version": "2.0.0", "scripts": {"build": "tsc"}}`, "packages: ['*']\n", "lockfileVersion: '9.0'\n")
}

func FuzzPythonSource(f *testing.F) {
	fuzzSource(f, "pypi", "pyproject.toml a/setup.cfg b/setup.py",
		"[project]\nname = 'left'\ndynamic = ['version']\n[build-system]\nrequires = ['hatchling>=1', 'hatch-vcs']\n",
		"[metadata]\nname = Left\nversion = attr: left.v\n", "setup(name='left', version=\"1.0.0\")\n")
}

func FuzzCargoSource(f *testing.F) {
	fuzzSource(f, "cargo", "Cargo.toml left/Cargo.toml Cargo.lock",
		"[workspace]\nmembers = ['left']\n[workspace.package]\nversion = '1.0.0'\n",
		"[package]\nname = 'left'\nversion.workspace = true\n[dependencies]\na = {path = '../a', version = '1'}\n", "version = 3\n")
}

// fuzzRelease takes the files of a published archive, as a review and a rebuild read them.
func fuzzRelease(f *testing.F, name, files string, seed ...string) {
	eco, _ := all.Named(name)
	traits := eco.Traits()
	fuzzText(f, func(t testing.TB, input string) error {
		unit := unitOf(t, filesOf(files, input))
		if traits.Describe != nil {
			if about := traits.Describe(unit).Or(ecosystem.About{}); strings.Contains(about.Author+about.Licence, "\n") {
				t.Fatalf("%q takes several lines", about)
			}
		}
		if traits.Rebuilding != nil {
			traits.Rebuilding.Claims(&ecosystem.Pin{Package: left, Listed: &ecosystem.Listing{}}, unit)
		}
		conduct, err := traits.Comparing.Conduct(unit, strings.Fields(files))
		for _, triggers := range []map[string]ecosystem.Trigger{conduct.InstallScripts, conduct.AtStart, conduct.AtBuild} {
			for _, trigger := range triggers {
				if slices.ContainsFunc(trigger.Files, func(file string) bool { return !unit.Has(file) }) {
					t.Fatalf("the archive lacks one of %q", trigger.Files)
				}
			}
		}
		return err
	}, strings.Join(seed, nextFile))
}

func unitOf(t testing.TB, files fstest.MapFS) *treestore.Unit {
	store, err := treestore.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	digest, err := store.Put(strings.NewReader("an archive"), "")
	if err != nil {
		t.Fatal(err)
	}
	unit, err := store.Unpack(digest, "test", func(_ *io.SectionReader, add func(string, fs.FileMode, io.Reader) error) (err error) {
		for name, file := range files {
			err = errors.Join(err, add(name, 0o644, bytes.NewReader(file.Data)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return unit
}

func FuzzNpmRelease(f *testing.F) {
	fuzzRelease(f, "npm", "package.json setup.js lib/a.js binding.gyp",
		`{"author": {"name": "Ada"}, "license": "MIT", "repository": {"url": "github:a/left", "directory": "left"}, "gitHead": "ab",
"scripts": {"postinstall": "npm run b", "b": "node setup"}, "dependencies": {"a": "npm:b@1"}, "optionalDependencies": {"c": "a/c"}}`,
		"require('./lib/a')\n", "import '../setup.js'\n", "{}")
}

func FuzzWheelRelease(f *testing.F) {
	fuzzRelease(f, "pypi", "left-1.2.3.dist-info/METADATA left-1.2.3.dist-info/WHEEL left-1.2.3.dist-info/entry_points.txt a.pth left.py",
		"Name: left\nAuthor: Ada\nLicense: MIT\nProject-URL: Source, https://git.test/a/left\nRequires-Dist: a>=1; extra == 'b'\n",
		"Generator: hatchling 1.2.3\n", "[pytest11]\na = left:main\n", "import left\n", "from . import (a, b)\n")
}

func FuzzCrateRelease(f *testing.F) {
	fuzzRelease(f, "cargo", "Cargo.toml .cargo_vcs_info.json build.rs a.rs",
		"[package]\nname = 'left'\nauthors = ['Ada']\nrepository = 'https://git.test/a/left'\nbuild = 'build.rs'\n"+
			"[lib]\nproc-macro = true\n[target.'cfg(unix)'.dependencies]\na = {package = 'b', optional = true}\n",
		`{"git": {"sha1": "ab"}, "path_in_vcs": "left"}`, "mod a;\ninclude!(\"a.rs\");\n", "fn a() {}\n")
}

func FuzzModuleRelease(f *testing.F) {
	fuzzRelease(f, "golang", "lib.test/left@v1.2.3/go.mod lib.test/left@v1.2.3/a.go",
		"module lib.test/left\nrequire lib.test/a v1.0.0\n", "package a\n// #cgo LDFLAGS: -la\nimport \"C\"\nfunc init() {}\n")
}

const buildInfo = "path\tgit.test/a/left/cmd\nmod\tgit.test/a/left\tv1.0.0\t\nbuild\t-buildmode=exe\nbuild\t-compiler=gc\n" +
	"build\t-ldflags=\"-s -X 'main.version=1.0.0'\"\nbuild\t-tags=netgo\nbuild\t-trimpath=true\nbuild\tCGO_ENABLED=0\n" +
	"build\tGOARCH=amd64\nbuild\tGOOS=linux\nbuild\tvcs=git\nbuild\tvcs.revision=COMMIT\nbuild\tvcs.modified=false\n"

// programWith returns the least of an ELF file in which Go finds its record of a build.
func programWith(info string) []byte {
	const recordAt = 128
	marks := strings.Repeat("-", 16)
	record := append([]byte("\xff Go buildinf:\x08\x02"), make([]byte, 16)...)
	for _, text := range []string{"go1.24.0", marks + info + marks} {
		record = append(binary.AppendUvarint(record, uint64(len(text))), text...)
	}
	header := elf.Header64{Type: 2, Machine: 62, Version: 1, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	size := uint64(len(record))
	segment := elf.Prog64{Type: 1, Flags: uint32(elf.PF_R | elf.PF_W), Off: recordAt, Vaddr: 4096, Filesz: size, Memsz: size}
	program, _ := binary.Append(nil, binary.LittleEndian, header)
	program, _ = binary.Append(program, binary.LittleEndian, segment)
	return slices.Concat(program, make([]byte, recordAt-len(program)), record)
}

func repeatProgram(t testing.TB, content []byte, releaser string) error {
	eco, _ := all.Named("golang")
	program := eco.Traits().Executable(content)
	if program == nil {
		return errors.New("it is no program")
	}
	other := programWith(hashes.Replace(buildInfo))
	program.Explain(other)
	if normalised, _ := program.Normalise(other); len(normalised) != len(content) {
		t.Fatalf("%d bytes were normalised to %d", len(content), len(normalised))
	}
	if _, err := program.Origin(); err != nil {
		return err
	}
	files := filesOf("go.mod .goreleaser.yml", "module git.test/a/left\n"+nextFile+releaser)
	repetition, err := program.Repeat(ecosystem.ExecutableSource{Files: files, Commit: hashes.Replace("COMMIT"), Tags: []string{"v1.0.0"}})
	if err == nil && !fs.ValidPath(repetition.Folder) {
		t.Fatalf("it builds in %q", repetition.Folder)
	}
	return err
}

func FuzzGoProgram(f *testing.F) {
	fuzzText(f, func(t testing.TB, program string) error { return repeatProgram(t, []byte(program), "") },
		string(programWith(hashes.Replace(buildInfo))))
}

// FuzzGoBuildInfo wraps the record itself, since few mutations of a program keep its lengths.
func FuzzGoBuildInfo(f *testing.F) {
	fuzzText(f, func(t testing.TB, input string) error {
		info, releaser, _ := strings.Cut(input, nextFile)
		return repeatProgram(t, programWith(info), releaser)
	}, hashes.Replace(buildInfo)+nextFile+"builds:\n- main: ./cmd\n  tags: [netgo]\n  ldflags: ['-s -X main.version={{.Version}}']\n")
}
