package npm

import (
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
)

// maxReasons is how many reasons a packument gives. A tool prints them all, whichever version it wanted.
const maxReasons = 20

// lastResorts names the tools that choose a deprecated version only if no other fits.
var lastResorts = []string{"npm", "pnpm"}

// explain lists a pending version as deprecated. The others stay unlisted: npm prints policyRestrictions when only such
// a version fits, and pnpm prints the tags.
func explain(ask ecosystem.Ask, index ecosystem.Document) (ecosystem.Document, error) {
	var read struct {
		Versions jsontext.Value       `json:"versions"`
		Times    map[string]time.Time `json:"time"`
		Tags     map[string]string    `json:"dist-tags"`
	}
	if err := json.Unmarshal(index.Body, &read, ecosystem.Lenient); err != nil {
		return index, err
	}
	versions, err := membersOf(read.Versions)
	if err != nil {
		return index, err
	}
	if len(versions) == 0 {
		return index, ecosystem.Newest(index.Omitted, 1)[0].Reason
	}
	// Among deprecated versions the highest wins, which might not be the approved one.
	canList := slices.Contains(lastResorts, ask.Tool) && !slices.ContainsFunc(versions, isDeprecated)
	var unlisted []ecosystem.Omission
	restricted := map[string]any{}
	for _, omitted := range index.Omitted {
		if !omitted.Pending || !canList {
			unlisted = append(unlisted, omitted)
			restricted[omitted.Version] = map[string]string{"name": ask.Name, "version": omitted.Version}
			continue
		}
		description, err := deprecate(ask, omitted)
		if err != nil {
			return index, err
		}
		versions = append(versions, member{omitted.Version, description})
		if read.Times != nil {
			read.Times[omitted.Version] = omitted.Published
		}
	}
	var reasons []string
	for _, omitted := range ecosystem.Newest(unlisted, maxReasons) {
		reason := ecosystem.Telling(omitted.Reason)
		reasons = append(reasons, reason)
		if ask.Tool == "pnpm" && read.Tags != nil {
			read.Tags[reason] = omitted.Version
		}
	}
	if len(unlisted) > maxReasons {
		reasons = append(reasons, "provgate: older versions are withheld too")
	}
	index.Body, err = amend(index.Body, map[string]any{
		"versions": objectOf(versions), "time": read.Times, "dist-tags": read.Tags,
		"policyRestrictions": map[string]any{"message": strings.Join(reasons, "\n"), "versions": restricted},
	})
	return index, err
}

func isDeprecated(version member) bool {
	var read struct {
		Deprecated any `json:"deprecated"`
	}
	return json.Unmarshal(version.value, &read, ecosystem.Lenient) != nil || (read.Deprecated != nil && read.Deprecated != false)
}

// deprecate keeps the source's description, so that a lockfile which is written from it can be approved.
func deprecate(ask ecosystem.Ask, omitted ecosystem.Omission) (jsontext.Value, error) {
	base := omitted.Source
	if ask.Relocate {
		base = ask.Base
	}
	dist := map[string]string{"tarball": tarballURL(base, ask.Name, omitted.Version)}
	if omitted.Digest != "" {
		dist["integrity"] = integrityOf(omitted.Digest)
	}
	return amend(jsontext.Value(omitted.Listing), map[string]any{
		"name": ask.Name, "version": omitted.Version, "dist": dist, "deprecated": ecosystem.Telling(omitted.Reason), "readme": nil,
	})
}
