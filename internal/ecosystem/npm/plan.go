package npm

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// A plan is what a manifest records beside its packages.
type plan struct {
	Entries []*entry `json:"entries,omitempty"`
	// Patches holds the diffs that the entries pin, by integrity.
	Patches map[string][]byte `json:"patches,omitempty"`
	// Managed takes their place for the lockfile of another package manager.
	Managed *managed `json:"managed,omitzero"`
	// InstalledAs has, for such a lockfile, the names of each purl that the project gives an alias.
	InstalledAs map[string][]string `json:"installedAs,omitempty"`
	// Manager takes their place for a package manager itself.
	Manager *brought `json:"manager,omitzero"`
	// A recorded command has no entries, but a description of each purl.
	Described map[string]jsontext.Value `json:"described,omitempty"`
	// Consulted lists the names that it looked up and did not fetch, such as other platforms' binaries.
	Consulted []string `json:"consulted,omitempty"`
}

func parsePlan(raw []byte) (plan, error) { return ecosystem.DecodePlan[plan](raw) }

// plan runs once the artifacts are at hand.
func (r *request) plan() ([]byte, error) {
	if r.sparse {
		if err := r.complete(); err != nil {
			return nil, err
		}
	}
	var refusals problem.List
	for _, e := range r.entries {
		if err := r.checkDeclared(e); err != nil {
			refusals = append(refusals, err)
		}
		if err := r.checkPatch(e); err != nil {
			return nil, err
		}
		changes := map[string]any{}
		if e.Path == "" {
			changes["name"] = nil
			changes["version"] = nil
		}
		if clean := ecosystem.WithoutCredentials(e.Resolved); clean != e.Resolved {
			changes["resolved"] = clean
		}
		if err := e.change(changes); err != nil {
			return nil, err
		}
	}
	if err := refusals.Err(); err != nil {
		return nil, err
	}
	return json.Marshal(plan{Entries: r.entries, Patches: r.patches}, ecosystem.Lenient, json.Deterministic(true))
}

func (e *entry) change(changes map[string]any) (err error) {
	if len(changes) == 0 {
		return nil
	}
	if e.Raw, err = amend(e.Raw, changes); err != nil {
		return err
	}
	return e.decode()
}

// describedBy lists the keys that npm copies from a package.json into a lockfile.
var describedBy = []string{
	"version", "bin", "cpu", "dependencies", "engines", "funding", "libc", "license",
	"optionalDependencies", "os", "peerDependencies", "peerDependenciesMeta", "bundleDependencies",
}

// description returns those keys of a package.json.
func (p *packageJSON) description() (map[string]any, error) {
	members, err := membersOf(p.raw)
	description := map[string]any{}
	for _, m := range members {
		if slices.Contains(describedBy, m.name) {
			description[m.name] = m.value
		}
	}
	return description, err
}

// complete gives the entries of a version 1 lockfile what later versions record.
func (r *request) complete() error {
	folders := []string{""}
	for _, e := range r.entries {
		if e.Link && r.at[e.Resolved] == nil && !strings.HasPrefix(e.Resolved, "..") && e.Resolved != "." {
			folders = append(folders, e.Resolved)
		}
	}
	for _, folder := range ecosystem.Union(folders) {
		r.entries = append(r.entries, &entry{Path: folder, Raw: jsontext.Value("{}")})
	}
	r.graph = newGraph(r.entries)
	for _, e := range r.entries {
		actual, err := r.actual(e)
		if err != nil {
			return err
		}
		if actual == nil {
			continue
		}
		description, err := actual.description()
		if err != nil {
			return err
		}
		if e.isFolder() {
			description["name"] = actual.Name
			description["devDependencies"] = actual.DevDependencies
		}
		if err := e.change(description); err != nil {
			return err
		}
	}
	return nil
}

// actual returns the real package.json at a location, or nil where there is none to read.
func (r *request) actual(e *entry) (*packageJSON, error) {
	if e.Link || e.outside() {
		return nil, nil
	}
	if e.isFolder() {
		return r.project.read(e.Path)
	}
	holder := cmp.Or(r.bundler(e), e)
	pin := r.pins[holder.PURL]
	if pin == nil {
		return nil, nil
	}
	files, err := pin.Files()
	if err != nil {
		return nil, err
	}
	actual, err := readPackageJSON(files, path.Join(".", strings.TrimPrefix(e.Path, holder.Path), "package.json"))
	if err != nil && holder != e {
		return nil, nil // a lockfile can list bundled packages that the tarball lacks
	}
	return actual, err
}

// checkDeclared refuses an alias or a dependency by address unless a real
// package.json asks for it. The lockfile's word is not enough: it could put
// anything in node_modules/lodash.
func (r *request) checkDeclared(e *entry) error {
	name := e.installedAs()
	pin := r.pins[e.PURL]
	if pin == nil || (pin.Registry && pin.Name == name) {
		return nil
	}
	asksFor := func(spec string) bool { return specNames(spec, pin) }
	if r.project.overrides(asksFor) {
		return nil
	}
	for _, from := range r.mayNeed(e) {
		if r.resolve(from.Path, name) != e {
			continue
		}
		actual, err := r.actual(from)
		if err != nil {
			return err
		}
		if actual != nil && asksFor(actual.spec(name)) {
			return nil
		}
	}
	refusal := problem.Refuse("%s: the lockfile installs it as %s, and no package.json declares that alias", pin, name)
	if !pin.Registry {
		refusal = problem.Refuse("%s: the lockfile takes it from %s, and no package.json declares that", name, pin.URL)
	}
	return refusal.Hint("find out who changed the lockfile; to write it anew: provgate approve -- npm install")
}

// specNames reports whether a dependency's specification means this pin.
func specNames(spec string, pin *ecosystem.Pin) bool {
	switch {
	case pin.Registry:
		return strings.HasPrefix(spec+"@", "npm:"+pin.Name+"@")
	case strings.HasPrefix(pin.URL, "git+"):
		return gitRepository(spec) == gitRepository(pin.URL)
	case strings.HasPrefix(pin.URL, "file:"):
		return path.Base(strings.TrimPrefix(spec, "file:")) == path.Base(strings.TrimPrefix(pin.URL, "file:"))
	}
	return ecosystem.WithoutCredentials(spec) == pin.URL
}
