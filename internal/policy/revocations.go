package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

const (
	revocationsVersion = 1
	// ManifestPrefix starts a revocation that names a manifest by its key.
	ManifestPrefix = "manifest:"
)

// ErrRevoked matches the refusal of anything that is revoked.
var ErrRevoked = errors.New("was revoked")

// A Revocation withdraws a purl or pattern, an artifact's digest, or a manifest.
type Revocation struct {
	What   string    `json:"what"`
	Reason string    `json:"reason,omitempty"`
	Time   time.Time `json:"time"`
}

// Revocations is the signed list of all revocations.
type Revocations struct {
	Version int          `json:"version"`
	Entries []Revocation `json:"entries"`

	// Feeds list many thousands of packages, so entries are found by exact text or by name.
	exact  map[string]Revocation
	byName map[string][]revokedPattern
}

type revokedPattern struct {
	Pattern
	entry *Revocation
}

// anyName indexes the patterns whose name holds a *.
const anyName = "*"

// ParseRevocations reads what Encode wrote.
func ParseRevocations(raw []byte) (*Revocations, error) {
	r := &Revocations{exact: map[string]Revocation{}}
	if err := json.Unmarshal(raw, r); err != nil && r.Version <= revocationsVersion {
		return nil, fmt.Errorf("reading revocations: %w", err)
	}
	if r.Version != revocationsVersion {
		return nil, fmt.Errorf("the revocations have format %d, which this provgate does not know: upgrade it", r.Version)
	}
	r.byName = make(map[string][]revokedPattern, len(r.Entries))
	for i, entry := range r.Entries {
		pattern, err := parsePURL(entry.What)
		if err != nil {
			r.exact[entry.What] = entry
			continue
		}
		name := Canonical(pattern.Ecosystem, pattern.Name)
		if strings.Contains(name, "*") {
			name = anyName
		}
		r.byName[name] = append(r.byName[name], revokedPattern{pattern, &r.Entries[i]})
	}
	return r, nil
}

// Encode returns the list as it is signed.
func (r *Revocations) Encode() ([]byte, error) {
	return json.Marshal(Revocations{Version: revocationsVersion, Entries: append([]Revocation{}, r.Entries...)})
}

// Package refuses a revoked package.
func (r *Revocations) Package(pkg manifest.Package) error {
	if entry, ok := r.exact[string(pkg.Digest)]; ok {
		return entry.refuse(pkg.String())
	}
	if pkg.Metadata {
		return nil // a build's graph mentions many releases whose code it never uses
	}
	for _, purl := range append([]string{pkg.PURL}, pkg.Bundles...) {
		id := Identify(purl)
		for _, revoked := range slices.Concat(r.byName[Canonical(id.Ecosystem, id.Name)], r.byName[anyName]) {
			if !revoked.Covers(id) {
				continue
			}
			if purl != pkg.PURL {
				return revoked.entry.refuse(fmt.Sprintf("%s, which bundles %s@%s", pkg, id.Name, id.Version))
			}
			return revoked.entry.refuse(pkg.String())
		}
	}
	return nil
}

// A Head is as much of a verified manifest as a revocation can name.
type Head interface {
	Summary() manifest.Summary
	Digest() manifest.Digest
}

// Manifest refuses a manifest that was revoked by its key or by its digest.
func (r *Revocations) Manifest(m Head) error {
	for _, what := range []string{ManifestPrefix + m.Summary().Key, string(m.Digest())} {
		if entry, ok := r.exact[what]; ok {
			return entry.refuse("the manifest of " + m.Summary().Name)
		}
	}
	return nil
}

func (e Revocation) refuse(subject string) error {
	reason := ""
	if e.Reason != "" {
		reason = " (" + e.Reason + ")"
	}
	return problem.Refuse("%s: %s %w on %s%s", subject, e.What, ErrRevoked, e.Time.UTC().Format(time.DateOnly), reason).
		Hint("use another version; if the revocation is a mistake: %s", problem.Command("revoke", "--undo", e.What))
}
