package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	intoto "github.com/in-toto/in-toto-golang/in_toto"

	"github.com/provgate/provgate/internal/metablock"
	"github.com/provgate/provgate/internal/unsigned"
)

// ErrExpired matches the refusal of a manifest that needs a new approval.
var ErrExpired = errors.New("the approval expired")

// ErrTooFewApprovers matches the refusal of a manifest that lacks the signatures which today's layout demands.
var ErrTooFewApprovers = errors.New("too few approvers signed it")

var errUnverified = fmt.Errorf("%w a manifest that was never verified", ErrRefused)

// Verified is a manifest whose approval has been checked. The zero value approves nothing.
type Verified struct {
	summary   Summary
	digest    Digest
	approvers []string
	body      func() (*body, error)
}

type body struct {
	predicate
	pinned map[Digest]bool
}

// Verify checks an encoded manifest and its links against the layout.
func Verify(encoded []byte, links [][]byte, layout *Layout, now time.Time) (*Verified, error) {
	if layout == nil || len(layout.signed.Steps) == 0 {
		return nil, fmt.Errorf("%w a layout that was never verified", ErrRefused)
	}
	encoded = bytes.Clone(encoded) // decoded later, so the caller must not be able to change it
	digest := Sum(encoded)
	approvers, err := layout.approversOf(digest, links)
	if err != nil {
		return nil, fmt.Errorf("%w manifest %s: %w", ErrRefused, digest.Short(), err)
	}
	verified, err := newVerified(encoded, digest, approvers)
	if err != nil {
		return nil, err
	}
	if summary := verified.summary; now.After(summary.Expires) {
		return nil, fmt.Errorf("%w %s: %w on %s", ErrRefused, summary.Name, ErrExpired, summary.Expires.Format(time.DateOnly))
	}
	return verified, nil
}

func init() {
	unsigned.Verified = func(encoded []byte, approvers []string) (any, error) {
		return newVerified(encoded, Sum(encoded), approvers)
	}
	unsigned.Remembered = func(summary any, digest string, approvers []string, read func() ([]byte, error)) any {
		decode := sync.OnceValues(func() (*body, error) {
			encoded, err := read()
			if err != nil {
				return nil, err
			}
			if Sum(encoded) != Digest(digest) {
				return nil, fmt.Errorf("%w manifest %s: its bytes are not those that were approved", ErrRefused, Digest(digest).Short())
			}
			return decodeBody(encoded, Digest(digest))
		})
		return &Verified{summary: summary.(Summary), digest: Digest(digest), approvers: approvers, body: decode}
	}
}

func newVerified(encoded []byte, digest Digest, approvers []string) (*Verified, error) {
	summary, err := readSummary(encoded)
	if err != nil {
		return nil, err
	}
	decode := sync.OnceValues(func() (*body, error) { return decodeBody(encoded, digest) })
	return &Verified{summary: summary, digest: digest, approvers: approvers, body: decode}, nil
}

func decodeBody(encoded []byte, digest Digest) (*body, error) {
	var s statement
	if err := json.Unmarshal(encoded, &s); err != nil {
		return nil, fmt.Errorf("reading manifest %s: %w", digest.Short(), err)
	}
	b := &body{s.Predicate, make(map[Digest]bool, len(s.Predicate.Packages))}
	for _, p := range b.Packages {
		b.pinned[p.Digest] = true
	}
	return b, nil
}

// approversOf runs in-toto's steps one by one: InTotoVerify reads links from
// disk and would execute inspections.
func (l *Layout) approversOf(digest Digest, links [][]byte) ([]string, error) {
	bySigner := map[string]intoto.Metadata{}
	for _, raw := range links {
		block, link, err := metablock.Read[intoto.Link](raw)
		if err != nil {
			return nil, err
		}
		if link.Name != approveStep || link.Products[productName]["sha256"] != digest.Hex() {
			return nil, errors.New("its link approves other bytes")
		}
		for _, signature := range block.Signatures {
			bySigner[signature.KeyID] = block
		}
	}
	signed, err := intoto.VerifyLinkSignatureThesholds(l.signed, map[string]map[string]intoto.Metadata{approveStep: bySigner}, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: it needs %d", ErrTooFewApprovers, l.signed.Steps[0].Threshold)
	}
	reduced, err := intoto.ReduceStepsMetadata(l.signed, signed)
	if err != nil {
		return nil, err
	}
	if err := intoto.VerifyArtifacts([]any{l.signed.Steps[0]}, reduced); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(signed[approveStep])), nil
}

// Summary returns the manifest's head.
func (v *Verified) Summary() Summary { return v.summary }

// Digest returns the digest of the approved bytes. It is empty for the zero value.
func (v *Verified) Digest() Digest { return v.digest }

// Approvers returns the in-toto key IDs of those who signed.
func (v *Verified) Approvers() []string { return slices.Clone(v.approvers) }

// Packages returns the approved packages.
func (v *Verified) Packages() ([]Package, error) {
	b, err := v.decoded()
	if err != nil {
		return nil, err
	}
	return slices.Clone(b.Packages), nil
}

// Plan returns [Manifest.Plan].
func (v *Verified) Plan() ([]byte, error) {
	b, err := v.decoded()
	if err != nil {
		return nil, err
	}
	return bytes.Clone(b.Plan), nil
}

// Pins reports whether the manifest approves an artifact with digest d.
func (v *Verified) Pins(d Digest) bool {
	b, err := v.decoded()
	return err == nil && b.pinned[d]
}

func (v *Verified) decoded() (*body, error) {
	if v == nil || v.body == nil {
		return nil, errUnverified
	}
	return v.body()
}
