package npm

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// A request is a lockfile being approved.
type request struct {
	*graph
	sparse  bool
	project *project
	pins    map[string]*ecosystem.Pin
	patches map[string][]byte
	result  *ecosystem.Request
}

// Read turns a lockfile into pins.
func (Ecosystem) Read(file ecosystem.Lockfile) (*ecosystem.Request, error) {
	read := readHoisted
	if manager := managers[file.File]; manager != nil {
		read = manager.read
	}
	request, err := read(file)
	if err == nil {
		addBuildNeeds(request)
	}
	return request, err
}

// readHoisted reads npm's own.
func readHoisted(file ecosystem.Lockfile) (*ecosystem.Request, error) {
	broken := func(err error) error { return file.Unusable(file.File, err) }
	lock, err := readLockfile(&file)
	if err != nil {
		return nil, broken(err)
	}
	project, err := readProject(file.Dir)
	if err != nil {
		return nil, err
	}
	r := &request{graph: newGraph(lock.entries), sparse: lock.sparse, project: project, pins: map[string]*ecosystem.Pin{}}
	result := &ecosystem.Request{Name: cmp.Or(project.root.Name, lock.name), Plan: r.plan, Unvouched: r.unvouched}
	r.result = result
	r.patches = map[string][]byte{}
	skipped := r.skipped(thisPlatform())
	for _, e := range r.entries {
		if e.outside() && e.isFolder() {
			result.Notes = append(result.Notes, e.Path+" lies outside the project: it needs a read grant, and its own dependencies are not mounted")
		}
		if e.Link && (e.Resolved == "" || path.IsAbs(e.Resolved)) {
			return nil, broken(fmt.Errorf("the link %s has no relative target", e.Path))
		}
		if e.Link || e.isFolder() || e.Extraneous || e.outside() || r.bundler(e) != nil {
			continue
		}
		pin, err := r.pin(e)
		if err != nil {
			return nil, broken(fmt.Errorf("%s: %w", e.Path, err))
		}
		pin.Foreign = true // until this platform installs one of its entries
		kept := result.Keep(r.pins, pin)
		if err := merge(kept, pin); err != nil {
			return nil, err
		}
		e.PURL = pin.PURL
		kept.Foreign = kept.Foreign && skipped[e]
	}
	bundled := ecosystem.Pairs{}
	for _, e := range r.entries {
		if bundler := r.bundler(e); bundler != nil && r.pins[bundler.PURL] != nil {
			pin := r.pins[bundler.PURL]
			pin.Bundles = bundled.AppendNew(pin.PURL, pin.Bundles, purlOf(e.packageName(), e.Version))
		}
	}
	result.Unlocked = append(r.unlocked(), r.unlockedBinaries(skipped)...)
	if err := r.readPatches(file); err != nil {
		return nil, err
	}
	result.Key = r.key()
	return result, nil
}

func (r *request) pin(e *entry) (pin *ecosystem.Pin, err error) {
	name := e.packageName()
	address := ecosystem.WithoutCredentials(e.Resolved)
	if !validName(name) {
		return nil, fmt.Errorf("%q is not a package name", name)
	}
	digest, sha1, err := parseIntegrity(e.Integrity)
	if err != nil {
		return nil, err
	}
	if (address == "" || e.Version != "") && !validVersion(e.Version) {
		return nil, fmt.Errorf("%q is not a version", e.Version)
	}
	switch repository, isGit, err := gitAddress(address); {
	case err != nil:
		return nil, err
	case isGit:
		// npm's digest covers a tarball that it packed itself. The commit is the pin.
		return ecosystem.AddressPin("npm", name, e.Version, repository), nil
	case address == "":
		pin = registryPin(name, e.Version)
	case ecosystem.IsWeb(address) && e.Version != "" && !r.wantedByURL(e):
		pin = registryPin(name, e.Version)
		pin.Aliases = []string{address}
	case ecosystem.IsWeb(address) || strings.HasPrefix(address, "file:"):
		pin = ecosystem.AddressPin("npm", name, e.Version, address)
	default:
		return nil, fmt.Errorf("%q is not an address that npm installs from", address)
	}
	pin.Digest = digest
	pin.SHA1 = sha1
	return pin, nil
}

// wantedByURL tells a URL dependency from a registry package, whose entries look alike.
// A registry's addresses name the package; where this one does not, a dependent decides.
func (r *request) wantedByURL(e *entry) bool {
	if namesPackage(e.Resolved, e.packageName(), e.Version) {
		return false
	}
	name := e.installedAs()
	return r.project.overrides(func(spec string) bool { return spec == e.Resolved }) ||
		slices.ContainsFunc(r.mayNeed(e), func(from *entry) bool {
			return strings.HasPrefix(from.spec(name), "http") && r.resolve(from.Path, name) == e
		})
}

// namesPackage reports whether address is laid out as a registry's tarball of this version.
func namesPackage(address, name, version string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	file := path.Base(name) + "-" + version + ".tgz"
	return slices.ContainsFunc([]string{
		"/" + name + "/-/" + file,
		"/" + name + "/-/" + path.Dir(name) + "/" + file, // Artifactory and GitLab repeat the scope
		"/" + name + "/download/" + file,                 // cnpm mirrors
		"/" + name + "/download/" + path.Dir(name) + "/" + file,
	}, func(ending string) bool {
		base, found := strings.CutSuffix(u.Path, ending)
		return found && (name[0] == '@' || !strings.HasPrefix(path.Base(base), "@"))
	})
}

func (n needs) spec(name string) string {
	for _, list := range []specs{n.OptionalDependencies, n.Dependencies, n.DevDependencies, n.PeerDependencies} {
		if spec, ok := list[name]; ok {
			return spec
		}
	}
	return ""
}

// merge adds what another entry says about the same package.
func merge(pin, other *ecosystem.Pin) error {
	if (pin.Digest.Algorithm() == other.Digest.Algorithm() && pin.Digest != other.Digest) ||
		(pin.SHA1 != "" && other.SHA1 != "" && pin.SHA1 != other.SHA1) {
		return problem.Refuse("%s: the lockfile pins it to two different digests", pin).Hint("find out who changed the lockfile")
	}
	pin.Digest = cmp.Or(pin.Digest, other.Digest)
	pin.SHA1 = cmp.Or(pin.SHA1, other.SHA1)
	for _, alias := range other.Aliases {
		pin.Aliases = ecosystem.AppendNew(pin.Aliases, alias)
	}
	return nil
}

// unlocked names what package.json asks for and the lockfile lacks, or has locked for another range.
func (r *request) unlocked() (notes []string) {
	var locked needs
	if root := r.at[""]; root != nil {
		locked = root.needs
	}
	for _, list := range []specs{r.project.root.Dependencies, r.project.root.DevDependencies} {
		for name := range list {
			was := locked.spec(name)
			is := r.project.root.spec(name)
			if r.resolve("", name) == nil {
				notes = append(notes, "package.json needs "+name+", which the lockfile lacks; to lock it: provgate approve -- npm install")
			} else if was != "" && was != is {
				notes = append(notes, fmt.Sprintf("package.json needs %s %s, but the lockfile was written for %s; to lock it: %s",
					name, ecosystem.WithoutCredentials(is), ecosystem.WithoutCredentials(was), ecosystem.Record("npm", "install")))
			}
		}
	}
	slices.Sort(notes)
	return notes
}

// unlockedBinaries names this platform's optional packages that the lockfile lacks, as one that was written elsewhere can.
// With no entry to say where such a package runs, its name has to.
func (r *request) unlockedBinaries(skipped map[*entry]bool) (notes []string) {
	here := thisPlatform()
	for _, e := range r.entries {
		for name := range ecosystem.InOrder(e.OptionalDependencies) {
			if !skipped[e] && here.isNamedIn(name) && r.resolve(e.Path, name) == nil {
				notes = append(notes, fmt.Sprintf("%s needs %s on this platform, which the lockfile lacks; to lock it, delete the lockfile and run: %s",
					cmp.Or(e.packageName(), "package.json"), name, ecosystem.Record("npm", "install")))
			}
		}
	}
	return notes
}

// key digests what decides the tree's files, and nothing else: the project's
// own name and version, formatting and the dev flag can change freely.
func (r *request) key() string {
	h := sha256.New()
	for _, e := range slices.SortedFunc(slices.Values(r.entries), func(a, b *entry) int { return strings.Compare(a.Path, b.Path) }) {
		var fields []any
		switch {
		case e.Path == "":
			continue
		case e.isFolder():
			fields = []any{e.Path, e.bins(e.Name)}
		default:
			fields = []any{e.Path, e.bins(e.packageName()), e.packageName(), e.Version, e.Resolved, e.Integrity, e.PURL,
				e.Link, e.InBundle, e.Optional, e.Extraneous, e.OS, e.CPU, e.Libc}
		}
		if e.Patched != nil {
			fields = append(fields, e.Patched.Integrity)
		}
		_ = json.MarshalWrite(h, fields, json.Deterministic(true), ecosystem.Lenient) // plain values, into a hash
	}
	return fmt.Sprintf("npm-%x", h.Sum(nil))
}
