package pypi

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/text"
)

// installEditable takes the pathsFile, the lines that stay in it, and the installer's arguments.
// uv is much the faster. It may refuse to start, as where the project wants another version, so pip has a turn too.
const installEditable = `printf %s "$2" >"$1"
shift 2
if command -v uv >/dev/null && uv pip install --python .venv/bin/python --no-deps "$@"; then exit; fi
.venv/bin/python -m pip install --no-deps --use-pep517 "$@"
`

// install has the real backends install those of the repository's projects for which Overlay is not exact.
func install(lock ecosystem.Lockfile, tree string, _ bool) (*ecosystem.Step, error) {
	note, err := ecosystem.ReadNote[environmentNote](tree, noteFile)
	if err != nil {
		return nil, err
	}
	members, err := readMembers(lock, note.Folders)
	if err != nil {
		return nil, err
	}
	var plain []member
	var folders, names []string
	inputs := sha256.New()
	for _, m := range members {
		if !m.needsBackend() {
			plain = append(plain, m)
			continue
		}
		folders = append(folders, m.folder)
		names = append(names, cmp.Or(m.name(), filepath.Base(m.dir())))
		m.describeInputs(inputs)
	}
	if len(folders) == 0 {
		return nil, nil
	}
	var env []string
	if members[0].Tool.UV.Before != nil {
		env = []string{"UV_NO_CONFIG=1"} // its date could rule out the build requirements that are approved
	}
	args := []string{"/bin/sh", "-ec", installEditable, "sh", note.Site + pathsFile, importPaths(note.Site, plain)}
	return &ecosystem.Step{
		What:    "the editable install of " + text.Few(names, 3),
		Args:    append(args, editables(folders)...),
		Env:     env,
		Variant: fmt.Sprintf("%x", inputs.Sum(nil)),
		Hint:    "the project's modules can still be imported, but it has no compiled extension, generated file or dynamic version",
	}, nil
}

func editables(folders []string) (args []string) {
	for _, folder := range folders {
		args = append(args, "-e", "./"+folder)
	}
	return args
}

// describeInputs writes text that changes when the member must be installed again.
func (m member) describeInputs(w io.Writer) {
	for _, name := range []string{pyprojectFile, setupScript, setupConfig, "hatch.toml", "hatch_build.py", "pdm_build.py", "build.py"} {
		_, _ = fmt.Fprintf(w, "%s %q\n", name, m.read(name))
	}
	if m.versionsByHistory() {
		describeHistory(w, m.lock.Root)
	} else if m.Project.Version == "" {
		m.describeVersion(w)
	}
	if m.runsOwnCode() {
		describeNativeSources(w, m.dir())
	}
}

// describeVersion writes the lines that may state the version, so that other changes to those modules rebuild nothing.
func (m member) describeVersion(w io.Writer) {
	root := m.importRoot(m.dir())
	stated := dig(m.Tool.Setuptools.Dynamic, "version")
	for _, name := range append(textsOf(dig(stated, "file")), "VERSION", "VERSION.txt") {
		_, _ = w.Write(m.read(name))
	}
	module := strings.ReplaceAll(normalize(cmp.Or(m.name(), filepath.Base(m.dir()))), "-", "_")
	modules := []string{module, module + "/version", module + "/_version", module + "/__version__", module + "/__about__"}
	if attribute := textOf(dig(stated, "attr")); attribute != "" {
		modules = []string{path.Dir(strings.ReplaceAll(attribute, ".", "/"))}
	}
	files := slices.Concat(textsOf(dig(m.Tool.Hatch, "version", "path")), textsOf(dig(m.Tool.PDM, "version", "path")))
	for _, module := range modules {
		files = append(files, path.Join(root, module+".py"), path.Join(root, module, "__init__.py"))
	}
	for _, name := range files {
		for line := range bytes.Lines(m.read(name)) {
			if bytes.Contains(line, []byte("version")) || bytes.Contains(line, []byte("VERSION")) {
				_, _ = w.Write(line)
			}
		}
	}
}

// describeHistory writes text that changes with the commit and the tags, without starting git.
func describeHistory(w io.Writer, root string) {
	const limit = 4 << 10
	pointedTo := func(dir, name, prefix string) string {
		content, _ := ecosystem.ReadProjectFile(dir, name, limit) // only a linked work tree has such a file
		target := strings.TrimSpace(strings.TrimPrefix(string(content), prefix))
		if target == "" || filepath.IsAbs(target) {
			return target
		}
		return filepath.Join(dir, target)
	}
	own := cmp.Or(pointedTo(root, ".git", "gitdir:"), root+"/.git")
	common := cmp.Or(pointedTo(own, "commondir", ""), own)
	head, _ := ecosystem.ReadProjectFile(own, "HEAD", limit) // the project need not be a repository
	_, _ = w.Write(head)
	for _, name := range []string{strings.TrimSpace(strings.TrimPrefix(string(head), "ref:")), "packed-refs", "refs/tags", "reftable"} {
		if name != "" {
			_, _ = fmt.Fprintln(w, ecosystem.Identity(filepath.Join(common, name)))
		}
	}
}

var (
	nativeEndings = strings.Fields(".c .h .cc .cpp .cxx .hh .hpp .pyx .pxd .pxi .rs .f .f90 .cu .go .zig .i .proto .cmake")
	nativeFiles   = strings.Fields("Cargo.toml Cargo.lock CMakeLists.txt meson.build meson.options")
	// barrenFolders hold what a build writes, or nothing that it compiles.
	barrenFolders = strings.Fields("build builddir _skbuild dist target node_modules __pycache__ venv doc docs")
)

// describeNativeSources writes text that changes with any file that a compiler may read.
func describeNativeSources(w io.Writer, dir string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error { // it returns no error
		if err != nil {
			return fs.SkipDir
		}
		file := filepath.Join(dir, name)
		ending := path.Ext(name)
		switch {
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || slices.Contains(barrenFolders, entry.Name())):
			return fs.SkipDir
		case (ending == ".c" || ending == ".cpp") && filetree.Exists(strings.TrimSuffix(file, ending)+".pyx"):
			// Cython writes it.
		case slices.Contains(nativeEndings, ending), slices.Contains(nativeFiles, entry.Name()):
			_, _ = fmt.Fprintln(w, ecosystem.Identity(file))
		}
		return nil
	})
}

var versionVariables = strings.Fields(`SETUPTOOLS_SCM_PRETEND_VERSION PDM_BUILD_SCM_VERSION PBR_VERSION
	POETRY_DYNAMIC_VERSIONING_BYPASS UV_DYNAMIC_VERSIONING_BYPASS`)

// withoutHistory returns the variables with which backends find a version in a copy of the project, which has no .git.
func withoutHistory(lock ecosystem.Lockfile, folders []string) (env []string) {
	members, _ := readMembers(lock, folders) // the request has read them before
	if !slices.ContainsFunc(members, member.versionsByHistory) {
		return nil
	}
	for _, name := range versionVariables {
		env = append(env, name+"=9999.0.0") // so that it meets any other package's lower bound
	}
	return env
}

// follow names the compiler of a project whose extension is written in Rust.
func follow(place ecosystem.Lockfile, _ []string) []string {
	for _, name := range []string{pyprojectFile, setupScript} {
		_, data, _ := place.ReadUpward(name) // a project need not have either
		for _, mark := range []string{"maturin", "setuptools-rust", "setuptools_rust"} {
			if bytes.Contains(data, []byte(mark)) {
				return []string{"cargo"}
			}
		}
	}
	return nil
}
