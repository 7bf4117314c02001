package npm

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/semver"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// Route reads /NAME and /NAME/-/FILE.tgz. Audit, search and the like are about no package.
func (Ecosystem) Route(_, requestPath string) ecosystem.Ask {
	name, file, isTarball := strings.Cut(strings.Trim(requestPath, "/"), "/-/")
	if !validName(name) || name == "-" {
		return ecosystem.Ask{}
	}
	if !isTarball {
		return ecosystem.Ask{Kind: ecosystem.Index, Name: name}
	}
	version, ok := strings.CutPrefix(strings.TrimSuffix(path.Base(file), ".tgz"), path.Base(name)+"-")
	if !ok || !validVersion(version) {
		return ecosystem.Ask{}
	}
	return ecosystem.Ask{Kind: ecosystem.Artifact, Name: name, Version: version}
}

// Path implements ecosystem.Ecosystem.
func (Ecosystem) Path(p manifest.Package) string {
	return tarballURL("", p.Name, p.Version)
}

// placement lists the keys of a lockfile entry that describe its place, not the package.
var placement = []string{
	"resolved", "integrity", "dev", "optional", "devOptional", "peer", "inBundle", "extraneous",
	"patched", "packageExtensionsApplied", "npmExtensionApplied",
}

// Index writes packuments from the approved lockfile's own entries. So the gate
// needs no registry, and npm writes back what the lockfile already says.
func (Ecosystem) Index(plans [][]byte) (ecosystem.Indexer, error) {
	described := map[string]jsontext.Value{}
	for _, raw := range plans {
		p, err := parsePlan(raw)
		if err != nil {
			return nil, err
		}
		if err := p.describeIn(described); err != nil {
			return nil, err
		}
	}
	return ecosystem.IndexApproved(plans, func(ask ecosystem.Ask, versions []manifest.Package) (ecosystem.Document, error) {
		name := ask.Name
		p := packument{times: map[string]time.Time{}}
		for _, pkg := range versions {
			if ask.Relocate {
				pkg.URL = tarballURL(ask.Base, name, pkg.Version)
			}
			changes := map[string]any{
				"name": pkg.Name, "version": pkg.Version,
				"dist": map[string]string{"tarball": pkg.URL, "integrity": integrityOf(pkg.Digest)},
			}
			for _, key := range placement {
				changes[key] = nil
			}
			description := described[pkg.PURL]
			if description == nil {
				description = jsontext.Value("{}")
			}
			description, err := amend(description, changes)
			if err != nil {
				return ecosystem.Document{}, err
			}
			p.versions = append(p.versions, member{pkg.Version, description})
			p.times[pkg.Version] = pkg.Published
		}
		return p.document(name)
	})
}

// describeIn adds what the plan says of each purl.
func (p plan) describeIn(described map[string]jsontext.Value) (err error) {
	for _, e := range p.Entries {
		if described[e.PURL], err = withoutExtension(e.Raw); err != nil {
			return err
		}
	}
	maps.Copy(described, p.Described)
	return nil
}

// withoutExtension takes out the dependencies that the project's packageExtensions added. npm refuses to add them twice.
func withoutExtension(raw jsontext.Value) (jsontext.Value, error) {
	if !bytes.Contains(raw, []byte(`"packageExtensionsApplied"`)) {
		return raw, nil
	}
	var e struct {
		needs   `json:",inline"`
		Applied map[string]words `json:"packageExtensionsApplied"`
	}
	if err := json.Unmarshal(raw, &e, ecosystem.Lenient); err != nil {
		return nil, err
	}
	changes := map[string]any{}
	for field, list := range map[string]specs{"dependencies": e.Dependencies, "optionalDependencies": e.OptionalDependencies} {
		for _, name := range e.Applied[field] {
			delete(list, name)
			changes[field] = list
		}
	}
	return amend(raw, changes)
}

// document writes a packument. Tags of versions that it lacks are dropped, and "latest" always has a version.
func (p packument) document(name string) (ecosystem.Document, error) {
	tags := specs{}
	for tag, version := range p.tags {
		if slices.ContainsFunc(p.versions, func(m member) bool { return m.name == version }) {
			tags[tag] = version
		}
	}
	if tags["latest"] == "" && len(p.versions) > 0 {
		tags["latest"] = p.newest()
	}
	document := map[string]any{"name": name, "dist-tags": tags, "time": p.times, "versions": objectOf(p.versions)}
	if len(p.withheld) > 0 {
		document["policyRestrictions"] = map[string]any{"message": p.reason, "versions": objectOf(p.withheld)}
	}
	body, err := json.Marshal(document, ecosystem.Lenient)
	return ecosystem.Document{ContentType: upstream.JSON, Body: body}, err
}

// newest returns the highest stable version, not above the source's own "latest".
func (p packument) newest() string {
	ceiling := "v" + p.tags["latest"]
	best := ""
	for _, m := range p.versions {
		v := "v" + m.name
		if semver.Prerelease(v) == "" && (!semver.IsValid(ceiling) || semver.Compare(v, ceiling) <= 0) && semver.Compare(v, best) > 0 {
			best = v
		}
	}
	return cmp.Or(strings.TrimPrefix(best, "v"), p.versions[len(p.versions)-1].name)
}

const mirrorToken = "//{place}/npm/:_authToken=${PROVGATE_TOKEN}\n"

var mirrorClients = map[string]ecosystem.Settings{
	"npm":  {Text: "# .npmrc\nregistry={url}/npm/\nreplace-registry-host=always\naudit=false\nupdate-notifier=false\n", Token: mirrorToken},
	"pnpm": {Text: "# .npmrc\nregistry={url}/npm/\nupdate-notifier=false\n", Token: mirrorToken},
	"bun":  {Text: "# .npmrc\nregistry={url}/npm/\n", Token: mirrorToken},
	"yarn": {
		Text:  "# .yarnrc.yml\nnpmRegistryServer: {url}/npm\nunsafeHttpWhitelist: [\"{hostname}\"]\n",
		Token: "npmAlwaysAuth: true\nnpmAuthToken: ${PROVGATE_TOKEN}\n",
	},
}

// routeMirror drops what comes before a tarball's package. npm replaces only the host of a locked address, not its registry's path.
func routeMirror(_ *ecosystem.Config, base, requestPath string, _ bool) ecosystem.Ask {
	before, _, isTarball := strings.Cut(requestPath, "/-/")
	if start := strings.LastIndex(before, "/"); isTarball && start >= 0 {
		if scope := strings.LastIndex(before[:start], "/"); strings.HasPrefix(before[scope+1:], "@") {
			start = scope
		}
		requestPath = requestPath[start:]
	}
	return Ecosystem{}.Route(base, requestPath)
}
