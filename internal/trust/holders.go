package trust

import (
	"crypto"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
)

// Holders maps each role ("root", "policy", "approver", "online" and "artifact") to those who hold it.
type Holders map[string]Holder

// A Holder is a role's Ed25519 keys. Only the root's and the approvers' Threshold can be above 1.
type Holder struct {
	Keys      []crypto.PublicKey
	Threshold int
}

var roles = []role{rootKey, policyKey, approverKey, onlineKey, artifactKey}

func (h Holders) of(which role) Holder { return h[string(which)] }

func (h Holder) has(public crypto.PublicKey) bool {
	return slices.ContainsFunc(h.Keys, func(key crypto.PublicKey) bool { return keyring.ID(key) == keyring.ID(public) })
}

func (h Holder) same(other Holder) bool {
	return h.Threshold == other.Threshold && len(h.Keys) == len(other.Keys) &&
		!slices.ContainsFunc(h.Keys, func(key crypto.PublicKey) bool { return !other.has(key) })
}

func (h Holders) check() error {
	owners := map[string]role{}
	for _, which := range roles {
		holder := h.of(which)
		mayNeedSeveral := which == rootKey || which == approverKey
		if holder.Threshold < 1 || holder.Threshold > len(holder.Keys) || (holder.Threshold > 1 && !mayNeedSeveral) {
			return problem.Fail("the %s role cannot have %d keys and a threshold of %d", which, len(holder.Keys), holder.Threshold)
		}
		for _, key := range holder.Keys {
			if _, ok := key.(ed25519.PublicKey); !ok {
				return errors.New("every key must be Ed25519")
			}
			if other, taken := owners[keyring.ID(key)]; other == which {
				return problem.Refuse("to list one %s key twice", which)
			} else if taken {
				return problem.Refuse("to list one key as the %s key and as the %s key", other, which)
			}
			owners[keyring.ID(key)] = which
		}
	}
	return nil
}

// listing returns keys as TUF lists them, by ID.
func listing(keys ...crypto.PublicKey) (listed map[string]*metadata.Key, ids []string) {
	listed = map[string]*metadata.Key{}
	for _, public := range keys {
		key, _ := metadata.KeyFromPublicKey(public) // check has seen that it is Ed25519
		id, _ := key.ID()
		listed[id] = key
	}
	return listed, slices.Sorted(maps.Keys(listed))
}

// appoint gives the roles to next, and marks for signing all that the change touches.
func (d *draft) appoint(next Holders, now time.Time) error {
	if err := next.check(); err != nil {
		return err
	}
	changed := func(among ...role) bool {
		return slices.ContainsFunc(among, func(which role) bool { return !next.of(which).same(d.holders.of(which)) })
	}
	d.next = next
	if changed(rootKey, policyKey, onlineKey) {
		d.root = metadata.Root(expiry(now, rootLife))
		d.root.Signed.Version = d.trusted.Root.Signed.Version + 1
		for _, name := range metadata.TOP_LEVEL_ROLE_NAMES {
			listed, ids := listing(next.of(roleOf(name)).Keys...)
			maps.Copy(d.root.Signed.Keys, listed)
			d.root.Signed.Roles[name] = &metadata.Role{KeyIDs: ids, Threshold: next.of(roleOf(name)).Threshold}
		}
	}
	var touched []string
	if changed(policyKey, approverKey) {
		touched = append(touched, revocationsSection)
	}
	if changed(onlineKey) {
		bins, err := d.delegateBins(next)
		if err != nil {
			return err
		}
		touched = append(touched, bins...)
	}
	for _, name := range touched {
		if _, err := d.edit(name); err != nil {
			return err
		}
	}
	if !changed(policyKey, approverKey, onlineKey, artifactKey) {
		return nil
	}
	return d.delegate(next)
}

func (d *draft) delegateBins(next Holders) (names []string, err error) {
	parent, err := d.edit(manifestsSection)
	if err != nil {
		return nil, err
	}
	bins := *parent.Signed.Delegations.SuccinctRoles
	parent.Signed.Delegations = &metadata.Delegations{SuccinctRoles: &bins}
	parent.Signed.Delegations.Keys, bins.KeyIDs = listing(next.of(onlineKey).Keys...)
	return bins.GetRoles(), nil
}

func (d *draft) delegate(next Holders) error {
	top, err := d.edit(metadata.TARGETS)
	if err != nil {
		return err
	}
	// The policy key may sign revocations too, or an admin could not replace the last approver. It could appoint itself anyway.
	revokers, revokerIDs := listing(slices.Concat(next.of(approverKey).Keys, next.of(policyKey).Keys)...)
	online, onlineIDs := listing(next.of(onlineKey).Keys...)
	maps.Copy(revokers, online)
	top.Signed.Delegations = &metadata.Delegations{Keys: revokers, Roles: []metadata.DelegatedRole{
		{Name: revocationsSection, KeyIDs: revokerIDs, Threshold: 1, Terminating: true, Paths: []string{revocationsTarget}},
		{Name: manifestsSection, KeyIDs: onlineIDs, Threshold: 1, Terminating: true, Paths: []string{manifestsSection + "/*"}},
	}}
	artifact := artifactKeys{Version: artifactKeysVersion}
	for _, key := range next.of(artifactKey).Keys {
		artifact.Ed25519 = append(artifact.Ed25519, hex.EncodeToString(key.(ed25519.PublicKey)))
	}
	encoded, _ := json.Marshal(artifact) // plain values
	return d.setTarget(metadata.TARGETS, artifactKeysTarget, encoded)
}

// Rotate publishes what change makes of the roles' holders. It takes the online key, the policy
// key unless only the root changes, and enough root keys unless only approvers or artifact keys do.
// A manifest counts for as long as enough of those who signed it are approvers.
func (r *Repository) Rotate(change func(Holders) error) (*Repository, error) {
	return r.publish(func(d *draft) error {
		next := Holders{}
		for which, holder := range d.holders {
			next[which] = Holder{slices.Clone(holder.Keys), holder.Threshold}
		}
		if err := change(next); err != nil {
			return err
		}
		return d.appoint(next, time.Now())
	})
}
