package ecosystem

import "github.com/provgate/provgate/internal/osv"

// ReadAudit reads the body with which a client asks a mirror for advisories.
type ReadAudit func(body []byte) (*Audit, error)

// An Audit is such a question.
type Audit struct {
	// Releases has each only once.
	Releases []*Audited
	// Reply writes the answer in JSON, once each release has been given its advisories.
	Reply func() ([]byte, error)
}

// Audited is a release that a client has installed.
type Audited struct {
	Name, Version string
	Advisories    []osv.Advisory
}
