package run

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/sandbox"
)

// Beside bin, one of these marks a folder that was installed as a whole. Any
// other bin is shown alone: its parent may be a home, a cache or someone's project.
var prefixMarks = []string{
	"include/node", "lib/node_modules", "pkg/tool", "conda-meta", "pyvenv.cfg", "lib/jvm.cfg", "Cellar", "lib/rustlib",
	"bin/yarn.js", "bin/m2.conf", "lib/agents", // yarn 1, Maven and Gradle
}

// Version managers keep their toolchains beside their shims. Each finds them by a variable.
var managerVariables = []string{"PYENV_ROOT", "PYENV_VERSION", "RBENV_ROOT", "NODENV_ROOT", "ASDF_DATA_DIR", "MISE_DATA_DIR", "VOLTA_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOROOT", "JAVA_HOME"}

// addToolchains shows the programs on the user's PATH, read-only, and builds the PATH inside.
func (v *view) addToolchains() error {
	if v.image != nil {
		return nil
	}
	for _, entry := range v.Path {
		dir, err := filepath.EvalSymlinks(entry)
		if v.commandChooses(entry) {
			dir = entry
		} else if err != nil || !v.showToolchain(dir) {
			continue
		}
		if !slices.Contains(v.path, dir) {
			v.path = append(v.path, dir)
		}
	}
	// A folder like ~/.local/bin holds links to programs that are installed elsewhere.
	for _, program := range v.linkedPrograms() {
		found, err := exec.LookPath(program)
		if err != nil || strings.Contains(program, "/") || v.commandChooses(found) {
			continue
		}
		if real, err := filepath.EvalSymlinks(found); err == nil && !v.showPrefix(filepath.Dir(real)) {
			v.showReadOnly(real)
		}
		v.bridgeLinks(found)
	}
	for _, dir := range v.toolchains {
		v.showReadOnly(dir)
	}
	for _, name := range managerVariables {
		if value := os.Getenv(name); value != "" {
			v.variables[name] = value
		}
	}
	return nil
}

// commandChooses reports whether an earlier run could have made a path lead to anywhere.
func (v *view) commandChooses(path string) bool {
	holder, _ := v.shownAs(path)
	return !filepath.IsAbs(path) || holder.Writable || sandbox.Within(path, v.Project.Root) || v.Project.Redirects(path)
}

// bridgeLinks shows the folders of any further links on the way to a program.
func (v *view) bridgeLinks(link string) {
	dir, _ := filepath.EvalSymlinks(filepath.Dir(link))
	target, err := os.Readlink(link)
	if !filepath.IsAbs(target) {
		target = filepath.Join(dir, target)
	}
	if err == nil && isLink(target) && filepath.Base(filepath.Dir(target)) == "bin" && !sandbox.IsSystem(target) && v.showReadOnly(filepath.Dir(target)) {
		v.bridgeLinks(target) // it ends, since the program was found
	}
}

// linkedPrograms names the command, and the tools of the ecosystems in use.
func (v *view) linkedPrograms() []string {
	programs := []string{"node", v.args[0]}
	for _, eco := range all.Ecosystems {
		if v.inUse(eco) {
			programs = append(programs, eco.Traits().Tools...)
		}
	}
	return programs
}

// showToolchain reports whether the folder of programs can be seen inside.
func (v *view) showToolchain(dir string) bool {
	if sandbox.IsSystem(dir) {
		return true
	}
	parent := filepath.Dir(dir)
	switch {
	case filepath.Base(dir) == "shims":
		v.showReadOnly(parent)
		v.stopRehash(parent)
		if filepath.Base(parent) == "mise" {
			v.showReadOnly(filepath.Join(v.Project.Home, ".config/mise/config.toml"))
		}
	case exists(dir + "/rustup"):
		v.showReadOnly(cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(v.Project.Home, ".rustup")))
	case exists(dir + "/volta-shim"):
		v.showReadOnly(parent + "/tools")
	default:
		v.showPrefix(dir)
	}
	return v.showReadOnly(dir)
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

// stopRehash goes by the shim, since pyenv's own files may lie elsewhere.
func (v *view) stopRehash(manager string) {
	if exists(manager+"/shims/pip") && !slices.ContainsFunc(v.mounts, func(m sandbox.Mount) bool { return m.Target == pyenvHookFile }) {
		v.addFile(pyenvHookFile, []byte(pyenvHook))
	}
}

// showPrefix shows the installation that a folder of programs belongs to, if there is one.
func (v *view) showPrefix(dir string) bool {
	// Globally installed npm packages lie in lib/node_modules.
	if before, _, found := strings.Cut(dir, "/lib/node_modules/"); found {
		return v.showReadOnly(before + "/lib/node_modules")
	}
	parent := filepath.Dir(dir)
	if filepath.Base(dir) != "bin" || sandbox.IsSystem(dir) {
		return false
	}
	if parent == filepath.Join(v.Project.Home, ".local") || v.Project.HoldsHome(parent) {
		v.showReadOnly(parent + "/lib")
		return false
	}
	python, _ := filepath.Glob(parent + "/lib/python3*/os.py")
	return (len(python) > 0 || slices.ContainsFunc(prefixMarks, func(mark string) bool { return exists(parent + "/" + mark) })) && v.showReadOnly(parent)
}

// showReadOnly never shows a folder that holds the home or the project, or one that everybody writes to.
func (v *view) showReadOnly(path string) bool {
	if _, shown := v.shownAs(path); shown {
		return true
	}
	info, err := os.Stat(path)
	if err != nil || info.Mode()&os.ModeSticky != 0 || v.Project.HoldsHome(path) || sandbox.Within(v.Project.Root, path) {
		return false
	}
	v.show(path, false)
	return true
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
