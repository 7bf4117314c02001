package npm

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"deps.dev/util/semver"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// commands are those that each manager may put on PATH. Any others of its package stay off it.
var commands = map[string][]string{
	"npm":  {"npm", "npx"},
	"pnpm": {"pnpm", "pnpx", "pn", "pnx"},
	"yarn": {"yarn", "yarnpkg"},
	"bun":  {"bun", "bunx"},
}

const (
	// berryPackage is how yarn 2 and later are published to registries.
	berryPackage = "@yarnpkg/cli-dist"
	// ownYarn starts the Spec of a yarn that is a file of the project. Its tool has no package, and only starts that file.
	ownYarn = "the yarn in "
)

// A toolbox implements ecosystem.Toolbox.
type toolbox struct{}

// toolFor returns the manager that installs a lockfile's packages, or "" for a folder that has nothing to install.
func toolFor(lock ecosystem.Lockfile) string {
	switch {
	case lock.Declared:
		return cmp.Or(readPin(lock, "").tool, toolOf(lock.Dir), "npm")
	case managers[lock.File] != nil:
		return managers[lock.File].tool
	case lock.File != "":
		return "npm"
	}
	return ""
}

// isManaged reports whether a lockfile's tree is laid out by another manager than npm.
func isManaged(lock ecosystem.Lockfile) bool { return lock.IsLockfile() && toolFor(lock) != "npm" }

// Wanted returns the pinned manager, and the lockfile's own where that is another.
func (toolbox) Wanted(lock ecosystem.Lockfile) (wanted []ecosystem.ToolPin) {
	own := toolFor(lock)
	pin := readPin(lock, own)
	if pin.tool != "" {
		wanted = wish(lock, pin)
	}
	// npm's tree is made without npm.
	if own != pin.tool && own != "" && own != "npm" {
		wanted = append(wanted, wish(lock, managerPin{tool: own, file: lock.File, engine: pin.engine})...)
	}
	return wanted
}

// wish returns what must be brought to meet a pin, if anything. A pin with no version takes whatever can install the lockfile.
func wish(lock ecosystem.Lockfile, pin managerPin) []ecosystem.ToolPin {
	bring := func(file, spec string) []ecosystem.ToolPin {
		return []ecosystem.ToolPin{{Program: pin.tool, File: file, Spec: spec}}
	}
	if isAddress(pin.version) {
		return bring(pin.file, pin.tool+"@"+ecosystem.WithoutCredentials(pin.version))
	}
	if pin.tool == "yarn" {
		// Every yarn hands over to that one, whatever is pinned.
		script, file := yarnPath(lock)
		if script != "" && installed("yarn") == "" {
			return bring(file, ownYarn+script)
		}
		if script != "" {
			return nil
		}
	}
	if locksItsPnpm(lock, pin) || (pin.isMetHere() && (pin.tool != "yarn" || !isOtherYarn(installed("yarn"), lock))) {
		return nil
	}
	spansGenerations := pin.tool == "yarn" && pin.loose && isBerry(lock.Data) && isClassicRange(pin.version)
	if pin.version == "" || spansGenerations {
		pin.version = suitable(lock, pin.tool, pin.engine)
	}
	return bring(pin.file, pin.tool+"@"+pin.version)
}

func isAddress(version string) bool {
	release, _, _ := strings.Cut(version, "+sha")
	return strings.ContainsAny(release, ":/")
}

// managerPackage returns the name under which a tool's release or range is published.
func managerPackage(tool, release string) string {
	if tool == "yarn" && !isClassicRange(release) {
		return berryPackage
	}
	return tool
}

// A managerRequest is a tool being approved.
type managerRequest struct {
	ecosystem.Request
	brought
	// wanted is a version or a range.
	wanted string
}

// Read returns the request for one release of a manager, with its binaries.
func (toolbox) Read(tool ecosystem.Lockfile) (*ecosystem.Request, error) {
	r := &managerRequest{brought: brought{Tool: tool.Tool}}
	r.Key = tool.ToolKey()
	r.Name = tool.Release()
	r.Plan = r.plan
	if script, own := strings.CutPrefix(string(tool.Data), ownYarn); own {
		r.Script = script
		return &r.Request, nil
	}
	pinned := strings.TrimPrefix(string(tool.Data), tool.Tool+"@")
	if isAddress(pinned) {
		return nil, problem.Refuse("%.200s: %s pins an address in place of a version", tool.Data, tool.File).
			Hint("a package manager comes from its source, like any package; pin a version of %s", tool.Tool)
	}
	wanted, hash, hashed := strings.Cut(pinned, "+")
	r.wanted = strings.TrimLeft(wanted, "=v")
	name := managerPackage(tool.Tool, r.wanted)
	_, rangeErr := semver.NPM.ParseConstraint(r.wanted)
	switch {
	case hashed && (!isExact(r.wanted) || !isCorepackHash(hash)):
		return nil, problem.Refuse("%.200s: that is no version with a hash that can be checked", tool.Data).
			Hint("in %s, write it as VERSION+sha512.HEX", tool.File)
	case isExact(r.wanted):
		r.add(name, r.wanted).Checksum = hash
	case rangeErr != nil:
		return nil, tool.Unusable(tool.File, fmt.Errorf("%.80q is neither a version of %s nor a range", wanted, tool.Tool))
	default:
		r.Choice = &ecosystem.Choice{Ask: ecosystem.Ask{Kind: ecosystem.Index, Name: name}}
		r.Choice.Take = r.choose
	}
	r.Rounds = []ecosystem.Round{r.addBinaries}
	return &r.Request, nil
}

func isExact(version string) bool {
	core, _, _ := strings.Cut(version, "-")
	return validVersion(version) && strings.Count(core, ".") == 2 && strings.Trim(core, "0123456789.") == ""
}

func (r *managerRequest) add(name, version string) *ecosystem.Pin {
	pin := registryPin(name, version)
	r.Pins = append(r.Pins, pin)
	return pin
}

// choose takes the highest release in the range that the policy accepts. Like npm, it prefers those up to the source's latest.
func (r *managerRequest) choose(offer *ecosystem.Offer) error {
	var listed struct {
		Versions map[string]struct{} `json:"versions"`
	}
	if err := json.Unmarshal(offer.Body, &listed, ecosystem.Lenient); err != nil {
		return err
	}
	constraint, err := semver.NPM.ParseConstraint(r.wanted)
	if err != nil {
		return err
	}
	fitting := func(versions []string) []string {
		versions = slices.DeleteFunc(versions, func(version string) bool { return !constraint.Match(version) })
		slices.SortFunc(versions, func(a, b string) int { return semver.NPM.Compare(b, a) })
		return versions
	}
	if accepted := fitting(slices.Collect(maps.Keys(listed.Versions))); len(accepted) > 0 {
		at := slices.IndexFunc(accepted, func(version string) bool { return semver.NPM.Compare(version, offer.Latest) <= 0 })
		r.add(r.Choice.Ask.Name, accepted[max(at, 0)])
		return nil
	}
	if withheld := fitting(slices.Collect(maps.Keys(offer.Withheld))); len(withheld) > 0 {
		return offer.Withheld[withheld[0]]
	}
	return problem.Fail("the source of %s has no release in the range %s", r.Choice.Ask.Name, r.wanted).
		Hint("pin one that it has, with packageManager in package.json")
}

// addBinaries pins the platforms' packages of a manager that is a binary. It does for all that can have a sandbox, so
// that one approval serves a team.
func (r *managerRequest) addBinaries() ([]ecosystem.Resolution, error) {
	files, err := r.Pins[0].Files()
	if err != nil {
		return nil, err
	}
	actual, err := readPackageJSON(files, "package.json")
	if err != nil {
		return nil, err
	}
	if len(actual.Dependencies) > 0 && !strings.Contains(string(actual.raw), `"bundle`) {
		return nil, problem.Fail("%s does not come with its own dependencies", r.Pins[0]).Hint("pin a later release in package.json")
	}
	here := binaryForHere(actual.OptionalDependencies)
	for name, version := range ecosystem.InOrder(actual.OptionalDependencies) {
		if validName(name) && isExact(version) && (name == here || isSandboxBinary(name)) {
			pin := r.add(name, version)
			pin.Foreign = name != here
			pin.Expendable = pin.Foreign
		}
	}
	return nil, nil
}

func (r *managerRequest) plan() ([]byte, error) {
	result := plan{Manager: &r.brought}
	if r.Script != "" {
		return ecosystem.EncodePlan(result)
	}
	r.Package = r.Pins[0].PURL
	r.Binaries = specs{}
	for _, pin := range r.Pins[1:] {
		r.Binaries[pin.Name] = pin.Version
	}
	description, err := describe(r.Pins[0])
	if err != nil {
		return nil, err
	}
	result.Described = map[string]jsontext.Value{r.Package: description}
	return ecosystem.EncodePlan(result)
}

// Use implements ecosystem.Toolbox.
func (toolbox) Use(dir, _ string) ecosystem.Use {
	return ecosystem.Use{First: []string{path.Join(dir, broughtFolder, commandsFolder)}}
}
