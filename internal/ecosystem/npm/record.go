package npm

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/upstream"
)

// Offer passes each acceptable version's description on untouched, so that npm writes the lockfile it would write outside.
func (r registry) Offer(ctx context.Context, source string, ask ecosystem.Ask, judge ecosystem.Judge) (*ecosystem.Offer, error) {
	name := ask.Name
	p, err := r.fetchPackument(ctx, source, name, validVersion)
	if err != nil {
		return nil, err
	}
	offer := &ecosystem.Offer{Withheld: map[string]error{}, Latest: p.tags["latest"], Addresses: map[string]ecosystem.Ask{}}
	all := p.versions
	p.versions = nil
	listed := listings{}
	for _, version := range all {
		pin := registryPin(name, version.name)
		pin.Source = source
		listing, err := p.listing(pin, version.value)
		if err == nil {
			pin.Digest = listing.Digest
			pin.Published = listing.Published
			err = judge(pin.Package)
		}
		// Such a version is not even described.
		if errors.Is(err, upstream.ErrNotFound) {
			offer.Withheld[version.name] = err
			continue
		}
		if err != nil {
			pin.Listing = string(version.value)
			offer.Omit(pin.Package, err)
			p.withheld = append(p.withheld, version)
			p.reason = ecosystem.Telling(err)
			continue
		}
		p.versions = append(p.versions, version)
		listed[version.name] = listing
		for _, address := range append(listing.Aliases, listing.URL) {
			if address != tarballURL(source, name, version.name) {
				offer.Addresses[address] = ecosystem.Ask{Kind: ecosystem.Artifact, Name: name, Version: version.name}
			}
		}
	}
	r.offered.Store(source+" "+name, listed)
	index, err := p.document(name)
	offer.ContentType = index.ContentType
	offer.Body = index.Body
	return offer, err
}

// Recorded keeps each package's description, from which the gate can later write its index.
func (registry) Recorded(pins []*ecosystem.Pin, transcript ecosystem.Transcript) ([]byte, error) {
	recorded := plan{Described: map[string]jsontext.Value{}, Consulted: transcript.Consulted}
	for _, pin := range pins {
		var err error
		if recorded.Described[pin.PURL], err = describe(pin); err != nil {
			return nil, err
		}
	}
	return ecosystem.EncodePlan(recorded)
}

// describe returns what a packument says of a package, taken from its own package.json.
func describe(pin *ecosystem.Pin) (jsontext.Value, error) {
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
	return ecosystem.EncodePlan(description)
}
