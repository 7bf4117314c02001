package npm

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// Pin implements ecosystem.Ecosystem.
func (Ecosystem) Pin(name, version string) *ecosystem.Pin {
	return &ecosystem.Pin{Package: manifest.Package{PURL: purlOf(name, version), Name: name, Version: version}, Registry: true}
}

// Declares implements ecosystem.Ecosystem.
func (e Ecosystem) Declares(file string) bool {
	return file == "package.json" || slices.Contains(e.Lockfiles(), file)
}

// LocalNames returns the names of the workspaces.
func (Ecosystem) LocalNames(dir string) ([]string, error) {
	project, err := readProject(dir)
	if err != nil {
		return nil, err
	}
	return project.workspaceNames(), nil
}

// Offer passes each acceptable version's description on untouched, so that npm writes the lockfile it would write outside.
func (e Ecosystem) Offer(ctx context.Context, client *upstream.Client, source, name string, limits policy.Limits, judge func(manifest.Package) error) (*ecosystem.Offer, error) {
	p, err := fetchPackument(ctx, client, source, name, limits, validVersion)
	if err != nil {
		return nil, err
	}
	offer := &ecosystem.Offer{Withheld: map[string]error{}, Latest: p.tags["latest"], Addresses: map[string]string{}}
	all := p.versions
	p.versions = nil
	for _, version := range all {
		pin := e.Pin(name, version.name)
		pin.Source = source
		listing, err := p.listing(pin, version.value)
		if err == nil {
			pin.Digest, pin.Published = listing.Digest, listing.Published
			err = judge(pin.Package)
		}
		if err != nil {
			offer.Withheld[version.name] = err
			p.withheld = append(p.withheld, version)
			p.reason = strings.Join(append([]string{"provgate: " + err.Error()}, problem.Hints(err)...), "; ")
			continue
		}
		p.versions = append(p.versions, version)
		for _, address := range append(listing.Aliases, listing.URL) {
			if address != tarballURL(source, name, version.name) {
				offer.Addresses[address] = version.name
			}
		}
	}
	offer.Document, err = p.document(name)
	return offer, err
}

// Recorded keeps each package's description, from which the gate can later write its index.
func (Ecosystem) Recorded(pins []*ecosystem.Pin, consulted []string) ([]byte, error) {
	recorded := plan{Described: map[string]jsontext.Value{}, Consulted: consulted}
	for _, pin := range pins {
		files, err := pin.Files()
		if err != nil {
			return nil, err
		}
		actual, err := readPackageJSON(files, "package.json")
		if err != nil {
			return nil, err
		}
		description, err := actual.description()
		if err != nil {
			return nil, err
		}
		description["hasInstallScript"] = len(pin.Scripts) > 0
		if recorded.Described[pin.PURL], err = json.Marshal(description, json.Deterministic(true), published); err != nil {
			return nil, err
		}
	}
	return json.Marshal(recorded, json.Deterministic(true), published)
}
