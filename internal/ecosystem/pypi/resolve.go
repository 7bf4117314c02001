package pypi

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
)

// legacyBuild is what a source distribution needs if it does not say.
var legacyBuild = []string{"setuptools>=40.8.0", "wheel"}

// addOtherFiles adds what checking has shown of each release.
func (r *request) addOtherFiles() {
	clear(r.byPURL) // checking has named the files that were known by their hashes
	for _, pin := range r.Pins {
		r.byPURL[pin.PURL] = pin
	}
	for _, release := range r.Releases {
		for _, pin := range release.pins {
			if pin.Listed == nil {
				continue
			}
			found, _ := pin.Listed.Claims.(claims)
			for _, file := range found.others { // the rest of the release that the pin stood for
				other := filePin(pin.Name, pin.Version, file.Name, file.digest())
				other.Index = pin.Index
				release.pins = append(release.pins, r.Keep(r.byPURL, other))
			}
		}
	}
}

func (o *openRequirements) lines() []string {
	lines := slices.Clone(o.options)
	for _, w := range o.wanted {
		lines = append(lines, w.String())
	}
	return lines
}

func pipStep(python *interpreter, what string, args ...string) (ecosystem.Step, error) {
	if python.Pip == "" {
		return ecosystem.Step{}, problem.Fail("%w the Python packages: %s takes pip, which %s does not have", ecosystem.ErrUnusable, what,
			python.Executable).
			Hint("install pip for it")
	}
	return ecosystem.Step{
		What: what, Args: append([]string{python.Executable, "-m", "pip"}, args...), Toolchains: []string{python.Prefix},
	}, nil
}

// dryRun makes pip resolve without installing, and report on stdout.
var dryRun = []string{"install", "--dry-run", "--ignore-installed", "--quiet", "--report", "-"}

// resolveOpen has pip name the versions that the requirements leave open.
func (r *request) resolveOpen() ([]ecosystem.Resolution, error) {
	r.addOtherFiles()
	if r.open == nil {
		return nil, nil
	}
	python, err := chooseInterpreter(r.file.Dir, r.Python)
	if err != nil {
		return nil, err
	}
	const wantedFile, constraintsFile = ".provgate-requirements.txt", ".provgate-constraints.txt"
	step, err := pipStep(python, "pip to resolve "+cmp.Or(r.Tool, r.file.File), append(dryRun, "-r", wantedFile, "-c", constraintsFile)...)
	if err != nil {
		return nil, err
	}
	lines := slices.Clone(r.open.options)
	for _, w := range r.open.wanted {
		more, err := r.linesFor(w, python, &step)
		if err != nil {
			return nil, err
		}
		lines = append(lines, more...)
	}
	step.Inputs = map[string]ecosystem.File{
		wantedFile:      ecosystem.Plain([]byte(strings.Join(lines, "\n"))),
		constraintsFile: ecosystem.Plain([]byte(strings.Join(r.open.constraints, "\n"))),
	}
	return []ecosystem.Resolution{{Step: step, Take: r.addReported}}, nil
}

// linesFor says a requirement as the resolver can take it. That reaches no address, so it gets what the artifact there needs.
func (r *request) linesFor(w wanted, python *interpreter, step *ecosystem.Step) (lines []string, err error) {
	if w.address == "" {
		return []string{w.String()}, nil
	}
	if applies, err := (environment{values: python.Markers}).holds(w.marker); err != nil || !applies {
		return nil, err
	}
	release := r.named(w.name)
	if release.Folder != "" {
		step.WithProject = true
		step.Env = withoutHistory(r.file, foldersOf(r.Releases))
		return []string{"./" + release.Folder + strings.TrimSuffix("["+strings.Join(w.extras, ",")+"]", "[]")}, nil
	}
	files, err := release.pins[0].Files()
	if err != nil {
		return nil, err
	}
	for _, text := range requirementsOf(files, release.Subdirectory) {
		needed, err := parseRequirement(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", release, err)
		}
		pinned := r.named(needed.name) != nil
		if applies, _ := (environment{values: python.Markers, extras: w.extras}).holds(needed.marker); applies && !pinned {
			needed.marker = ""
			lines = append(lines, needed.String())
		}
	}
	return lines, nil
}

func requirementsOf(files *treestore.Unit, subdirectory string) []string {
	for _, name := range []string{infoFolder(files) + "/METADATA", path.Join(subdirectory, "PKG-INFO")} {
		if fields, err := readHeaders(files, name); err == nil && len(fields["Requires-Dist"]) > 0 {
			return fields["Requires-Dist"]
		}
	}
	return pyprojectOf(files, subdirectory).Project.Dependencies
}

func pyprojectOf(files *treestore.Unit, subdirectory string) *pyproject {
	p := &pyproject{}
	if data, err := ecosystem.ReadUnitFile(files, path.Join(subdirectory, pyprojectFile)); err == nil {
		_ = ecosystem.DecodeTOML(data, p) // its build will say what is wrong
	}
	return p
}

type reported struct {
	Direct   bool `json:"is_direct"`
	Metadata struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	} `json:"metadata"`
	Download struct {
		URL string `json:"url"`
	} `json:"download_info"`
}

// readReport returns what pip took from an index. Its word counts for no more than a lockfile's.
func readReport(report []byte) ([]reported, error) {
	var file struct {
		Install []reported `json:"install"`
	}
	if err := json.Unmarshal(report, &file, ecosystem.Lenient); err != nil {
		return nil, fmt.Errorf("reading pip's report: %w", err)
	}
	return slices.DeleteFunc(file.Install, func(r reported) bool { return r.Direct }), nil
}

func (r *request) addReported(report []byte, _ []*ecosystem.Pin, failure error) error {
	if failure != nil {
		return failure
	}
	resolved, err := readReport(report)
	for _, item := range resolved {
		if slices.ContainsFunc(r.Releases, func(r *release) bool { return r.Name == normalize(item.Metadata.Name) && len(r.pins) > 0 }) {
			continue // hashes or an address pin it already
		}
		if slices.Contains(r.own, normalize(item.Metadata.Name)) {
			continue
		}
		release, err := r.addRoot(item.Metadata.Name, item.Metadata.Version, "")
		if err == nil {
			err = release.addFile("", baseOf(item.Download.URL), "", "")
		}
		if err != nil {
			return err
		}
		release.pins[0] = r.Keep(r.byPURL, release.pins[0])
	}
	return err
}

// resolveBuilds adds what building this platform's source distributions takes. They are no part of the environment.
func (r *request) resolveBuilds() (resolutions []ecosystem.Resolution, err error) {
	chosen, l, err := r.chosen()
	if err != nil {
		return nil, err
	}
	for _, release := range slices.SortedFunc(maps.Keys(chosen), func(a, b *release) int { return strings.Compare(a.Name, b.Name) }) {
		pin := chosen[release]
		if isWheel(fileOf(pin.Package)) {
			continue
		}
		// Preparing its metadata also shows what its build backend asks for when it runs.
		wanted := []string{"--no-deps", "--no-binary", pin.Name, pin.Name + "==" + pin.Version}
		if !pin.Registry {
			files, err := pin.Files()
			if err != nil {
				return nil, err
			}
			if wanted = pyprojectOf(files, release.Subdirectory).buildRequirements(); wanted == nil {
				wanted = legacyBuild
			}
			wanted = append([]string{"--"}, wanted...)
		}
		step, err := buildStep(l.python, pin.Name, wanted)
		if err != nil {
			return nil, err
		}
		resolutions = append(resolutions, ecosystem.Resolution{Step: step, Take: r.addBuild})
	}
	if r.Tool != "" {
		return resolutions, nil
	}
	own, err := r.resolveOwnBuilds(l)
	return append(resolutions, own...), err
}

// resolveOwnBuilds adds what installing the repository's folders takes. A backend that may ask for more is run, on a copy.
func (r *request) resolveOwnBuilds(l *layout) (resolutions []ecosystem.Resolution, err error) {
	var asking []string
	for _, folder := range foldersOf(l.selected) {
		m, err := readMember(r.file, folder)
		if err != nil {
			return nil, err
		}
		if !m.needsBackend() {
			continue
		}
		if m.BuildSystem == nil {
			r.builds = ecosystem.Union(r.builds, legacyBuild)
		}
		if m.mayAskForMore() {
			asking = append(asking, folder)
		}
	}
	if len(r.builds) > 0 {
		step, err := buildStep(l.python, "the project", append([]string{"--"}, r.builds...))
		if err != nil {
			return nil, r.addOwnBuild(nil, nil, err)
		}
		resolutions = append(resolutions, ecosystem.Resolution{Step: step, Take: r.addOwnBuild})
	}
	if len(asking) == 0 {
		return resolutions, nil
	}
	args := slices.Concat(dryRun, []string{"--no-deps", "--use-pep517"}, editables(asking))
	step, err := pipStep(l.python, "the project's build backend to hear what else it needs", args...)
	if err != nil {
		return resolutions, r.addAsked(nil, nil, err)
	}
	step.WithProject = true
	step.Env = withoutHistory(r.file, asking)
	return append(resolutions, ecosystem.Resolution{Step: step, Take: r.addAsked}), nil
}

// addAsked keeps what a backend has fetched even if it then failed, since it may well succeed in the real project.
func (r *request) addAsked(_ []byte, fetched []*ecosystem.Pin, failure error) error {
	for _, pin := range fetched {
		r.Keep(r.byPURL, pin)
	}
	if failure != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("some of what the project's build backend asks for when it runs may not be approved: %v", failure))
	}
	return nil
}

func buildStep(python *interpreter, subject string, wanted []string) (ecosystem.Step, error) {
	return pipStep(python, "pip to resolve what building "+subject+" takes", slices.Concat(dryRun, wanted)...)
}

// addOwnBuild forgives a failure. Many commands do not need these, so the project is approved without them if need be.
func (r *request) addOwnBuild(report []byte, fetched []*ecosystem.Pin, failure error) error {
	if err := r.addBuild(report, fetched, failure); err != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("the project's build requirements (%s) are not approved, so no installer can build it: %s",
			text.Few(r.builds, 3), cmp.Or(append(problem.Hints(err), "")[0], err.Error())))
	}
	return nil
}

func (r *request) addBuild(report []byte, fetched []*ecosystem.Pin, failure error) error {
	if failure != nil {
		return failure
	}
	// Where an index has metadata apart, pip reports files that it has not fetched.
	resolved, err := readReport(report)
	for _, pin := range fetched {
		r.Keep(r.byPURL, pin)
	}
	for _, item := range resolved {
		name := normalize(item.Metadata.Name)
		file := baseOf(item.Download.URL)
		if !slices.ContainsFunc(r.Pins, func(pin *ecosystem.Pin) bool { return pin.File == file }) && validName(name) &&
			validVersion(item.Metadata.Version) {
			r.Keep(r.byPURL, filePin(name, item.Metadata.Version, file, ""))
		}
	}
	return err
}
