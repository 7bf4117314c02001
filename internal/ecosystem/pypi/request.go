package pypi

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/upstream"
)

var readers = map[string]func(*lock) error{
	uvLock: (*lock).readUV, poetryLock: (*lock).readPoetry, standardLock: (*lock).readStandard, pipenvLock: (*lock).readPipenv,
}

func readLock(file ecosystem.Lockfile) (l *lock, err error) {
	// Each file of a release counts, as in a manifest.
	if err := file.Bound().CheckMarks("[[package]]", "[[packages]]", `"sha256:`, "=sha256:", "sha256 = ", `"version":`); err != nil {
		return nil, err
	}
	l = &lock{file: file}
	if l.project, err = readPyproject(file, "."); err != nil {
		return nil, err
	}
	read := readers[file.File]
	switch {
	case file.Declared:
		read = (*lock).readDeclared
	case read == nil:
		read = (*lock).readRequirements
	}
	if err := read(l); err != nil {
		return nil, file.Unusable(file.File, err)
	}
	for _, r := range l.Releases {
		for _, e := range r.Needs {
			if _, err := (environment{}).holds(e.Marker); err != nil {
				return nil, file.Unusable(file.File, fmt.Errorf("%s: %w", r, err))
			}
		}
		if r.Folder != "" {
			r.Version = "" // a project's own version changes freely
		}
	}
	return l, nil
}

// A request is a lock being approved.
type request struct {
	*lock
	*ecosystem.Request
	byPURL map[string]*ecosystem.Pin
	// builds is what installing the repository's own folders takes.
	builds []string
}

// Read implements ecosystem.Ecosystem.
func (Ecosystem) Read(file ecosystem.Lockfile) (*ecosystem.Request, error) {
	l, err := readLock(file)
	if err != nil {
		return nil, err
	}
	if err := l.addUnlisted(); err != nil {
		return nil, file.Unusable(pyprojectFile, err)
	}
	return l.request()
}

// EarlierKey returns the key that requirements have without the project's own dependencies, as earlier releases read them.
func (Ecosystem) EarlierKey(file ecosystem.Lockfile) string {
	if !slices.Contains(requirementsFiles, file.File) {
		return ""
	}
	l, err := readLock(file)
	if err != nil {
		return ""
	}
	request, err := l.request()
	if err != nil {
		return ""
	}
	return request.Key
}

func (l *lock) request() (*ecosystem.Request, error) {
	file := l.file
	r := &request{lock: l, byPURL: map[string]*ecosystem.Pin{}, Request: &ecosystem.Request{
		Name: l.project.name(), Index: l.index, Pooled: l.pooled,
	}}
	r.Rounds = []ecosystem.Round{r.resolveOpen, r.resolveBuilds}
	r.Plan = r.encode
	indexes := map[string]bool{}
	for _, release := range l.Releases {
		for i, pin := range release.pins {
			if err := file.PinFile(pin); err != nil {
				return nil, err
			}
			if release.pins[i] = r.Keep(r.byPURL, pin); release.pins[i].Digest != pin.Digest {
				return nil, problem.Refuse("%s: the lockfile pins %s to two different digests", pin, fileOf(pin.Package)).
					Hint("find out who changed the lockfile")
			}
			if pin.Registry {
				indexes[pin.Index] = true
			}
		}
	}
	// An index that has every name is refused, or allowed, as a whole, unless the project keeps it for chosen names.
	if used := slices.Collect(maps.Keys(indexes)); len(used) == 1 && used[0] != "" && !l.project.isExplicit(used[0]) {
		r.Index = used[0]
	}
	declarations, err := r.readFolders()
	if err != nil {
		return nil, err
	}
	key := []any{l.plan, ecosystem.Pinned(r.Pins), r.builds, l.index, l.pooled}
	if l.open != nil {
		python, err := chooseInterpreter(file.Dir, l.Python)
		if err != nil {
			return nil, err
		}
		r.Unpinned = slices.ContainsFunc(l.open.wanted, wanted.isOpen)
		key = append(key, l.open.lines(), l.open.constraints, declarations, python.ABI)
	} else if file.File == uvLock || file.File == poetryLock {
		locked := map[string]bool{}
		for _, release := range l.Releases {
			locked[release.Name] = true
		}
		for _, name := range l.project.declared() {
			if !locked[name] {
				r.Unlocked = append(r.Unlocked,
					"pyproject.toml needs "+name+", which the lockfile lacks; to lock it: "+Ecosystem{}.Remedy(ecosystem.Want{Lockfile: file.File}))
			}
		}
	}
	r.Key = ecosystem.Key("pypi", key...)
	l.settleConflicts()
	if l.reselect != nil {
		l.reselect()
	}
	r.Notes = l.notes
	return r.Request, nil
}

// readFolders collects the build requirements of the repository's projects, and returns what they say they depend on.
func (r *request) readFolders() (declarations []any, err error) {
	if r.Tool != "" {
		return nil, nil
	}
	folders := foldersOf(r.Releases)
	if err := r.file.Bound().CheckPlaces(folders); err != nil {
		return nil, err
	}
	for i, folder := range folders {
		if !strings.HasPrefix(filepath.Join(r.file.Dir, folder)+"/", r.file.Root+"/") {
			return nil, r.file.Unusable(r.file.File, problem.Fail("the folder %s lies outside the project", folder).
				Hint("move it into the repository, or depend on a wheel of it"))
		}
		p, err := readPyproject(r.file, folder)
		if err != nil {
			return nil, err
		}
		r.builds = append(r.builds, p.buildRequirements()...)
		if i > 0 || slices.ContainsFunc(r.Releases, func(r *release) bool { return r.Folder == folder }) {
			declarations = append(declarations, p.Project.Dependencies, p.Project.Optional, p.Tool.Poetry.Dependencies,
				r.file.Others[path.Join(folder, "setup.py")], r.file.Others[path.Join(folder, "setup.cfg")])
		}
	}
	r.builds = ecosystem.Union(r.builds)
	return declarations, nil
}

func foldersOf(releases []*release) []string {
	folders := []string{"."}
	listed := ecosystem.Pairs{}
	for _, r := range releases {
		if r.Folder != "" && r.Folder != "." {
			folders = listed.AppendNew("", folders, r.Folder)
		}
	}
	return folders
}

// listFiles fills in the plan from the pins, whose file names are known once they are checked.
func (r *request) listFiles() {
	for _, release := range r.Releases {
		release.Files = map[string]string{}
		for _, pin := range release.pins {
			if !pin.Dropped {
				release.Files[pin.PURL] = fileOf(pin.Package)
			}
		}
	}
}

// chosen returns the pin that this platform installs of each release.
func (r *request) chosen() (map[*release]*ecosystem.Pin, *layout, error) {
	r.listFiles()
	l, err := r.layout(r.file.Dir)
	if err != nil {
		return nil, nil, err
	}
	chosen := map[*release]*ecosystem.Pin{}
	for purl, release := range l.chosen {
		chosen[release] = release.pins[slices.IndexFunc(release.pins, func(pin *ecosystem.Pin) bool { return pin.PURL == purl })]
	}
	return chosen, l, nil
}

// encode unpacks what this platform installs, to show the approver what in it runs unasked.
func (r *request) encode() ([]byte, error) {
	chosen, _, err := r.chosen()
	if err != nil {
		return nil, err
	}
	var workers errgroup.Group
	workers.SetLimit(upstream.Parallel)
	for _, pin := range chosen {
		workers.Go(func() error {
			files, err := pin.Files()
			if err != nil {
				return err
			}
			if !isWheel(fileOf(pin.Package)) {
				pin.Remarks = append(pin.Remarks, "has no wheel for this platform; it will be built from source, confined")
			} else if hooks := startupHooks(files); len(hooks) > 0 {
				pin.Remarks = append(pin.Remarks, "has "+text.Few(hooks, 3)+", which Python reads at every start, imported or not")
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	return ecosystem.EncodePlan(r.plan)
}
