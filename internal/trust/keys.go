package trust

import (
	"cmp"
	"crypto"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
)

// A role is what a key may sign. No key has two.
type role string

const (
	rootKey     role = "root"
	policyKey   role = "policy"
	approverKey role = "approver"
	onlineKey   role = "online"
	artifactKey role = "artifact"
)

const artifactKeysVersion = 1

// artifactKeys is the target that lists the keys which sign builds.
type artifactKeys struct {
	Version int      `json:"version"`
	Ed25519 []string `json:"ed25519"`
}

func publicKeys(keys map[string]*metadata.Key, ids []string) ([]crypto.PublicKey, error) {
	var publics []crypto.PublicKey
	for _, id := range ids {
		if keys[id] == nil {
			return nil, fmt.Errorf("key %.8s is named but not listed", id)
		}
		public, err := keys[id].ToPublicKey()
		if err != nil {
			return nil, err
		}
		publics = append(publics, public)
	}
	return publics, nil
}

// readHolders finds every key that the repository names, and refuses one that has two roles.
func (s *state) readHolders() error {
	s.holders = Holders{}
	root := s.trusted.Root.Signed
	delegations := s.trusted.Targets[metadata.TARGETS].Signed.Delegations
	owners := map[string]role{}
	assign := func(which role, publics ...crypto.PublicKey) error {
		for _, public := range publics {
			if other, taken := owners[keyring.ID(public)]; taken && other != which {
				return problem.Refuse("the trust repository: one key is both its %s key and its %s key", other, which)
			}
			owners[keyring.ID(public)] = which
		}
		return nil
	}
	for _, name := range metadata.TOP_LEVEL_ROLE_NAMES {
		publics, err := publicKeys(root.Keys, root.Roles[name].KeyIDs)
		if err := cmp.Or(err, assign(roleOf(name), publics...)); err != nil {
			return err
		}
		s.holders[string(roleOf(name))] = Holder{publics, root.Roles[name].Threshold}
	}
	for _, section := range delegations.Roles {
		publics, err := publicKeys(delegations.Keys, section.KeyIDs)
		if section.Name == revocationsSection {
			publics = slices.DeleteFunc(publics, s.holders.of(policyKey).has)
		}
		if err := cmp.Or(err, assign(roleOf(section.Name), publics...)); err != nil {
			return err
		}
	}
	approvers, threshold := s.layout.Approvers()
	artifact, err := s.artifactKeys()
	s.holders[string(approverKey)] = Holder{approvers, threshold}
	s.holders[string(artifactKey)] = Holder{artifact, 1}
	return cmp.Or(err, assign(approverKey, approvers...), assign(artifactKey, artifact...), s.holders.checkPolicy(s.rules))
}

// checkPolicy refuses a policy that lets a key with another role sign artifacts.
func (h Holders) checkPolicy(r *rules) error {
	signed, err := r.policy()
	if err != nil {
		return nil //nolint:nilerr // whoever uses the policy reports that
	}
	return h.checkArtifactKeys(signed.ArtifactKeys()...)
}

func (h Holders) checkArtifactKeys(keys ...crypto.PublicKey) error {
	for _, which := range roles {
		if which != artifactKey && slices.ContainsFunc(keys, h.of(which).has) {
			return problem.Refuse("to trust the %s key for artifacts: no key has two duties", which).
				Hint("sign images and plugins with a key of their own, such as the artifact key")
		}
	}
	return nil
}

// CheckArtifactKey refuses a key that holds any role but the artifact key's.
func (r *Repository) CheckArtifactKey(key crypto.PublicKey) error {
	s, err := r.state()
	if err != nil {
		return err
	}
	return s.holders.checkArtifactKeys(key)
}

// ArtifactSigner returns an artifact key that is at hand.
func (r *Repository) ArtifactSigner() (crypto.Signer, error) {
	s, err := r.state()
	if err != nil {
		return nil, err
	}
	signers, err := r.atHand(artifactKey, s.holders.of(artifactKey))
	if err != nil {
		return nil, err
	}
	return signers[0], nil
}

// artifactKeys reads the signed list of the keys that may sign builds.
func (s *state) artifactKeys() (publics []crypto.PublicKey, err error) {
	raw, err := s.target(metadata.TARGETS, artifactKeysTarget)
	if err != nil {
		return nil, err
	}
	if err := durable.CheckVersion(artifactKeysTarget, raw, artifactKeysVersion); err != nil {
		return nil, err
	}
	var listed artifactKeys
	if err := json.Unmarshal(raw, &listed); err != nil {
		return nil, fmt.Errorf("%s: %w", artifactKeysTarget, err)
	}
	for _, text := range listed.Ed25519 {
		public, err := hex.DecodeString(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", artifactKeysTarget, err)
		}
		publics = append(publics, ed25519.PublicKey(public))
	}
	return publics, nil
}

// roleOf returns the role whose keys sign a section.
func roleOf(section string) role {
	switch section {
	case metadata.ROOT:
		return rootKey
	case metadata.TARGETS:
		return policyKey
	case revocationsSection:
		return approverKey
	}
	return onlineKey
}
