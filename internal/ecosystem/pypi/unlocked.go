package pypi

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/ecosystem"
)

const uvSettingsFile = "uv.toml"

// A resolver implements ecosystem.Resolver.
type resolver struct{}

func (resolver) Files() []string { return []string{pyprojectFile, setupScript, setupConfig} }

func (resolver) Gather(lock *ecosystem.Lockfile) (bool, error) {
	members, err := readWorkspace(*lock)
	if err != nil {
		return false, err
	}
	for _, m := range members {
		if err := lock.Gather(m.declaringFiles()...); err != nil {
			return false, err
		}
	}
	if err := lock.Gather(lock.AndAbove(uvSettingsFile)...); err != nil {
		return false, err
	}
	top := members[0]
	return len(members) > 1 || top.isPackage() || len(top.dependencies())+len(top.extras())+len(top.groups()) > 0, nil
}

// declaringFiles includes the lists that a backend is likely to read its dependencies from.
func (m member) declaringFiles() (names []string) {
	own := resolver{}.Files()
	if !m.hasStaticDependencies() {
		for _, pattern := range []string{"*requirements*.txt", "*requirements*.in", "requirements/*.txt", "requirements/*.in"} {
			matches, _ := fs.Glob(os.DirFS(m.dir()), pattern) // the patterns are sound
			own = append(own, matches...)
		}
		own = append(own, textsOf(dig(m.Tool.Setuptools.Dynamic, "dependencies", "file"))...)
	}
	for _, name := range own {
		names = append(names, path.Join(m.folder, name))
	}
	return names
}

// readWorkspace returns the project, the members of its workspace, and the folders that any of them depends on.
func readWorkspace(lock ecosystem.Lockfile) (members []member, err error) {
	folders := []string{"."}
	for i := 0; i < len(folders); i++ {
		m, err := readMember(lock, folders[i])
		if err != nil {
			return nil, err
		}
		members = append(members, m)
		for _, folder := range append(m.workspaceFolders(), m.pathSources()...) {
			folders = ecosystem.AppendNew(folders, path.Join(m.folder, folder))
		}
	}
	return members, nil
}

func (m member) workspaceFolders() (folders []string) {
	workspace := m.Tool.UV.Workspace
	if m.folder != "." {
		return nil
	}
	for _, pattern := range workspace.Members {
		// uv says what is wrong with a pattern.
		matches, _ := doublestar.Glob(os.DirFS(m.dir()), path.Join(pattern, pyprojectFile), doublestar.WithNoFollow())
		for _, match := range matches {
			excludes := func(pattern string) bool { return doublestar.MatchUnvalidated(path.Clean(pattern), path.Dir(match)) }
			if !slices.ContainsFunc(workspace.Exclude, excludes) && !strings.Contains("/"+match, "/"+venv+"/") {
				folders = append(folders, path.Dir(match))
			}
		}
	}
	slices.Sort(folders)
	return folders
}

func (m member) pathSources() (folders []string) {
	for _, table := range append(m.poetryGroups(nil), m.Tool.UV.Sources) {
		for _, declared := range ecosystem.InOrder(table) {
			for _, source := range alternativesOf(declared) {
				if address := addressOf(source); isFolder(address) {
					folders = append(folders, address)
				}
			}
		}
	}
	return folders
}

// Read has uv resolve all that the project declares, where it can. pip resolves only what is installed.
func (resolver) Read(file ecosystem.Lockfile) (*ecosystem.Request, error) {
	l, err := readLock(file)
	if err != nil {
		return nil, err
	}
	python, err := chooseInterpreter(file.Dir, l.Python)
	if err != nil {
		return nil, err
	}
	members, err := readWorkspace(file)
	if err != nil {
		return nil, err
	}
	request, err := l.request()
	if err != nil {
		return nil, err
	}
	key := []any{"declared", request.Key, python.ABI}
	for _, name := range file.AndAbove(uvSettingsFile) {
		key = append(key, file.Others[name])
	}
	for _, m := range members {
		key = append(key, m.folder, m.name(), m.python(), m.dependencies(), m.extras(), m.groups(), m.settingsOfUV(), m.buildRequirements())
		if !m.hasStaticDependencies() {
			for _, name := range m.declaringFiles() {
				key = append(key, file.Others[name])
			}
		}
	}
	request.Key = ecosystem.Key("pypi", key...)
	if top := members[0]; top.suitsUV() && len(request.Pins) == 0 {
		request.Locking = &ecosystem.Locking{File: uvLock, Step: lockStep(l, python, members)}
	}
	return request, nil
}

// settingsOfUV returns all of [tool.uv], also what provgate has no use for.
func (m member) settingsOfUV() any {
	var declared map[string]any
	_ = ecosystem.DecodeTOML(m.read(pyprojectFile), &declared) // it has been read before, or is not there
	return dig(declared, "tool", "uv")
}

func (m member) suitsUV() bool {
	program := ecosystem.Program("uv")
	if program == "" || strings.HasPrefix(program, m.lock.Root+"/") || m.usesPoetry() {
		return false
	}
	_, required := requiredUV(m.lock)
	return (m.Project.Name != "" || len(m.Tool.UV.Workspace.Members) > 0) && (required == "" || isInstalled("uv", required))
}

// lockWithUV takes the interpreter. A project that was never locked may have extras that conflict, or that rule out a
// Python which it claims to support. Then narrowFile, if there is one, takes its place.
const (
	narrowFile = ".provgate-narrow.toml"
	lockWithUV = `if ! uv lock --python "$1" >&2; then
	mv ` + narrowFile + ` pyproject.toml 2>/dev/null
	uv lock --python "$1" >&2
fi
cat uv.lock
`
)

func lockStep(l *lock, python *interpreter, members []member) ecosystem.Step {
	top := members[0]
	step := ecosystem.Step{
		What: "uv to resolve " + l.file.File, Args: []string{"/bin/sh", "-ec", lockWithUV, "sh", python.Executable},
		WithProject: true, Toolchains: []string{python.Prefix}, Env: withoutHistory(l.file, foldersOf(l.Releases)),
	}
	uv := top.Tool.UV
	if len(members) > 1 || l.open == nil || len(uv.Sources)+len(uv.Index)+len(uv.Constraints) > 0 || !top.hasStaticDependencies() {
		return step
	}
	narrow := fmt.Appendf(nil, "[project]\nname = %q\nversion = '9999'\nrequires-python = '==%s.*'\ndependencies = [\n",
		top.name(), python.Markers["python_version"])
	for _, w := range l.open.wanted {
		narrow = fmt.Appendf(narrow, "%q,\n", w.String())
	}
	step.Inputs = map[string]ecosystem.File{narrowFile: ecosystem.Plain(append(narrow, "]\n"...))}
	return step
}

// readDeclared takes what the project declares for a requirements file.
func (l *lock) readDeclared() error {
	l.open = &openRequirements{constraints: l.project.Tool.UV.Constraints}
	l.Python = l.project.python()
	e, err := l.newExpansion()
	if err != nil {
		return err
	}
	if err := l.project.addIndexesTo(l); err != nil {
		return err
	}
	for _, m := range e.members {
		if m.folder != "." && !slices.Contains(e.members[0].workspaceFolders(), m.folder) {
			continue
		}
		chosen := m.choose(m.usesPoetry())
		if !m.hasStaticDependencies() {
			chosen = m.withSetupExtras(chosen)
		}
		if m.folder == "." {
			l.notes = append(l.notes, chosen.note()...)
		}
		if err := e.addMember(m, chosen.extras, ""); err != nil {
			return err
		}
		for _, group := range chosen.groups {
			if err := e.addLines(m, m.groups()[group], ""); err != nil {
				return err
			}
		}
	}
	return l.addWanted()
}

// withSetupExtras adds the extras for tests that only setup.py or setup.cfg shows. pip passes over one that is not there.
func (m member) withSetupExtras(s selection) selection {
	setup := m.setup()
	for _, names := range [][]string{testNames, {"dev"}} {
		if len(s.added) > 0 || !bytes.Contains(setup, []byte("extras_require")) {
			break
		}
		for _, name := range names {
			if regexp.MustCompile(`\b` + name + `["']?\]?\s*[:=]`).Match(setup) {
				s.extras = append(s.extras, name)
				s.added = append(s.added, "the extra "+name)
			}
		}
	}
	return s
}

// addIndexesTo pools even an index that is meant for chosen names, so that those are never asked of another unawares.
func (p *pyproject) addIndexesTo(l *lock) error {
	indexes := slices.Clone(p.Tool.UV.Index)
	for i, source := range p.Tool.Poetry.Source {
		indexes = append(indexes, uvIndex{URL: source.URL, Default: i == 0 && source.Priority != "explicit" && source.Priority != "supplemental"})
	}
	for _, named := range indexes {
		index, err := indexURL(named.URL)
		switch {
		case err != nil:
			return err
		case index == "":
		case named.Default:
			l.index = index
		default:
			l.pooled = append(l.pooled, index)
		}
	}
	return nil
}

// addUnlisted adds the project's own dependencies to requirements that name neither it nor them, as pip install -e . would.
func (l *lock) addUnlisted() error {
	if l.open == nil || slices.ContainsFunc(l.Releases, func(r *release) bool { return r.Folder == "." }) {
		return nil
	}
	top := member{l.project, l.file, "."}
	if !top.hasStaticDependencies() && !bytes.Contains(top.setup(), []byte("install_requires")) && top.Project.Name == "" {
		return nil
	}
	listed := len(l.open.wanted)
	lines := slices.DeleteFunc(top.dependencies(), func(line string) bool {
		return slices.ContainsFunc(l.open.wanted, func(w wanted) bool { return w.name == nameIn(line) })
	})
	if !top.hasStaticDependencies() && !bytes.Contains(slices.Concat(top.setup(), top.read(pyprojectFile)), []byte(requirementsFiles[0])) {
		lines = []string{"."}
	}
	if len(lines) == 0 {
		return nil
	}
	e, err := l.newExpansion()
	if err != nil {
		return err
	}
	if err := e.addLines(top, lines, ""); err != nil {
		return err
	}
	if err := l.project.addIndexesTo(l); err != nil {
		return err
	}
	return l.addPinned(l.open.wanted[listed:])
}
