package view

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
)

// Beside bin, one of these marks a folder that was installed as a whole. Any
// other bin is shown alone: its parent may be a home, a cache or someone's project.
var prefixMarks = all.Collect(func(t *ecosystem.Traits) []string { return t.PrefixMarks })

// Version managers keep their toolchains beside their shims. Each finds them by a variable.
var managerVariables = append(all.Collect(func(t *ecosystem.Traits) []string { return t.Variables }),
	"RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR")

// Scripts and shims start these by name, whatever the command is.
var startedByName = append(all.Collect(func(t *ecosystem.Traits) []string { return t.Runtimes }), "python", "python3", "asdf")

// addToolchains shows the programs on the user's PATH, read-only, and builds the PATH inside.
func (p *planner) addToolchains() error {
	if p.Image != nil {
		p.view.Path = p.Image.Path()
		return nil
	}
	found := &managers{table: p.table, variables: p.variables}
	for _, entry := range p.Path {
		dir, err := p.table.project.Links.Real(entry)
		if p.table.commandChooses(entry) {
			dir = entry
		} else if err != nil || !found.showToolchain(entry, dir) {
			continue
		}
		if !slices.Contains(p.view.Path, dir) {
			p.view.Path = append(p.view.Path, dir)
		}
	}
	p.Hidden = slices.Concat(p.Hidden, found.hidden)
	programs := append(slices.Clone(startedByName), p.Program)
	for _, eco := range p.InUse {
		programs = append(programs, eco.Traits().Tools...)
	}
	for _, program := range programs {
		if !strings.Contains(program, "/") {
			p.table.showProgram(program)
		}
	}
	for _, dir := range p.Toolchains {
		p.table.showReadOnly(dir)
	}
	for _, name := range managerVariables {
		if value := os.Getenv(name); value != "" {
			p.variables[name] = p.table.showNamed(value)
		}
	}
	return nil
}

// showNamed shows the installation that a variable names, if it names one, and returns the variable's value inside.
// Like PATH, it has no links there.
func (t *table) showNamed(value string) string {
	real, err := t.project.Links.Real(value)
	if err != nil || t.commandChooses(value) {
		return value
	}
	if !t.showPrefix(real+"/bin") && !t.shows(real) && !sandbox.IsSystem(real) {
		return value
	}
	return real
}

// showProgram shows what a program needs to start. A folder like ~/.local/bin holds links to programs that are installed elsewhere.
func (t *table) showProgram(program string) {
	found, err := exec.LookPath(program)
	if err != nil || t.commandChooses(found) {
		return
	}
	real, err := t.project.Links.Real(found)
	if err != nil {
		return
	}
	dir := filepath.Dir(real)
	if !t.showPrefix(dir) {
		t.showReadOnly(real)
	}
	t.followLinks(found)
	// uv and pipx give each tool an environment, whose interpreter is a link to one more installation.
	python := dir + "/python"
	if program != python && isLink(python) && filetree.Exists(filepath.Dir(dir)+"/pyvenv.cfg") {
		t.showProgram(python)
	}
}

// showToolchain reports whether a folder of programs can be seen inside. It is entry on PATH, and dir once links are followed.
func (m *managers) showToolchain(entry, dir string) bool {
	m.showManager(entry, dir)
	if sandbox.IsSystem(dir) {
		return true
	}
	m.table.showPrefix(dir)
	return m.table.showReadOnly(dir)
}

// showPrefix shows the installation that a folder of programs belongs to, if there is one.
func (t *table) showPrefix(dir string) bool {
	if prefix := homebrewOf(t, dir); prefix != "" {
		t.showMatches(prefix, homebrewParts...)
		return true
	}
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
	return (isManaged(parent) || hasPrefixMark(t, parent)) && t.showReadOnly(parent)
}

func hasPrefixMark(t *table, dir string) bool {
	return slices.ContainsFunc(possibleIn(t, dir, prefixMarks), func(mark string) bool { return len(matchesIn(dir, []string{mark})) > 0 })
}

// possibleIn returns the patterns that start with a name in a folder. It lists each folder once, which costs less than trying them all.
func possibleIn(t *table, dir string, patterns []string) []string {
	names, known := t.listed[dir]
	if !known {
		folder, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err == nil {
			names, err = folder.Readdirnames(0)
			_ = folder.Close()
		}
		if err != nil { // it may still let a known name through
			return patterns
		}
		t.listed[dir] = names
	}
	return slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool {
		start, _, _ := strings.Cut(pattern, "/")
		if wild := strings.IndexAny(start, `*?[\`); wild >= 0 {
			start = start[:wild]
		}
		return !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, start) })
	})
}

// showMatches shows the parts of a folder that patterns match.
func (t *table) showMatches(dir string, patterns ...string) {
	for _, path := range matchesIn(dir, patterns) {
		if !t.commandChooses(path) {
			t.showReadOnly(path)
		}
	}
}

// matchesIn is a glob for which the folder's own name is no pattern.
func matchesIn(dir string, patterns []string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are constants
		for _, name := range found {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}
