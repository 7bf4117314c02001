package view

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
)

// managers gathers what the version managers on PATH need inside.
type managers struct {
	table     *table
	variables map[string]string
	// hidden are folders to cover, within those that are shown.
	hidden []string
}

// showManager shows what the programs in a folder on PATH need of the version manager that put them there.
func (m *managers) showManager(entry, dir string) {
	t := m.table
	// A distribution's rustup keeps its toolchains in the home too.
	if filetree.Exists(dir + "/rustup") {
		t.showReadOnly(cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(t.project.Home, ".rustup")))
	}
	parent := filepath.Dir(dir)
	switch {
	case filepath.Base(dir) == "shims":
		m.showShims(entry, parent)
	case sandbox.IsSystem(dir):
	case filetree.Exists(dir+"/volta-shim") || filetree.Exists(parent+"/tools/user/platform.json"):
		// Without the file that names its layout, Volta would try to migrate the folder.
		t.showMatches(parent, "tools", "layout.v*")
	case isPnpmHome(dir):
		// Its store has the packages of all the user's projects.
		m.hidden = append(m.hidden, matchesIn(dir, []string{"store/v*/files"})...)
	case filepath.Base(dir) == "bin" && isPnpmHome(parent):
		t.showMatches(parent, "global", "nodejs", ".tools", "*store/v*/links")
	case strings.HasSuffix(dir, "/.local/bin"):
		showPythonTools(t, dir)
	}
}

// showPythonTools shows the Pythons and tools that uv and pipx have linked into a folder.
func showPythonTools(t *table, dir string) {
	for _, program := range matchesIn(dir, []string{"*"}) {
		target, _ := os.Readlink(program)
		holds := func(folder string) bool { return strings.Contains(target, folder) }
		if slices.ContainsFunc([]string{"/uv/python/", "/uv/tools/", "/pipx/venvs/"}, holds) {
			t.showProgram(program)
		}
	}
}

func (m *managers) showShims(entry, root string) {
	t := m.table
	t.showReadOnly(root)
	t.spellings = append(t.spellings, entry) // a shim has its manager's path written in it
	switch {
	case filepath.Base(root) == "mise" || isFolderIn("MISE_DATA_DIR", root):
		m.setUpMise(root)
	case strings.Contains(filepath.Base(root), "asdf") || isFolderIn("ASDF_DATA_DIR", root):
		m.setUpAsdf()
	// pyenv is recognised by its shim for pip, since its own files may lie elsewhere.
	case filetree.Exists(root+"/shims/pip") && !t.has(pyenvHookFile):
		t.addFile(pyenvHookFile, []byte(pyenvHook))
	}
}

// isFolderIn reports whether a variable names a folder, which is given by its real path.
func isFolderIn(variable, dir string) bool {
	real, _ := filepath.EvalSymlinks(os.Getenv(variable))
	return real == dir
}

func isPnpmHome(dir string) bool {
	return isFolderIn("PNPM_HOME", dir) || (filepath.Base(dir) == "pnpm" && filetree.Exists(dir+"/global"))
}

// pyenv sources this after its own hook, which wraps pip so that it fails unless it can rewrite the shims.
const (
	pyenvHookFile = "/etc/pyenv.d/exec/provgate.bash"
	pyenvHook     = `if [[ $PYENV_BIN_PATH == */pip-rehash ]]; then
  PYENV_COMMAND_PATH="$(pyenv-which "$PYENV_COMMAND")"
  PYENV_BIN_PATH="${PYENV_COMMAND_PATH%/*}"
fi
`
)

func (m *managers) setUpAsdf() {
	m.table.showMatches(m.table.project.Home, ".asdfrc")
	m.showChosenVersions("ASDF_*_VERSION")
}

// showChosenVersions shows the versions that the user has chosen for this shell, for the folders above the project, and for all.
func (m *managers) showChosenVersions(variables string) {
	const file = ".tool-versions"
	m.table.showMatches(m.table.project.Home, file)
	for dir := filepath.Dir(m.table.project.Root); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		// Somebody else may have put a link there, as in /tmp.
		if !isLink(filepath.Join(dir, file)) {
			m.table.showMatches(dir, file)
		}
	}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); policy.Glob(variables, name) {
			m.variables[name] = value
		}
	}
}

// isManaged reports whether a folder is one version of one tool, as SDKMAN, asdf and mise keep them.
func isManaged(prefix string) bool {
	tools := filepath.Dir(filepath.Dir(prefix))
	return slices.ContainsFunc([]string{"sdkman/candidates", "asdf/installs", "mise/installs"}, func(ending string) bool {
		return strings.HasSuffix(tools, ending)
	})
}

// homebrewParts leave out var and most of etc, where the databases and servers that it has installed keep their data and keys.
var homebrewParts = []string{
	"bin", "sbin", "lib", "lib64", "libexec", "include", "share", "opt", "Cellar", "Caskroom", "Homebrew",
	"etc/ca-certificates", "etc/*/cert.pem", "etc/openssl*/openssl.cnf", "etc/ld.so.*", "etc/fonts", "etc/clang", "etc/php",
}

// homebrewOf returns the Homebrew that a folder of programs belongs to, or "". Its programs load libraries from all over it.
func homebrewOf(t *table, dir string) string {
	prefix, _, inCellar := strings.Cut(dir, "/Cellar/")
	if !inCellar {
		prefix = filepath.Dir(dir)
	}
	personal := prefix == filepath.Join(t.project.Home, ".local") || t.project.HoldsHome(prefix)
	if personal || sandbox.IsSystem(dir) || !filetree.Exists(prefix+"/Cellar") {
		return ""
	}
	return prefix
}
