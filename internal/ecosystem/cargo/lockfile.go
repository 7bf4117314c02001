package cargo

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

type locked struct {
	Name, Version, Source, Checksum string
	Dependencies                    []string
}

func parseLockfile(data []byte) ([]locked, error) {
	var file struct {
		Version  int
		Packages []locked `toml:"package"`
		Metadata map[string]any
	}
	if err := ecosystem.DecodeTOML(data, &file); err != nil {
		return nil, err
	}
	// Versions 1 and 2 do not state theirs. The first keeps its checksums apart.
	if len(file.Metadata) > 0 {
		return nil, problem.Fail("it is of version 1").Hint("have cargo write it anew: %s", ecosystem.Record("cargo", "generate-lockfile"))
	}
	if file.Version != 0 && file.Version != 3 && file.Version != 4 {
		return nil, problem.Fail("its version is %d, not 3 or 4", file.Version).Hint("upgrade provgate")
	}
	if len(file.Packages) == 0 {
		return nil, cmp.Or(ecosystem.CheckText(data), errors.New("it lists no package, not even the project"))
	}
	return file.Packages, nil
}

// Read implements ecosystem.Ecosystem.
func (Ecosystem) Read(lock ecosystem.Lockfile) (*ecosystem.Request, error) {
	if err := lock.Bound().CheckMarks("[[package]]"); err != nil {
		return nil, err
	}
	packages, err := parseLockfile(lock.Data)
	if err != nil {
		return nil, lock.Unusable(lock.File, err)
	}
	request := &ecosystem.Request{}
	p := plan{Dependencies: map[string][]string{}}
	purls := make([]string, len(packages))
	pins := map[string]*ecosystem.Pin{}
	for i, entry := range packages {
		if entry.Source == "" {
			continue
		}
		pin, err := entry.pin()
		if err != nil {
			return nil, lock.Unusable(lock.File, err)
		}
		// The crates of one commit share its archive.
		if first := pins[pin.URL]; first != nil {
			first.Bundles = append(first.Bundles, pin.PURL)
			pin = first
		} else {
			request.Pins = append(request.Pins, pin)
		}
		if !pin.Registry {
			pins[pin.URL] = pin
		}
		purls[i] = pin.PURL
		p.Crates = append(p.Crates, crate{pin.PURL, entry.Name, entry.Version, ecosystem.WithoutCredentials(entry.Source), ""})
	}
	p.link(packages, purls)
	if lock.Resolved {
		p.Resolved = withoutCredentials(string(lock.Data), packages)
	}
	request.Index = projectMirror(lock)
	if err := checkManifests(lock, packages, request); err != nil {
		return nil, err
	}
	request.Key = ecosystem.Key("cargo", p.Crates, ecosystem.Pinned(request.Pins))
	request.Plan = func() ([]byte, error) {
		digests := map[string]string{}
		for _, pin := range request.Pins {
			digests[pin.PURL] = pin.Digest.Hex()
		}
		for i, c := range p.Crates {
			p.Crates[i].Checksum = digests[c.PURL]
		}
		return ecosystem.EncodePlan(p)
	}
	return request, nil
}

// projectMirror returns the registry that the project's own configuration puts in place of the public one.
func projectMirror(lock ecosystem.Lockfile) string {
	var own settings
	if data, err := lock.ReadFile(projectSettings); err != nil || ecosystem.DecodeTOML(data, &own) != nil {
		return "" // cargo reports what is wrong with it
	}
	name := own.Source["crates-io"].ReplaceWith
	// A folder is no registry.
	index, _ := policy.SourceURL(strings.TrimPrefix(cmp.Or(own.Source[name].Registry, own.Registries[name].Index), "sparse+"))
	return index
}

func (entry locked) isPublic() bool {
	return strings.HasPrefix(entry.Source, "registry+") && strings.HasSuffix(entry.Source, "/rust-lang/"+publicHost()+"-index")
}

func (entry locked) pin() (pin *ecosystem.Pin, err error) {
	if !validName(entry.Name) || !validVersion(entry.Version) {
		return nil, fmt.Errorf("%q at version %q is not a crate", entry.Name, entry.Version)
	}
	pin = newPin(entry.Name, entry.Version)
	switch kind, address, _ := strings.Cut(ecosystem.WithoutCredentials(entry.Source), "+"); {
	case kind == "git":
		repository, err := url.Parse(address)
		if err != nil || !ecosystem.IsCommit(repository.Fragment) {
			return nil, fmt.Errorf("%s comes from %s, which is not locked to a commit", pin, address)
		}
		repository.RawQuery = ""
		return ecosystem.AddressPin("cargo", pin.Name, pin.Version, "git+"+repository.String()), nil
	case entry.isPublic():
		pin.Index = publicIndex()
	case kind == "sparse":
		pin.Index, err = policy.SourceURL(address)
	default:
		return nil, problem.Fail("%s comes from %s, which is no sparse registry", pin, address).
			Hint("give that registry's index as sparse+URL, and lock again")
	}
	if entry.Checksum != "" && err == nil {
		pin.Digest, err = manifest.ParseDigest("sha256:" + entry.Checksum)
	}
	return pin, err
}

// link reads dependencies, which are "name", "name version" or "name version (source)". The project's own crates count as one.
func (p *plan) link(packages []locked, purls []string) {
	byReference := map[string]string{}
	linked := ecosystem.Pairs{}
	for i, entry := range packages {
		byReference[entry.Name] = purls[i]
		byReference[entry.Name+" "+entry.Version] = purls[i]
	}
	for i, entry := range packages {
		for _, reference := range entry.Dependencies {
			reference, _, _ = strings.Cut(reference, " (")
			if to := byReference[reference]; to != "" && to != purls[i] {
				p.Dependencies[purls[i]] = linked.AppendNew(purls[i], p.Dependencies[purls[i]], to)
			}
		}
	}
}

type dependencyTables struct {
	Dependencies map[string]any
	Dev          map[string]any `toml:"dev-dependencies"`
	Build        map[string]any `toml:"build-dependencies"`
}

// A cargoToml is what a crate or a workspace says about itself.
type cargoToml struct {
	Package struct {
		Name    string
		Version any
	}
	dependencyTables
	Target    map[string]dependencyTables
	Workspace struct {
		Members      []string
		Dependencies map[string]any
	}
}

// checkManifests compares the lockfile with the workspace's Cargo.toml files, before any name is sent anywhere.
func checkManifests(lock ecosystem.Lockfile, packages []locked, request *ecosystem.Request) error {
	// public has each name that is locked, and is true if the public registry has one of its crates.
	public := map[string]bool{}
	for _, entry := range packages {
		public[entry.Name] = public[entry.Name] || entry.isPublic()
	}
	folders := []string{"."}
	for i := 0; i < len(folders); i++ {
		name := path.Join(folders[i], "Cargo.toml")
		var described cargoToml
		data, err := lock.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err = cmp.Or(err, ecosystem.DecodeTOML(data, &described)); err != nil {
			return lock.Unusable(name, problem.Fail("%w", err).Hint("correct that file"))
		}
		if i == 0 {
			request.Name = described.Package.Name
			for _, pattern := range described.Workspace.Members {
				members, _ := fs.Glob(os.DirFS(lock.Dir), path.Join(pattern, "Cargo.toml")) // cargo reports a pattern that is wrong
				for _, member := range members {
					folders = append(folders, path.Dir(member))
				}
			}
		}
		if err := described.check(public, request); err != nil {
			return err
		}
	}
	return nil
}

func (c cargoToml) check(public map[string]bool, request *ecosystem.Request) error {
	tables := []map[string]any{c.Workspace.Dependencies}
	for _, t := range append(slices.Collect(maps.Values(c.Target)), c.dependencyTables) {
		tables = append(tables, t.Dependencies, t.Dev, t.Build)
	}
	for i, table := range tables {
		for key, value := range ecosystem.InOrder(table) {
			details, _ := value.(map[string]any)
			renamed, _ := details["package"].(string)
			registry, _ := details["registry"].(string)
			name := cmp.Or(renamed, key)
			isPublic, isLocked := public[name]
			if i > 0 && details["workspace"] == nil && !isLocked {
				request.Unlocked = append(request.Unlocked,
					"Cargo.toml needs "+name+", which is not approved, since the lockfile lacks it; to lock it: "+ecosystem.Record("cargo", "fetch"))
			}
			if registry != "" && registry != "crates-io" && isPublic {
				return problem.Refuse("%s: Cargo.toml takes it from the registry %q, but the lockfile points it at the public one", name, registry).
					Hint("this is what dependency confusion looks like; the public registry was not asked").Hint("find out who changed the lockfile")
			}
		}
	}
	return nil
}
