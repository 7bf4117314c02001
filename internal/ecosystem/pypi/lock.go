package pypi

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// A plan is any lockfile as a graph.
type plan struct {
	// Python is the versions that the project supports.
	Python   string     `json:"python,omitzero"`
	Releases []*release `json:"releases,omitempty"`
	Roots    []edge     `json:"roots,omitempty"`
	// Flat means that Roots alone say what is installed, and Needs only why.
	Flat   bool     `json:"flat,omitzero"`
	Groups []string `json:"groups,omitempty"`
	// Extras are the project's own, for the markers of Roots.
	Extras []string `json:"extras,omitempty"`
	// Tool, if set, is the package manager that the environment is there for.
	Tool string `json:"tool,omitzero"`
}

// A release is one version of a project, or one of the repository's own folders.
type release struct {
	Name    string `json:"name"`
	Version string `json:"version,omitzero"`
	Python  string `json:"python,omitzero"`
	Folder  string `json:"folder,omitzero"`
	// Subdirectory is where the project lies in its archive, and FromSource rules out its wheels.
	Subdirectory string `json:"subdirectory,omitzero"`
	FromSource   bool   `json:"fromSource,omitzero"`
	// Files maps each purl to its file's name.
	Files map[string]string `json:"files,omitempty"`
	Needs []edge            `json:"needs,omitempty"`

	pins []*ecosystem.Pin
}

// An edge leads to a release, by its place in the plan.
type edge struct {
	To     int      `json:"to"`
	Marker string   `json:"marker,omitzero"`
	Extras []string `json:"extras,omitempty"`
}

// A lock is a plan while it is read.
type lock struct {
	plan
	file    ecosystem.Lockfile
	project *pyproject
	// index is wanted for every name, and pooled beside it.
	index  string
	pooled []string
	// open holds what pip has yet to resolve, where the file is no complete lock.
	open *openRequirements
	// entries counts those of a format in which not each becomes a release.
	entries int
	notes   []string
	// conflicts, if set, decides the markers that ask which groups are installed.
	conflicts *strings.Replacer
	// reselect, if set, changes what is installed of the pins. It comes after the key, which approvals in use rest on.
	reselect func()
	// own names the repository's projects whose dependencies were read from their files. No index stands in for these.
	own []string
}

func (l *lock) add(name, version string) (*release, error) {
	if !validName(name) || (version != "" && !validVersion(version)) {
		return nil, fmt.Errorf("%q at version %q is not a package", name, version)
	}
	if err := l.file.Bound().CheckEntries(len(l.Releases)); err != nil {
		return nil, err
	}
	r := &release{Name: normalize(name), Version: version}
	l.Releases = append(l.Releases, r)
	return r, nil
}

// named returns the first release of a name, or nil.
func (l *lock) named(name string) *release {
	if at := slices.IndexFunc(l.Releases, func(r *release) bool { return r.Name == name }); at >= 0 {
		return l.Releases[at]
	}
	return nil
}

// addRoot adds a release of a flat lockfile.
func (l *lock) addRoot(name, version, marker string) (*release, error) {
	l.Flat = true
	l.Roots = append(l.Roots, edge{To: len(l.Releases), Marker: marker})
	return l.add(name, version)
}

func (r *release) String() string { return manifest.Package{Name: r.Name, Version: r.Version}.String() }

// parseHash takes a weak hash for none: the index's digest is then pinned.
func parseHash(hash string) (manifest.Digest, error) {
	if hash = strings.Replace(hash, "=", ":", 1); hash == "" || strings.HasPrefix(hash, "md5:") || strings.HasPrefix(hash, "sha1:") {
		return "", nil
	}
	return manifest.ParseDigest(hash)
}

// addFile pins a file on an index. Any of its name, hash and address may be unknown.
func (r *release) addFile(index, file, hash, address string) error {
	digest, err := parseHash(hash)
	if err != nil {
		return fmt.Errorf("%s: %w", r, err)
	}
	if address != "" {
		file = cmp.Or(file, baseOf(address))
	}
	if r.Version == "" || strings.ContainsAny(file, "/\x00") {
		return fmt.Errorf("%s has no version, or a file with a wrong name", r)
	}
	pin := filePin(r.Name, r.Version, file, digest)
	pin.Index = index
	if address != "" {
		pin.Aliases = []string{ecosystem.WithoutCredentials(address)}
	}
	r.pins = append(r.pins, pin)
	return nil
}

// addAddress pins a URL, a commit or a path. A path that is no archive is one of the repository's folders.
func (r *release) addAddress(address, hash string) (err error) {
	address, fragment, _ := strings.Cut(ecosystem.WithoutUser(address), "#")
	options, _ := url.ParseQuery(fragment) // what cannot be read says nothing
	if options.Has("sha256") {
		hash = cmp.Or(hash, "sha256:"+options.Get("sha256"))
	}
	r.Subdirectory = cmp.Or(r.Subdirectory, options.Get("subdirectory"))
	local := strings.TrimPrefix(address, "file:")
	switch {
	case strings.HasPrefix(address, "git+"):
		at := strings.LastIndex(address, "@")
		if at < 0 || !ecosystem.IsCommit(address[at+1:]) {
			return problem.Fail("%s comes from %s, which is not locked to a commit", r.Name, address).
				Hint("end the address with @ and a whole commit")
		}
		address = address[:at] + "#" + address[at+1:]
	case ecosystem.IsWeb(address):
	case strings.Contains(local, ":") || path.IsAbs(local):
		return problem.Fail("%s comes from %s, which cannot be pinned", r.Name, address).Hint("use a relative path, an https URL or a git commit")
	case !isWheel(address) && !isSource(address):
		r.Folder = path.Clean(local)
		return nil
	default:
		address = "file:" + path.Clean(local)
	}
	if isWheel(baseOf(address)) {
		r.Version = cmp.Or(r.Version, versionOf(r.Name, baseOf(address)))
	}
	pin := ecosystem.AddressPin("pypi", r.Name, r.Version, address)
	r.pins = append(r.pins, pin) // unpacked on every platform, so that only an archive can be pinned
	pin.Digest, err = parseHash(hash)
	return err
}

// addRevision pins a repository at whatever pip takes: a commit, its start, a tag, a branch or nothing.
// The digest of the files that it has at approval then holds it still.
func (r *release) addRevision(address string) error {
	located, fragment, _ := strings.Cut(ecosystem.WithoutUser(address), "#")
	origin := ecosystem.Origin(located) // an @ in this part ends a user's name
	folder, revision, _ := strings.Cut(strings.TrimPrefix(located, origin), "@")
	revision = cmp.Or(revision, "HEAD")
	isURL := strings.Contains(origin, "://") && strings.HasPrefix(located, origin)
	if ecosystem.IsCommit(revision) || !ecosystem.Only(revision, "-_./+") || !isURL {
		return r.addAddress(address, "")
	}
	options, _ := url.ParseQuery(fragment) // what cannot be read says nothing
	r.Subdirectory = options.Get("subdirectory")
	pin := ecosystem.AddressPin("pypi", r.Name, r.Version, origin+folder+"#"+revision)
	pin.Remarks = []string{"is pinned to the files that " + revision + " has now"}
	r.pins = append(r.pins, pin)
	return nil
}

func gitAddress(repository, commit string) string {
	return "git+" + strings.TrimPrefix(repository, "git+") + "@" + commit
}

func indexURL(address string) (string, error) {
	if address == "" {
		return "", nil
	}
	index, err := policy.SourceURL(ecosystem.WithoutUser(address))
	if err != nil {
		return "", problem.Fail("the index %s is no web address", ecosystem.WithoutUser(address)).
			Hint("name each such file by its path, or serve the folder as an index")
	}
	return index, nil
}

// selected returns the releases that an environment installs.
func (p *plan) selected(values map[string]string) (selected []*release, err error) {
	type visit struct {
		to    int
		extra string
	}
	visited := map[visit]bool{}
	byName := map[string]*release{}
	var queue []visit
	follow := func(edges []edge, extras ...string) error {
		for _, e := range edges {
			holds, err := environment{values, extras, p.Groups}.holds(e.Marker)
			if err != nil {
				return err
			}
			if e.To < 0 || e.To >= len(p.Releases) {
				return fmt.Errorf("the plan has no release %d", e.To)
			}
			for _, extra := range append([]string{""}, e.Extras...) {
				if next := (visit{e.To, normalize(extra)}); holds && !visited[next] {
					visited[next] = true
					queue = append(queue, next)
				}
			}
		}
		return nil
	}
	for err = follow(p.Roots, append([]string{""}, p.Extras...)...); err == nil && len(queue) > 0; queue = queue[1:] {
		r := p.Releases[queue[0].to]
		switch other := byName[r.Name]; {
		case !satisfies(values["python_full_version"], r.Python):
			continue
		case other == nil:
			byName[r.Name] = r
			selected = append(selected, r)
		case other != r && other.Version != r.Version:
			return nil, fmt.Errorf("it asks for both %s and %s on this platform", other, r)
		}
		if !p.Flat {
			err = follow(r.Needs, queue[0].extra)
		}
	}
	slices.SortFunc(selected, func(a, b *release) int { return strings.Compare(a.Name, b.Name) })
	return selected, err
}

// Dependencies implements ecosystem.Ecosystem. The repository's own folders count as the project.
func (Ecosystem) Dependencies(raw []byte) (map[string][]string, error) {
	p, err := ecosystem.DecodePlan[plan](raw)
	purlOf := func(r *release) string {
		for purl := range r.Files {
			if release, _, _ := strings.Cut(purl, "?file_name="); release != "" {
				return release
			}
		}
		return ""
	}
	dependencies := map[string][]string{}
	needed := map[int]bool{}
	linked := ecosystem.Pairs{}
	add := func(from string, e edge) {
		if e.To < 0 || e.To >= len(p.Releases) {
			return
		}
		if to := purlOf(p.Releases[e.To]); to != "" {
			dependencies[from] = linked.AppendNew(from, dependencies[from], to)
		}
	}
	for _, r := range p.Releases {
		for _, e := range r.Needs {
			add(purlOf(r), e)
			needed[e.To] = true
		}
	}
	for _, e := range p.Roots {
		if !p.Flat || !needed[e.To] {
			add("", e)
		}
	}
	return dependencies, err
}
