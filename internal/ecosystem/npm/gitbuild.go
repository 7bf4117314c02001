package npm

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/package-url/packageurl-go"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

//go:embed gitbuild.js
var gitBuild string

// gitInstallFlags are npm's own for a git dependency, except that the grant does not reach the scripts of what that depends on.
const gitInstallFlags = "--force --include=dev --include=peer --include=optional --no-save --ignore-scripts --loglevel=error"

// isSource reports whether an address is that of a commit, or of the archive that a hosting service makes of one.
func isSource(address string) bool {
	return strings.HasPrefix(address, "git+") || (ecosystem.IsWeb(address) && hostedArchive().MatchString(address))
}

var hostedArchive = text.Pattern(`/(legacy\.)?tar\.gz/[0-9a-f]{7,40}$`)

// preparedFrom reports whether a package has to be built when it comes from an address.
func (p *packageJSON) preparedFrom(address string) bool {
	return isSource(address) && p.Scripts["prepare"] != ""
}

// BuildSources implements ecosystem.FromSource.
func (Ecosystem) BuildSources(purls []string) *ecosystem.Step {
	args := []string{"node", "-e", gitBuild, "--", gitInstallFlags}
	var names []string
	for _, purl := range purls {
		id := policy.Identify(purl)
		parsed, _ := packageurl.FromString(purl) // it is a manifest's
		qualifiers := parsed.Qualifiers.Map()
		if address := cmp.Or(qualifiers["vcs_url"], qualifiers["download_url"]); isSource(address) {
			names = append(names, id.Name)
			args = append(args, id.Name+" "+address)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return &ecosystem.Step{
		What: "the build of " + text.Few(names, 5) + " from git", Args: args, Variant: nodeBuild(),
		Hint: "its devDependencies are approved with the project, and their own install scripts do not run",
	}
}

// buildNeeds are the packages that building a request's git dependencies takes. The gate serves them, and no tree holds them.
type buildNeeds struct {
	request *ecosystem.Request
	byPURL  map[string]*ecosystem.Pin
	added   []*ecosystem.Pin
}

// addBuildNeeds has them approved with the project.
func addBuildNeeds(request *ecosystem.Request) {
	if !slices.ContainsFunc(request.Pins, func(pin *ecosystem.Pin) bool { return isSource(pin.URL) }) {
		return
	}
	b := &buildNeeds{request: request, byPURL: map[string]*ecosystem.Pin{}}
	request.Rounds = append(request.Rounds, b.resolve)
	locked := request.Plan
	request.Plan = func() ([]byte, error) {
		raw, err := locked()
		if err != nil || len(b.added) == 0 {
			return raw, err
		}
		return b.describeIn(raw)
	}
}

func (b *buildNeeds) resolve() (resolutions []ecosystem.Resolution, err error) {
	for _, pin := range b.request.Pins {
		b.byPURL[pin.PURL] = pin
		if pin.Foreign || !isSource(pin.URL) {
			continue
		}
		files, err := pin.Files()
		if err != nil {
			return nil, err
		}
		actual, err := readPackageJSON(files, "package.json")
		if err != nil {
			return nil, err
		}
		if !actual.preparedFrom(pin.URL) || len(actual.Dependencies)+len(actual.DevDependencies)+len(actual.PeerDependencies) == 0 {
			continue
		}
		step := ecosystem.Step{
			What: "npm to resolve what building " + pin.Name + " takes", Args: strings.Fields("npm install " + gitInstallFlags),
			Inputs: map[string]ecosystem.File{},
		}
		for _, name := range []string{"package.json", "package-lock.json", "npm-shrinkwrap.json"} {
			if content, err := ecosystem.ReadUnitFile(files, name); err == nil {
				step.Inputs[name] = ecosystem.Plain(content)
			}
		}
		take := func(_ []byte, fetched []*ecosystem.Pin, failure error) error { return b.take(pin, fetched, failure) }
		resolutions = append(resolutions, ecosystem.Resolution{Step: step, Take: take})
	}
	return resolutions, nil
}

// take forgives a failure, since the build may never be allowed.
func (b *buildNeeds) take(source *ecosystem.Pin, fetched []*ecosystem.Pin, failure error) error {
	if failure != nil {
		reason := cmp.Or(append(problem.Hints(failure), "")[0], failure.Error())
		b.request.Notes = append(b.request.Notes,
			fmt.Sprintf("%s cannot be built, since its own dependencies are not approved: %s", source, reason))
		return nil
	}
	for _, pin := range fetched {
		if b.request.Keep(b.byPURL, pin) == pin {
			pin.Foreign = true // it is never mounted, so nobody is asked about its scripts
			b.added = append(b.added, pin)
		}
	}
	return nil
}

// describeIn adds to a plan what the gate needs for their index documents.
func (b *buildNeeds) describeIn(raw []byte) ([]byte, error) {
	p, err := parsePlan(raw)
	if err != nil {
		return nil, err
	}
	if p.Described == nil {
		p.Described = map[string]jsontext.Value{}
	}
	if p.Managed != nil && p.Managed.Limited == nil {
		p.Managed.Limited = map[string]managedPackage{}
	}
	for _, pin := range b.added {
		if p.Managed != nil {
			p.Managed.Limited[pin.PURL] = managedPackage{OS: words{"none"}} // no platform installs it
		}
		if p.Described[pin.PURL], err = describe(pin); err != nil {
			return nil, err
		}
		described := &entry{Raw: p.Described[pin.PURL]}
		if err := described.decode(); err != nil {
			return nil, err
		}
		// npm asks for other platforms' binaries too, and must be told that there are none.
		for name := range described.OptionalDependencies {
			p.Consulted = append(p.Consulted, name)
		}
	}
	p.Consulted = ecosystem.Union(p.Consulted)
	return ecosystem.EncodePlan(p)
}
