package report

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"slices"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

const projectRef = "project"

// WriteSBOM writes one document for the inventories. The same approvals give the same bytes.
func WriteSBOM(w io.Writer, inventories []Inventory, release string) error {
	components := map[string]cdx.Component{}
	needs := map[string][]string{}
	var approved time.Time
	var unpinned []string // bundled packages and workspaces
	for _, inventory := range inventories {
		if inventory.Created.After(approved) {
			approved = inventory.Created
		}
		for _, p := range inventory.Packages {
			components[p.Release()] = withArtifact(components[p.Release()], p)
			unpinned = append(unpinned, p.Bundles...)
		}
		unpinned = append(unpinned, inventory.Dependencies[""]...)
		for from, to := range inventory.Dependencies {
			from = cmp.Or(from, projectRef)
			needs[from] = append(needs[from], to...)
		}
	}

	for _, purl := range unpinned {
		if _, listed := components[purl]; !listed {
			id := policy.Identify(purl)
			components[purl] = cdx.Component{BOMRef: purl, Type: cdx.ComponentTypeLibrary, Name: id.Name, Version: id.Version, PackageURL: purl}
		}
	}

	bom := cdx.NewBOM()
	bom.Metadata = &cdx.Metadata{
		Timestamp: approved.Format(time.RFC3339),
		Tools:     &cdx.ToolsChoice{Components: &[]cdx.Component{{Type: cdx.ComponentTypeApplication, Name: "provgate", Version: release}}},
		Component: &cdx.Component{BOMRef: projectRef, Type: cdx.ComponentTypeApplication, Name: inventories[0].Name},
	}
	bom.Components = &[]cdx.Component{}
	bom.Dependencies = &[]cdx.Dependency{}
	for _, ref := range append([]string{projectRef}, slices.Sorted(maps.Keys(components))...) {
		if ref != projectRef {
			*bom.Components = append(*bom.Components, components[ref])
		}
		on := append([]string{}, slices.Compact(slices.Sorted(slices.Values(needs[ref])))...)
		*bom.Dependencies = append(*bom.Dependencies, cdx.Dependency{Ref: ref, Dependencies: &on})
	}
	var encoded bytes.Buffer
	err := cdx.NewBOMEncoder(&encoded, cdx.BOMFileFormatJSON).SetPretty(true).SetEscapeHTML(false).EncodeVersion(bom, cdx.SpecVersion1_6)
	if err == nil {
		_, err = w.Write(text.JSON(encoded.Bytes()))
	}
	return err
}

// withArtifact adds one of a release's artifacts to its component. Only a release's sole artifact gives it a hash.
func withArtifact(c cdx.Component, p manifest.Package) cdx.Component {
	algorithm := map[string]cdx.HashAlgorithm{"sha256": cdx.HashAlgoSHA256, "sha512": cdx.HashAlgoSHA512}[p.Digest.Algorithm()]
	hashes := &[]cdx.Hash{{Algorithm: algorithm, Value: p.Digest.Hex()}}
	distribution := cdx.ExternalReference{Type: cdx.ERTypeDistribution, URL: p.URL, Hashes: hashes}
	if c.BOMRef != "" {
		if !slices.ContainsFunc(*c.ExternalReferences, func(r cdx.ExternalReference) bool { return r.URL == p.URL }) {
			c.Hashes = nil
			*c.ExternalReferences = append(*c.ExternalReferences, distribution)
		}
		return c
	}
	references := []cdx.ExternalReference{distribution}
	if provenance, attested := p.Find(manifest.Attested); attested {
		references = append(references,
			cdx.ExternalReference{Type: cdx.ERTypeVCS, URL: provenance.Repository, Comment: "attested, at commit " + provenance.Commit})
	}
	var properties []cdx.Property
	for _, kind := range policy.EvidenceKinds(p) {
		properties = append(properties, cdx.Property{Name: "provgate:evidence", Value: kind})
	}
	for _, script := range p.Scripts {
		properties = append(properties, cdx.Property{Name: "provgate:install-script", Value: script})
	}
	return cdx.Component{
		BOMRef: p.Release(), Type: cdx.ComponentTypeLibrary, Name: p.Name, Version: p.Version, PackageURL: p.Release(),
		Hashes: hashes, ExternalReferences: &references, Properties: &properties,
	}
}
