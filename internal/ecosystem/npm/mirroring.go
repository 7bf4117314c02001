package npm

import (
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Divide gives each package's description a plan of its own.
func (Ecosystem) Divide(raw []byte) ([][]byte, error) {
	whole, err := parsePlan(raw)
	if err != nil {
		return nil, err
	}
	described := map[string]jsontext.Value{}
	if err := whole.describeIn(described); err != nil {
		return nil, err
	}
	var parts [][]byte
	for _, purl := range slices.Sorted(maps.Keys(described)) {
		parts = append(parts, objectOf([]member{{"described", objectOf([]member{{purl, described[purl]}})}}))
	}
	if len(whole.Consulted) == 0 {
		return parts, nil
	}
	consulted, err := ecosystem.DivideConsulted(raw)
	return append(parts, consulted...), err
}

// written is a packument as document writes it.
type written struct {
	Tags         specs                     `json:"dist-tags"`
	Times        map[string]time.Time      `json:"time"`
	Versions     map[string]jsontext.Value `json:"versions"`
	Restrictions struct {
		Message  string                    `json:"message"`
		Versions map[string]jsontext.Value `json:"versions"`
	} `json:"policyRestrictions"`
}

// Widen marks a last resort as deprecated. npm and pnpm take such a version only if no other fits.
func (Ecosystem) Widen(ask ecosystem.Ask, w ecosystem.Widening) (ecosystem.Document, error) {
	var approved, offered written
	if err := json.Unmarshal(w.Offered.Body, &offered, ecosystem.Lenient); err != nil {
		return ecosystem.Document{}, err
	}
	if len(w.Approved.Body) > 0 {
		if err := json.Unmarshal(w.Approved.Body, &approved, ecosystem.Lenient); err != nil {
			return ecosystem.Document{}, err
		}
	}
	p := packument{tags: offered.Tags, times: offered.Times, reason: offered.Restrictions.Message}
	maps.Copy(p.times, approved.Times)
	if w.LastResort {
		p.tags["latest"] = approved.Tags["latest"]
	}
	for _, version := range slices.Sorted(maps.Keys(approved.Versions)) {
		p.versions = append(p.versions, member{version, approved.Versions[version]})
		delete(offered.Versions, version)
		delete(offered.Restrictions.Versions, version)
	}
	for _, version := range slices.Sorted(maps.Keys(offered.Versions)) {
		description, err := offerAtMirror(ask, version, offered.Versions[version], w.LastResort)
		if err != nil {
			return ecosystem.Document{}, err
		}
		p.versions = append(p.versions, member{version, description})
	}
	for _, version := range slices.Sorted(maps.Keys(offered.Restrictions.Versions)) {
		p.withheld = append(p.withheld, member{version, offered.Restrictions.Versions[version]})
	}
	if len(p.versions) == 0 {
		return ecosystem.Document{}, ecosystem.ErrNoVersion
	}
	return p.document(ask.Name)
}

// offerAtMirror changes the source's description of a version, so that the client comes to the mirror for it.
func offerAtMirror(ask ecosystem.Ask, version string, description jsontext.Value, lastResort bool) (jsontext.Value, error) {
	changes := map[string]any{}
	if lastResort {
		changes["deprecated"] = "provgate: this version is not approved yet"
	}
	if ask.Relocate {
		var listed struct {
			Dist dist `json:"dist"`
		}
		if err := json.Unmarshal(description, &listed, ecosystem.Lenient); err != nil {
			return nil, err
		}
		moved := map[string]string{
			"tarball": tarballURL(ask.Base, ask.Name, version), "integrity": listed.Dist.Integrity, "shasum": listed.Dist.Shasum,
		}
		maps.DeleteFunc(moved, func(_, value string) bool { return value == "" })
		changes["dist"] = moved
	}
	return amend(description, changes)
}
