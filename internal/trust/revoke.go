package trust

import (
	"maps"
	"slices"
	"time"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/manifest"
)

// Revoked returns the reason why a revocation refuses p, if one does.
func (r *Repository) Revoked(p manifest.Package) error {
	revocations, err := r.rules.revocations()
	if err != nil {
		return err
	}
	return revocations.Package(p)
}

// Revocations returns all that is revoked, with the reason for each. A key is a purl
// or a pattern of purls, the digest of an artifact or a manifest, or "manifest:" and a key.
func (r *Repository) Revocations() (map[string]string, error) {
	revocations, err := r.rules.revocations()
	if err != nil {
		return nil, err
	}
	reasons := map[string]string{}
	for _, entry := range revocations.Entries {
		reasons[entry.What] = entry.Reason
	}
	return reasons, nil
}

// Revoke adds revocations, given as Revocations returns them, and lifts others. It takes
// one approver's key. In a team, the error may be a [*Pending]. What is both lifted and added is replaced.
func (r *Repository) Revoke(add map[string]string, lift []string) (*Repository, error) {
	publishes := canPublish(r)
	return r.publish(func(d *draft) error {
		current, err := d.rules.revocations()
		if err != nil {
			return err
		}
		next := &policy.Revocations{}
		present := map[string]bool{}
		for _, entry := range current.Entries {
			if !slices.Contains(lift, entry.What) {
				present[entry.What] = true
				next.Entries = append(next.Entries, entry)
			}
		}
		now := time.Now().UTC().Truncate(time.Second)
		for _, what := range slices.Sorted(maps.Keys(add)) {
			if !present[what] {
				next.Entries = append(next.Entries, policy.Revocation{What: what, Reason: add[what], Time: now})
			}
		}
		encoded, err := next.Encode()
		if err != nil {
			return err
		}
		if err := d.setTarget(revocationsSection, revocationsTarget, encoded); err != nil || publishes {
			return err
		}
		return d.proposeRevocations(encoded)
	})
}
