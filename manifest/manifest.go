package manifest

import (
	"strings"
	"time"
)

// A Manifest is what an approver is asked to sign.
type Manifest struct {
	// Key is what a run looks the manifest up by: the ecosystem, a hyphen and
	// the hex SHA-256 of the normalised pins; or "name-" and that of a name.
	Key       string
	Name      string
	Ecosystem string
	Created   time.Time
	Expires   time.Time
	Packages  []Package
	// Plan is the ecosystem's JSON description of the packages and
	// where they are installed.
	Plan []byte
}

// A Package is one artifact and the facts known about it at approval.
type Package struct {
	PURL    string `json:"purl"`
	Name    string `json:"name"`
	Version string `json:"version"`
	// File tells apart the artifacts of a release that has several.
	File string `json:"file,omitzero"`
	// Metadata marks a file that only describes a release of which no code is used, such as a go.mod.
	Metadata bool `json:"metadata,omitzero"`
	// Source is the base URL of the one registry that owns Name. It is empty
	// for an artifact that is pinned by address: a commit, a URL or a file.
	Source string `json:"source,omitzero"`
	// URL is where the bytes are fetched from.
	URL string `json:"url"`
	// Aliases are other addresses that a lockfile gave. The gate answers at
	// them with the pinned bytes; they are never contacted.
	Aliases []string `json:"aliases,omitempty"`
	Digest  Digest   `json:"digest"`
	// SHA1 is the hex digest that an old lockfile pinned. It was checked once,
	// at approval, and is never relied on.
	SHA1 string `json:"sha1,omitzero"`
	// Checksum is a lockfile's hash of the artifact's contents rather than its bytes, such as Go's h1.
	Checksum string `json:"checksum,omitzero"`
	// Listing is what the ecosystem keeps of the source's index entry, to write an index from.
	Listing string `json:"listing,omitzero"`
	// Published is when the source released it or, if FirstSeen, when the
	// approver first saw it.
	Published time.Time `json:"published,omitzero"`
	FirstSeen bool      `json:"firstSeen,omitzero"`
	// LastModified says that the source gave no time, and that Published is the Last-Modified of the bytes that were hashed.
	LastModified bool `json:"lastModified,omitzero"`
	// Scripts names the steps that the package runs when it is installed.
	Scripts []string `json:"scripts,omitempty"`
	// Bundles lists the purls of packages that come inside this one.
	Bundles  []string   `json:"bundles,omitempty"`
	Evidence []Evidence `json:"evidence,omitempty"`
}

// The kinds of evidence. Every package is Pinned, so that one is not recorded.
const (
	Pinned   = "pinned"   // its digest is in the manifest
	Registry = "registry" // the registry signed that digest
	Signed   = "signed"   // a signer that the policy names vouches for it
	Rebuilt  = "rebuilt"  // an artifact key's holder built the same from its source
	Attested = "attested" // Sigstore provenance ties it to a source repository
)

// Evidence is one verified claim about a package.
type Evidence struct {
	Kind string `json:"kind"`
	// Signer is a key ID, or the identity in a Sigstore certificate.
	Signer     string `json:"signer,omitzero"`
	Issuer     string `json:"issuer,omitzero"`
	Repository string `json:"repository,omitzero"`
	Commit     string `json:"commit,omitzero"`
	Workflow   string `json:"workflow,omitzero"`
	Builder    string `json:"builder,omitzero"`
	// PredicateType is empty for a plain signature.
	PredicateType string `json:"predicateType,omitzero"`
}

// String returns name@version.
func (p Package) String() string {
	if p.Version == "" {
		return p.Name
	}
	return p.Name + "@" + p.Version
}

// Release returns the purl that all the artifacts of p's release share.
func (p Package) Release() string {
	// A file that a lockfile gives by its checksum has no name until its source has been asked.
	if p.File == "" && (p.Version == "" || !strings.Contains(p.PURL, "?checksum=")) {
		return p.PURL
	}
	release, _, _ := strings.Cut(p.PURL, "?")
	return release
}

// Find returns p's evidence of the given kind.
func (p Package) Find(kind string) (Evidence, bool) {
	for _, e := range p.Evidence {
		if e.Kind == kind {
			return e, true
		}
	}
	return Evidence{Kind: Pinned}, kind == Pinned
}

// A Summary is the head of a manifest. It is all that a warm run decodes, so
// starting does not slow down as a project grows.
type Summary struct {
	Key       string    `json:"key"`
	Name      string    `json:"name"`
	Ecosystem string    `json:"ecosystem"`
	Created   time.Time `json:"created"`
	Expires   time.Time `json:"expires"`
	// Count is the number of releases, each of which may have several artifacts.
	Count int `json:"count"`
	// Origins lists scheme://host[:port] of every address in the manifest.
	Origins []string `json:"origins,omitempty"`
	// Scripted lists the purls of the packages that have install scripts.
	Scripted []string `json:"scripted,omitempty"`
}
