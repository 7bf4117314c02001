package npm

import (
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
)

var stocking = ecosystem.Stocking{Divide: divide, Widen: widen}

// divide gives each package's description a plan of its own.
func divide(raw []byte) ([][]byte, error) {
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
	Tags     specs                     `json:"dist-tags"`
	Times    map[string]time.Time      `json:"time"`
	Versions map[string]jsontext.Value `json:"versions"`
}

func widen(ask ecosystem.Ask, approvedIndex, offeredIndex ecosystem.Document) (ecosystem.Document, error) {
	var approved, offered written
	if err := json.Unmarshal(offeredIndex.Body, &offered, ecosystem.Lenient); err != nil {
		return ecosystem.Document{}, err
	}
	if len(approvedIndex.Body) > 0 {
		if err := json.Unmarshal(approvedIndex.Body, &approved, ecosystem.Lenient); err != nil {
			return ecosystem.Document{}, err
		}
	}
	p := packument{tags: offered.Tags, times: map[string]time.Time{}}
	maps.Copy(p.times, offered.Times)
	maps.Copy(p.times, approved.Times)
	for _, version := range slices.Sorted(maps.Keys(approved.Versions)) {
		p.versions = append(p.versions, member{version, approved.Versions[version]})
		delete(offered.Versions, version)
	}
	for _, version := range slices.Sorted(maps.Keys(offered.Versions)) {
		description, err := relocate(ask, version, offered.Versions[version])
		if err != nil {
			return ecosystem.Document{}, err
		}
		p.versions = append(p.versions, member{version, description})
	}
	return p.document(ask.Name)
}

// relocate changes the source's description of a version, so that the client comes to the mirror for it.
func relocate(ask ecosystem.Ask, version string, description jsontext.Value) (jsontext.Value, error) {
	if !ask.Relocate {
		return description, nil
	}
	var listed release
	if err := json.Unmarshal(description, &listed, ecosystem.Lenient); err != nil {
		return nil, err
	}
	moved := specs{"tarball": tarballURL(ask.Base, ask.Name, version), "integrity": listed.Dist.Integrity, "shasum": listed.Dist.Shasum}
	maps.DeleteFunc(moved, func(_, value string) bool { return value == "" })
	return amend(description, map[string]any{"dist": moved})
}
