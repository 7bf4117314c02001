package view

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
)

// Beside bin, one of these marks a folder that was installed as a whole. Any
// other bin is shown alone: its parent may be a home, a cache or someone's project.
var prefixMarks = append(all.Collect(func(t *ecosystem.Traits) []string { return t.PrefixMarks }), "Cellar")

// Version managers keep their toolchains beside their shims. Each finds them by a variable.
var managerVariables = append(all.Collect(func(t *ecosystem.Traits) []string { return t.Variables }),
	"RBENV_ROOT", "ASDF_DATA_DIR", "MISE_DATA_DIR")

// addToolchains shows the programs on the user's PATH, read-only, and builds the PATH inside.
func (p *planner) addToolchains() error {
	if p.Image != nil {
		p.view.Path = p.Image.Path()
		return nil
	}
	for _, entry := range p.Path {
		dir, err := filepath.EvalSymlinks(entry)
		if p.table.commandChooses(entry) {
			dir = entry
		} else if err != nil || !p.table.showToolchain(dir) {
			continue
		}
		if !slices.Contains(p.view.Path, dir) {
			p.view.Path = append(p.view.Path, dir)
		}
	}
	programs := append(all.Collect(func(t *ecosystem.Traits) []string { return t.Runtimes }), p.Program)
	for _, eco := range p.InUse {
		programs = append(programs, eco.Traits().Tools...)
	}
	// A folder like ~/.local/bin holds links to programs that are installed elsewhere.
	for _, program := range programs {
		found, err := exec.LookPath(program)
		if err != nil || strings.Contains(program, "/") || p.table.commandChooses(found) {
			continue
		}
		if real, err := filepath.EvalSymlinks(found); err == nil && !p.table.showPrefix(filepath.Dir(real)) {
			p.table.showReadOnly(real)
		}
		p.table.bridgeLinks(found)
	}
	for _, dir := range p.Toolchains {
		p.table.showReadOnly(dir)
	}
	for _, name := range managerVariables {
		if value := os.Getenv(name); value != "" {
			p.variables[name] = value
		}
	}
	return nil
}

// bridgeLinks shows the folders of any further links on the way to a program.
func (t *table) bridgeLinks(link string) {
	dir, _ := filepath.EvalSymlinks(filepath.Dir(link))
	target, err := os.Readlink(link)
	if !filepath.IsAbs(target) {
		target = filepath.Join(dir, target)
	}
	if err == nil && isLink(target) && filepath.Base(filepath.Dir(target)) == "bin" && !sandbox.IsSystem(target) &&
		t.showReadOnly(filepath.Dir(target)) {
		t.bridgeLinks(target) // it ends, since the program was found
	}
}

// showToolchain reports whether the folder of programs can be seen inside.
func (t *table) showToolchain(dir string) bool {
	if sandbox.IsSystem(dir) {
		return true
	}
	parent := filepath.Dir(dir)
	switch {
	case filepath.Base(dir) == "shims":
		t.showReadOnly(parent)
		// pyenv is recognised by its shim for pip, since its own files may lie elsewhere.
		if filetree.Exists(dir+"/pip") && !t.has(pyenvHookFile) {
			t.addFile(pyenvHookFile, []byte(pyenvHook))
		}
		if filepath.Base(parent) == "mise" {
			t.showReadOnly(filepath.Join(t.project.Home, ".config/mise/config.toml"))
		}
	case filetree.Exists(dir + "/rustup"):
		t.showReadOnly(cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(t.project.Home, ".rustup")))
	case filetree.Exists(dir + "/volta-shim"):
		t.showReadOnly(parent + "/tools")
	default:
		t.showPrefix(dir)
	}
	return t.showReadOnly(dir)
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

// showPrefix shows the installation that a folder of programs belongs to, if there is one.
func (t *table) showPrefix(dir string) bool {
	for _, global := range all.Collect(func(t *ecosystem.Traits) []string { return t.GlobalFolders }) {
		if before, _, found := strings.Cut(dir, global+"/"); found {
			return t.showReadOnly(before + global)
		}
	}
	parent := filepath.Dir(dir)
	if filepath.Base(dir) != "bin" || sandbox.IsSystem(dir) {
		return false
	}
	if parent == filepath.Join(t.project.Home, ".local") || t.project.HoldsHome(parent) {
		t.showReadOnly(parent + "/lib")
		return false
	}
	hasMark := func(pattern string) bool {
		found, _ := fs.Glob(os.DirFS(parent), pattern) // the patterns are constants
		return len(found) > 0
	}
	return slices.ContainsFunc(prefixMarks, hasMark) && t.showReadOnly(parent)
}
