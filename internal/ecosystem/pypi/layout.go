package pypi

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/csv"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
)

// An environmentNote is what the later stages need to know of a composed tree.
type environmentNote struct {
	Python *interpreter `json:"python"`
	// Site is site-packages, from the tree's root.
	Site      string   `json:"site"`
	Folders   []string `json:"folders"`
	Installed []string `json:"installed"`
	// Sources are the releases that have yet to be built. Each lies below sourcesDir.
	Sources []*release `json:"sources,omitempty"`
}

const (
	noteFile   = ".environment"
	sourcesDir = ".sources"
)

var installer = []byte("provgate\n")

// A layout is a virtual environment for one interpreter.
type layout struct {
	python   *interpreter
	selected []*release
	chosen   map[string]*release // by purl
	site     string
	tool     string
}

// Placement implements ecosystem.Ecosystem.
func (Ecosystem) Placement(raw []byte, dir string) (ecosystem.Placement, error) {
	p, err := ecosystem.DecodePlan[plan](raw)
	if err != nil {
		return nil, err
	}
	return p.layout(dir)
}

func (p *plan) layout(dir string) (l *layout, err error) {
	l = &layout{chosen: map[string]*release{}, tool: p.Tool}
	if l.python, err = chooseInterpreter(dir, p.Python); err != nil {
		return nil, err
	}
	if l.selected, err = p.selected(l.python.Markers); err != nil {
		return nil, fmt.Errorf("%w the Python lockfile: %w", ecosystem.ErrUnusable, err)
	}
	l.site = venv + "/lib/" + l.python.Library + "/site-packages"
	ranks := l.python.ranks()
	for _, r := range l.selected {
		if r.Folder != "" {
			continue
		}
		purl, err := r.choose(l.python, ranks)
		if err != nil {
			return nil, err
		}
		l.chosen[purl] = r
	}
	return l, nil
}

func (l *layout) Needs(purl string) bool { return l.chosen[purl] != nil }

func (l *layout) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	python := *l.python
	python.Markers = map[string]string{"python_full_version": python.version()} // the rest would tie the tree to a kernel
	note := environmentNote{Python: &python, Site: l.site, Folders: foldersOf(l.selected)}
	tree.Mount(venv)
	tree.Folder(l.site)
	for purl, r := range ecosystem.InOrder(l.chosen) {
		files := units[purl]
		note.Installed = append(note.Installed, r.Name)
		if files == nil {
			return problem.Refuse("%s: the manifest installs it without pinning it", r)
		}
		if isWheel(r.Files[purl]) {
			if err := l.install(tree, r, files); err != nil {
				return fmt.Errorf("%s: %w", r, err)
			}
			continue
		}
		note.Sources = append(note.Sources, &release{Name: r.Name, Version: r.Version, Subdirectory: r.Subdirectory})
		for name := range files.Names() {
			tree.Link(path.Join(sourcesDir, r.Name, name), files, name)
		}
	}
	l.addInterpreter(tree, !slices.Contains(note.Installed, "pip"))
	addToolCommands(tree, l.tool)
	return ecosystem.WriteNote(tree, noteFile, note)
}

// A run has the environment active already. This is for the scripts that activate it all the same.
const activate = `VIRTUAL_ENV=$(cd "$(dirname "${BASH_SOURCE:-.venv/bin/activate}")/.." && pwd)
export VIRTUAL_ENV PATH="$VIRTUAL_ENV/bin:$PATH"
deactivate() { PATH=${PATH#"$VIRTUAL_ENV/bin:"}; unset VIRTUAL_ENV; }
`

// addInterpreter comes last, so that no wheel can replace it.
func (l *layout) addInterpreter(tree *treestore.Draft, withPip bool) {
	tree.Write(venv+"/pyvenv.cfg", 0o644,
		fmt.Appendf(nil, "home = %s\ninclude-system-site-packages = false\nversion = %s\n", filepath.Dir(l.python.Executable),
			l.python.version()))
	tree.Write(venv+"/bin/activate", 0o644, []byte(activate))
	tree.Symlink(venv+"/lib64", "lib")
	tree.Symlink(venv+"/bin/python", l.python.Executable)
	for _, name := range []string{"python3", "python" + l.python.Markers["python_version"]} {
		tree.Symlink(venv+"/bin/"+name, "python")
	}
	// The interpreter's own pip, which lists no metadata and so is no part of pip freeze.
	if withPip && l.python.Pip != "" {
		tree.Symlink(l.site+"/pip", l.python.Pip)
		const main = "pip._internal.cli.main:main"
		for name, script := range (entryPoints{"console_scripts": {"pip": main, "pip3": main}}).commands() {
			tree.Write(venv+"/bin/"+name, 0o755, script)
		}
	}
}

// destination returns where pip puts a wheel's file, and whether it is a script.
func (l *layout) destination(r *release, name string) (target string, script bool, err error) {
	top, rest, _ := strings.Cut(name, "/")
	if !strings.HasSuffix(top, ".data") {
		return l.site + "/" + name, false, nil
	}
	scheme, rest, _ := strings.Cut(rest, "/")
	folder := map[string]string{
		"purelib": l.site, "platlib": l.site, "scripts": venv + "/bin", "data": venv,
		"headers": venv + "/include/site/" + l.python.Library + "/" + r.Name,
	}[scheme]
	if folder == "" || rest == "" {
		return "", false, problem.Refuse("the wheel: its file %s belongs in no known place", name)
	}
	return folder + "/" + rest, scheme == "scripts", nil
}

// install places a wheel as pip does, and lists its files in RECORD with the hashes that the wheel gives.
func (l *layout) install(tree *treestore.Draft, r *release, files *treestore.Unit) error {
	info := infoFolder(files)
	listed, _ := ecosystem.ReadUnitFile(files, info+"/RECORD") // pip does not check it either
	claimed := readRecord(listed)
	record := map[string][]string{}
	write := func(target string, mode fs.FileMode, content []byte) {
		sum := sha256.Sum256(content)
		tree.Write(target, mode, content)
		record[target] = []string{"sha256=" + base64.RawURLEncoding.EncodeToString(sum[:]), strconv.Itoa(len(content))}
	}
	for name := range files.Names() {
		target, script, err := l.destination(r, name)
		if err != nil {
			return err
		}
		tree.Link(target, files, name)
		record[target] = claimed[name]
		if script && tree.Amend(target, 0o755, withLauncher) {
			record[target] = nil
		}
	}
	points, _ := ecosystem.ReadUnitFile(files, info+"/entry_points.txt") // most have none
	for name, script := range readEntryPoints(points).commands() {
		write(venv+"/bin/"+name, 0o755, script)
	}
	write(l.site+"/"+info+"/INSTALLER", 0o644, installer)
	record[l.site+"/"+info+"/RECORD"] = nil
	var rows [][]string
	for target, fields := range record {
		relative, _ := filepath.Rel(l.site, target) // both are below the tree's root
		rows = append(rows, append(append([]string{relative}, fields...), "", "")[:3])
	}
	slices.SortFunc(rows, slices.Compare)
	var encoded bytes.Buffer
	writer := csv.NewWriter(&encoded)
	writer.UseCRLF = true
	err := writer.WriteAll(rows)
	tree.Write(l.site+"/"+info+"/RECORD", 0o644, encoded.Bytes())
	return err
}

func withLauncher(head []byte) []byte {
	if _, rest, found := bytes.Cut(head, []byte("\n")); found && bytes.HasPrefix(head, []byte("#!python")) {
		return append([]byte(launcher), rest...)
	}
	return head
}

// buildSource takes a name, a version and a folder. Its wheel is installed by name, so that no path of the build stays behind.
const buildSource = `while [ $# -gt 0 ]; do
	(if [ -n "$2" ]; then export "SETUPTOOLS_SCM_PRETEND_VERSION_FOR_$(echo "$1" | tr a-z- A-Z_)=$2"; fi
	.venv/bin/python -m pip wheel --no-deps --wheel-dir "/tmp/wheels/$1" "$3")
	built=$(basename "/tmp/wheels/$1"/*.whl)
	.venv/bin/python -m pip install --no-deps --no-compile --no-index --find-links "/tmp/wheels/$1" "${built%%-*}"
	shift 3
done
`

// compileAll takes a folder. Packages' own tests can be a quarter of their code, and hardly anybody imports them.
const compileAll = `.venv/bin/python -I -S -W ignore -m compileall -qq -f -j 0 -x /tests/ --invalidation-mode unchecked-hash `

// Build builds the source distributions, and compiles the bytecode. The tree is immutable, so that is never checked against its source.
func (Ecosystem) Build(lock ecosystem.Lockfile, tree string) (*ecosystem.Step, error) {
	note, err := ecosystem.ReadNote[environmentNote](tree, noteFile)
	if err != nil || len(note.Installed) == 0 {
		return nil, err
	}
	// Many packages ship files that are not meant to compile, and pip ignores those too.
	script := buildSource + compileAll + `"` + note.Site + `" || true`
	step := &ecosystem.Step{
		What: "Python's bytecode compiler", Args: []string{"/bin/sh", "-ec", script, "sh"}, Env: []string{"PYTHONDONTWRITEBYTECODE=1"},
		Toolchains: []string{note.Python.Prefix}, Variant: ecosystem.Identity(note.Python.Executable), Optional: len(note.Sources) == 0,
	}
	var names []string
	for _, r := range note.Sources {
		names = append(names, r.Name)
		step.Args = append(step.Args, r.Name, r.Version, "./"+path.Join(sourcesDir, r.Name, path.Clean("/"+r.Subdirectory)))
	}
	if len(names) > 0 {
		step.What = "the build of " + text.Few(names, 5)
		step.Variant += " " + lock.Dir // pip writes that path into scripts
		step.Hint = "a build sees the system's compilers and headers; install those that it lacks"
	}
	return step, nil
}

// Use activates the environment.
func (Ecosystem) Use(dir, tree string) ecosystem.Use {
	return withInterpreter(tree, ecosystem.Use{
		Wrappers: []string{dir + "/" + frontDir}, First: []string{dir + "/" + venv + "/bin"},
		Env: []string{"VIRTUAL_ENV=" + dir + "/" + venv, "UV_NO_SYNC=1"},
	})
}

func withInterpreter(tree string, use ecosystem.Use) ecosystem.Use {
	if note, err := ecosystem.ReadNote[environmentNote](tree, noteFile); err == nil {
		use.Toolchains = []string{note.Python.Prefix}
		use.Interpreter = note.Python.Executable
	}
	return use
}

// NeedsBuild implements ecosystem.Partial.
func (l *layout) NeedsBuild() bool {
	for purl, release := range l.chosen {
		if !isWheel(release.Files[purl]) {
			return true
		}
	}
	return false
}
