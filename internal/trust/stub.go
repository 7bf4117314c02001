package trust

import (
	"fmt"
	"slices"
	"time"

	"github.com/provgate/provgate/internal/metablock"
	"github.com/provgate/provgate/manifest"
)

// A Stub is a verified manifest without its packages and its plan. It tells whether the manifest still stands, and opens nothing.
type Stub struct {
	summary   manifest.Summary
	digest    manifest.Digest
	approvers []string
}

// Summary returns the manifest's head.
func (s *Stub) Summary() manifest.Summary { return s.summary }

// Digest returns the digest of the approved bytes.
func (s *Stub) Digest() manifest.Digest { return s.digest }

// Signed returns what is published under key, and its stub, whether or not it has expired or been revoked.
// Whoever uses it must ask [Stub.Stands] first, and put each package through [Repository.Check].
func Signed(r *Repository, key string) (*manifest.Verified, *Stub, error) {
	verified, err := verifyApproval(r, key, time.Time{})
	if err != nil {
		return nil, nil, err
	}
	return verified, &Stub{verified.Summary(), verified.Digest(), verified.Approvers()}, nil
}

// Stands is [Standing] for a manifest that an earlier state has verified, and whose file is the same. It reads no file.
func (s *Stub) Stands(r *Repository) error {
	approvers, threshold := r.approvers()
	signed := 0
	for _, approver := range approvers {
		if key, err := metablock.Key(approver); err == nil && slices.Contains(s.approvers, key.KeyID) {
			signed++
		}
	}
	if signed < threshold {
		return fmt.Errorf("%w %s: %w", manifest.ErrRefused, s.summary.Name, manifest.ErrTooFewApprovers)
	}
	// This comes first, since what has only expired may be approved again unasked.
	revocations, err := r.rules.revocations()
	if err != nil {
		return err
	}
	if err := revocations.Manifest(s); err != nil {
		return err
	}
	if r.now.After(s.summary.Expires) {
		return fmt.Errorf("%w %s: %w on %s", manifest.ErrRefused, s.summary.Name, manifest.ErrExpired, s.summary.Expires.Format(time.DateOnly))
	}
	r.expires.advance(s.summary.Expires)
	return nil
}

// Rules differs between two states if their policies or their revocations do.
func Rules(r *Repository) string {
	return string(manifest.Sum(r.rules.policyText) + " " + r.rules.revocationsDigest)
}
