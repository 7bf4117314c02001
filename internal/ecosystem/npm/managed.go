package npm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// A managedLock is what provgate needs of a pnpm, yarn or bun lockfile. The rest is the tool's business.
type managedLock struct {
	// flavour is a key of flavours.
	flavour string
	// entries counts all that the file lists, packages or not.
	entries  int
	packages []managedPackage
	// aliases maps a real name to the others under which the lockfile installs it. What an address pins goes by its purl.
	aliases map[string][]string
	// detours are the entries that pin nothing, and could still lead the tool to a package's files.
	detours []string
	// folders are the workspaces, and inputs the other paths that an installation reads.
	folders, inputs []string
	// rootNeeds has the names that the root's entry locks.
	rootNeeds map[string]bool
	notes     []string
	// lockedPnpm is the version of pnpm itself, if the lockfile pins one.
	lockedPnpm string
}

type managedPackage struct {
	name, version, integrity string
	// address is where a registry has it or, with byAddress, what pins it.
	address   string
	byAddress bool
	// aliases are where the tool asks for what address pins.
	aliases []string
	// installedAs has the names under which the lockfile installs what address pins.
	installedAs []string
	OS          words `json:"os,omitempty"`
	CPU         words `json:"cpu,omitempty"`
	Libc        words `json:"libc,omitempty"`
}

func (l *managedLock) alias(installedAs, name string) {
	if installedAs != name {
		l.aliases[name] = append(l.aliases[name], installedAs)
	}
}

func (l *managedLock) aliasAll(installedAs []string, name string) {
	for _, other := range installedAs {
		l.alias(other, name)
	}
}

// noteLink takes what a dependency resolved to, which may be a link or a folder.
func (l *managedLock) noteLink(resolved string, installedAs ...string) {
	if strings.Contains(resolved, modules) && linkIntoPackages().MatchString(resolved) {
		l.noteDetour(resolved, installedAs...)
	}
}

// noteDetour keeps the names too, or a detour that is approved for one would serve any.
func (l *managedLock) noteDetour(resolved string, installedAs ...string) {
	l.detours = append(l.detours, strings.Join(ecosystem.Union(installedAs), ", ")+" at "+resolved)
}

// addByAddress takes a dependency that is no registry's: a URL, a tarball or folder of the project, or one that cannot be pinned.
func (l *managedLock) addByAddress(p managedPackage) {
	if local, isLocal := strings.CutPrefix(p.address, "file:"); isLocal {
		l.noteLink(p.address, p.installedAs...)
		l.inputs = append(l.inputs, path.Clean(local))
		if !isTarball(local) {
			return
		}
		p.address = "file:" + path.Clean(local)
	}
	p.byAddress = true
	l.packages = append(l.packages, p)
}

// A manager is a package manager whose tree only the tool itself can build.
type manager struct {
	tool  string
	parse func(data []byte, lock *managedLock) error
}

const (
	pnpmLock      = "pnpm-lock.yaml"
	yarnLock      = "yarn.lock"
	bunLock       = "bun.lock"
	bunBinaryLock = "bun.lockb"
)

var managers = map[string]*manager{
	pnpmLock: {"pnpm", parsePnpm},
	yarnLock: {"yarn", parseYarn},
	bunLock:  {"bun", parseBun},
	bunBinaryLock: {"bun", func([]byte, *managedLock) error {
		return problem.Fail("it is in bun's old binary format").
			Hint("to convert it: %s", ecosystem.Record("bun", "install", "--save-text-lockfile"))
	}},
}

func (m *manager) parseLock(data []byte) (*managedLock, error) {
	lock := &managedLock{aliases: map[string][]string{}, rootNeeds: map[string]bool{}}
	err := m.parse(data, lock)
	if err != nil && len(problem.Hints(err)) == 0 {
		err = cmp.Or(ecosystem.CheckText(data), err)
	}
	for name, aliases := range lock.aliases {
		lock.aliases[name] = ecosystem.Union(aliases)
	}
	lock.detours = ecosystem.Union(lock.detours)
	return lock, err
}

func (p managedPackage) pin() (pin *ecosystem.Pin, err error) {
	address := ecosystem.WithoutCredentials(p.address)
	switch {
	case !validName(p.name):
		return nil, fmt.Errorf("%q is not a package name", p.name)
	case (!p.byAddress || p.version != "") && !validVersion(p.version):
		return nil, fmt.Errorf("%s: %q is not a version", p.name, p.version)
	case !p.byAddress:
		pin = registryPin(p.name, p.version)
		if address != "" {
			pin.Aliases = []string{address}
		}
	case isGit(address):
		return p.gitPin()
	case !ecosystem.IsWeb(address) && !strings.HasPrefix(address, "file:"):
		return nil, problem.Fail("%s comes from %s, which cannot be pinned for this package manager", p.name, address).
			Hint("depend on a tarball of that commit by its URL, or on a published version")
	default:
		pin = ecosystem.AddressPin("npm", p.name, p.version, address)
		pin.Aliases = p.aliases
	}
	if pin.Digest, pin.SHA1, err = parseIntegrity(p.integrity); err != nil {
		return nil, fmt.Errorf("%s: %w", pin, err)
	}
	return pin, nil
}

func (m *manager) read(file ecosystem.Lockfile) (*ecosystem.Request, error) {
	if err := checkEntries(&file); err != nil {
		return nil, err
	}
	lock, err := m.parseLock(file.Data)
	if err != nil {
		return nil, file.Unusable(file.File, err)
	}
	project, err := readProject(file.Dir)
	if err != nil {
		return nil, err
	}
	r := &managedRequest{managedLock: lock, file: file, pins: map[string]*ecosystem.Pin{}, names: map[string][]string{}}
	r.Flavour = lock.flavour
	r.Limited = map[string]managedPackage{}
	r.Folders = ecosystem.Union(append(lock.folders, "."), slices.Collect(maps.Keys(project.workspaces)))
	r.Inputs = ecosystem.Union(lock.inputs)
	paths := slices.Concat(r.Folders, r.Inputs)
	if err := file.Bound().CheckPlaces(paths); err != nil {
		return nil, err
	}
	if outside := slices.IndexFunc(paths, func(name string) bool { return !fs.ValidPath(name) }); outside >= 0 {
		return nil, file.Unusable(file.File, problem.Fail("%s lies outside the lockfile's folder", paths[outside]).
			Hint("make it a workspace of a lockfile above both"))
	}
	request := &ecosystem.Request{Name: project.root.Name, Notes: lock.notes, Plan: r.plan, Unvouched: r.unvouched}
	r.request = request
	direct := project.dependencyNames()
	for _, p := range lock.packages {
		pin, err := p.pin()
		if err != nil {
			return nil, file.Unusable(file.File, err)
		}
		if err := file.PinFile(pin); err != nil {
			return nil, err
		}
		kept := request.Keep(r.pins, pin)
		kept.Inherited = !direct[kept.Name]
		if err := merge(kept, pin); err != nil {
			return nil, err
		}
		if p.byAddress {
			r.names[pin.PURL] = append(r.names[pin.PURL], p.installedAs...)
		}
		if len(p.OS)+len(p.CPU)+len(p.Libc) > 0 {
			r.Limited[pin.PURL] = p
			kept.Foreign = !p.runsHere()
		}
	}
	r.descriptions = map[*ecosystem.Pin]func() (jsontext.Value, error){}
	for _, pin := range r.pins {
		r.describeOnce(pin)
	}
	workspaces := project.workspaceNames()
	for _, list := range []specs{project.root.Dependencies, project.root.DevDependencies} {
		for name := range ecosystem.InOrder(list) {
			if !lock.rootNeeds[name] && !slices.Contains(workspaces, name) {
				request.Unlocked = append(request.Unlocked,
					"package.json needs "+name+", which the lockfile lacks; to lock it: "+ecosystem.Record(m.tool, "install"))
			}
		}
	}
	r.aliasAddresses()
	request.Key = r.key()
	if r.Flavour == "pnpm" {
		r.choosePnpm() // after the key, which has its pin already: earlier approvals still count
	}
	r.keepResolved(request)
	return request, nil
}

func (p managedPackage) runsHere() bool {
	return thisPlatform().runs(&entry{locked: locked{OS: p.OS, CPU: p.CPU, Libc: p.Libc}})
}

type managedRequest struct {
	*managedLock
	managed
	request *ecosystem.Request
	file    ecosystem.Lockfile
	pins    map[string]*ecosystem.Pin
	// descriptions has one for each of those pins.
	descriptions map[*ecosystem.Pin]func() (jsontext.Value, error)
	// names has, by purl, all those under which the lockfile installs what an address pins.
	names map[string][]string
}

func (r *managedRequest) key() string {
	pins := r.request.Pins
	if r.Flavour == "bun" {
		pins = asFirstKeyed(pins)
	}
	said := []any{r.managed, r.aliases, ecosystem.Pinned(pins)}
	if len(r.detours) > 0 { // the usual lockfile keeps the key that it was approved under
		said = append(said, r.detours)
	}
	return ecosystem.Key("npm", said...)
}

// describeOnce lets a pin be described while others are still being checked.
func (r *managedRequest) describeOnce(pin *ecosystem.Pin) {
	description := sync.OnceValues(func() (jsontext.Value, error) { return describe(pin) })
	r.descriptions[pin] = description
	pin.PlanAhead = func() { _, _ = description() } // plan reports a failure
}

func (r *managedRequest) plan() ([]byte, error) {
	result := plan{Managed: &r.managed, Described: map[string]jsontext.Value{}}
	var declared strings.Builder
	for purl, pin := range ecosystem.InOrder(r.pins) {
		err := r.checkPacking(pin)
		if err != nil {
			return nil, err
		}
		if pin.Foreign {
			result.Described[purl], err = ecosystem.EncodePlan(r.Limited[purl])
		} else {
			result.Described[purl], err = r.descriptions[pin]()
		}
		if err != nil {
			return nil, err
		}
		// Of another platform's package there is only the lockfile's word.
		if !pin.Foreign {
			declared.Write(result.Described[purl])
		}
	}
	if r.request.Reusable {
		result.InstalledAs = r.ownAliases(declared.String())
	}
	for _, folder := range r.Folders {
		for _, name := range []string{"package.json", "pnpm-workspace.yaml", ".yarnrc.yml"} {
			content, err := r.file.ReadFile(path.Join(folder, name))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			declared.Write(content)
		}
	}
	for _, input := range r.Inputs {
		content, _ := r.file.ReadFile(path.Join(input, "package.json")) // only a dependency that is a folder has one
		declared.Write(content)
	}
	if r.Flavour == "pnpm" {
		declared.Write(readPnpmSettings(r.file).included)
	}
	if err := r.checkDeclared(declared.String()); err != nil {
		return nil, err
	}
	return ecosystem.EncodePlan(result)
}

// checkDeclared refuses an alias or an address that only the lockfile mentions, as for npm's own.
func (r *managedRequest) checkDeclared(declared string) error {
	var refusals problem.List
	refuse := func(format string, args ...any) {
		refusals = append(refusals, problem.Refuse(format, args...).
			Hint("find out who changed the lockfile; to write it anew: %s", Ecosystem{}.Remedy(ecosystem.Want{Lockfile: r.file.File})))
	}
	for _, pin := range ecosystem.InOrder(r.pins) {
		if !pin.Registry {
			for _, name := range undeclaredNames(declared, pin, r.names[pin.PURL]) {
				refuse("%s: the lockfile takes it from %s, and no package.json declares that", name, pin.URL)
			}
			continue
		}
		for _, installedAs := range r.aliases[pin.Name] {
			if !declaresAlias(declared, installedAs, pin.Name) {
				refuse("%s: the lockfile installs it as %s, and no package.json declares that alias", pin, installedAs)
			}
		}
	}
	return refusals.Err()
}

// declaresAlias knows npm:NAME, and the two forms of jsr:, whose @scope/name is @jsr/scope__name to npm's protocol.
func declaresAlias(declared, installedAs, name string) bool {
	const nameEnds = "@\"'\r\n"
	if declaresValue(declared, installedAs, "npm:"+name, nameEnds) {
		return true
	}
	rest, isJSR := strings.CutPrefix(name, "@jsr/")
	onJSR := "@" + strings.Replace(rest, "__", "/", 1)
	return isJSR && (declaresValue(declared, installedAs, "jsr:"+onJSR, nameEnds) ||
		(installedAs == onJSR && declaresValue(declared, installedAs, "jsr:", "")))
}

// declaresValue looks for a key that has the name installedAs: a dependency, an override or a catalog's entry.
// Its value starts with start and then, unless that is empty, with one of next.
func declaresValue(declared, installedAs, start, next string) bool {
	parts := strings.Split(declared, start)
	for i, after := range parts[1:] {
		key := parts[i][strings.LastIndexAny(parts[i], ",{\n")+1:]
		words := strings.FieldsFunc(key, func(r rune) bool { return strings.ContainsRune("\"' :>", r) })
		if (next == "" || strings.IndexAny(after+"\n", next) == 0) && slices.ContainsFunc(words, func(word string) bool {
			return word == installedAs || strings.HasSuffix(word, "/"+installedAs) || strings.HasPrefix(word, installedAs+"@")
		}) {
			return true
		}
	}
	return false
}

// addressMark is the part of an address that its declaration must have. A GitHub repository's tarball is declared as owner/name.
func addressMark(address string) string {
	if rest, hosted := strings.CutPrefix(address, "https://codeload.github.com/"); hosted {
		repository, _, _ := strings.Cut(strings.Replace(rest, "/legacy.tar.gz/", "/tar.gz/", 1), "/tar.gz/")
		return repository
	}
	if local, ok := strings.CutPrefix(address, "file:"); ok {
		return path.Base(local)
	}
	return address[strings.Index(address, "//")+2:]
}

// Gather notes npm's patches, and the workspaces of a yarn 1 project, which its lockfile does not list.
func (Ecosystem) Gather(lock *ecosystem.Lockfile, _ []string) error {
	if managers[lock.File] == nil {
		return gatherPatches(lock)
	}
	if lock.File != yarnLock || isBerry(lock.Data) {
		return nil
	}
	project, err := readProject(lock.Dir)
	if err == nil {
		lock.Others = map[string][]byte{"workspaces": fmt.Append(nil, slices.Sorted(maps.Keys(project.workspaces)))}
	}
	return err
}
