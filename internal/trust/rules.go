package trust

import (
	"bytes"
	"crypto"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// rulesVersion changes with the code that judges packages, which voids remembered verdicts.
const rulesVersion = 1

// rules are the signed policy and revocations, parsed when first needed.
type rules struct {
	policyText []byte
	policy     func() (*policy.Policy, error)
	*revocationList
}

type revocationList struct {
	revocationsDigest manifest.Digest
	revocations       func() (*policy.Revocations, error)
	// failed says that its file could not be read, which a later state may find mended.
	failed atomic.Bool
}

func newRules(policyText []byte, revoked *revocationList) *rules {
	parse := sync.OnceValues(func() (*policy.Policy, error) { return policy.Parse(policyTarget, policyText) })
	return &rules{policyText, parse, revoked}
}

// revocationsWith returns the list that has that digest. read is called only if the list is needed, and not parsed yet.
func revocationsWith(f *folder, digest manifest.Digest, read reader) *revocationList {
	if last := f.revoked.Load(); last != nil && last.revocationsDigest == digest && !last.failed.Load() {
		return last
	}
	list := &revocationList{revocationsDigest: digest}
	list.revocations = sync.OnceValues(func() (*policy.Revocations, error) {
		raw, err := read()
		if err != nil {
			list.failed.Store(true)
			return nil, err
		}
		return policy.ParseRevocations(raw)
	})
	f.revoked.Store(list)
	return list
}

// Policy returns the text of the signed sandbox.hcl.
func (r *Repository) Policy() []byte { return bytes.Clone(r.rules.policyText) }

// EditPolicy signs and publishes what edit makes of the current policy. No
// other publisher runs in between.
func (r *Repository) EditPolicy(edit func(current []byte) ([]byte, error)) (*Repository, error) {
	return r.publish(func(d *draft) error {
		if _, err := d.signers(metadata.TARGETS); err != nil {
			return err
		}
		text, err := edit(bytes.Clone(d.rules.policyText))
		if err != nil {
			return err
		}
		if _, err := policy.Parse(policyTarget, text); err != nil {
			return err
		}
		d.rules = newRules(text, d.rules.revocationList) // it says how long this very timestamp lives
		return d.setTarget(metadata.TARGETS, policyTarget, text)
	})
}

// Check returns the reason why the policy or a revocation refuses p, if one does.
func (r *Repository) Check(p manifest.Package) error {
	if err := r.Revoked(p); err != nil {
		return err
	}
	signed, err := r.rules.policy()
	if err != nil {
		return err
	}
	if p.Evidence, err = StandingEvidence(r, p.Evidence); err != nil {
		return err
	}
	return signed.Judge(p, r.now)
}

// StandingEvidence returns what holds today: a rebuild counts for as long as its key is an artifact key.
func StandingEvidence(r *Repository, evidence []manifest.Evidence) ([]manifest.Evidence, error) {
	if !isRebuilt(manifest.Package{Evidence: evidence}) {
		return evidence, nil
	}
	s, err := r.state()
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(evidence), func(e manifest.Evidence) bool {
		isItsKey := func(key crypto.PublicKey) bool { return keyring.ID(key) == e.Signer }
		return e.Kind == manifest.Rebuilt && !slices.ContainsFunc(s.holders.of(artifactKey).Keys, isItsKey)
	}), nil
}

func isRebuilt(p manifest.Package) bool {
	_, found := p.Find(manifest.Rebuilt)
	return found
}

// accept checks every package of a manifest. The verdict depends only on the
// three signed documents and on ages, which only grow, so a pass is remembered
// under their digests and a warm run decodes no packages.
func accept(r *Repository, verified *manifest.Verified) error {
	inputs := fmt.Sprint(rulesVersion, verified.Digest(), " ", manifest.Sum(r.rules.policyText), " ", r.rules.revocationsDigest)
	verdict := filepath.Join(r.dir, acceptedDir, manifest.Sum([]byte(inputs)).Hex())
	if filetree.Exists(verdict) {
		return nil
	}
	revocations, err := r.rules.revocations()
	if err != nil {
		return err
	}
	if err := revocations.Manifest(verified); err != nil {
		return err
	}
	packages, err := verified.Packages()
	if err != nil {
		return err
	}
	var refusals problem.List
	for _, p := range packages {
		if err := r.Check(p); err != nil {
			refusals = append(refusals, err)
		}
	}
	if len(refusals) == 0 && !slices.ContainsFunc(packages, isRebuilt) { // that also depends on the keys
		durable.Remember(verdict, nil)
	}
	return refusals.Err()
}
