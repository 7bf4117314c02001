package tufrepo

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
)

// A duty is what a key may sign. No key has two.
type duty string

const (
	rootKey     duty = "root"
	policyKey   duty = "policy"
	approverKey duty = "approver"
	onlineKey   duty = "online"
	artifactKey duty = "artifact"
)

// artifactKeys is the target that lists the keys which sign builds.
type artifactKeys struct {
	Version int      `json:"version"`
	Ed25519 []string `json:"ed25519"`
}

func keyPath(dir string, d duty) string { return filepath.Join(dir, "keys", string(d)+".key") }

func generateKey(dir string, d duty) (ed25519.PrivateKey, error) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, durable.WriteFile(keyPath(dir, d), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600)
}

// signingKey loads the key for d, and checks that the repository gives it that duty.
func (r *state) signingKey(d duty) (ed25519.PrivateKey, error) {
	path := keyPath(r.dir, d)
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the %s key is not at hand: %w", d, err)
	}
	block, _ := pem.Decode(raw)
	if block == nil {
		return nil, fmt.Errorf("%s is not a PEM file", path)
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	key, ok := parsed.(ed25519.PrivateKey)
	if err != nil || !ok {
		return nil, fmt.Errorf("%s is not an Ed25519 key", path)
	}
	if r.duties[fingerprint(key.Public())] != d {
		return nil, problem.Refuse("to sign with %s: it is not this repository's %s key", path, d)
	}
	return key, nil
}

func fingerprint(public crypto.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(public) // every caller has a parsed key
	return string(der)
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

// assignDuties maps every key that the repository names to its one duty.
func (r *state) assignDuties() error {
	r.duties = map[string]duty{}
	assign := func(d duty, publics ...crypto.PublicKey) error {
		for _, public := range publics {
			id := fingerprint(public)
			if other, taken := r.duties[id]; taken && other != d {
				return problem.Refuse("the trust repository: one key is both its %s key and its %s key", other, d)
			}
			r.duties[id] = d
		}
		return nil
	}
	type holder struct {
		duty duty
		keys map[string]*metadata.Key
		ids  []string
	}
	root := r.trusted.Root.Signed
	var holders []holder
	for _, name := range metadata.TOP_LEVEL_ROLE_NAMES {
		holders = append(holders, holder{dutyOf(name), root.Keys, root.Roles[name].KeyIDs})
	}
	delegations := r.trusted.Targets[metadata.TARGETS].Signed.Delegations
	for _, role := range delegations.Roles {
		holders = append(holders, holder{dutyOf(role.Name), delegations.Keys, role.KeyIDs})
	}
	for _, h := range holders {
		publics, err := publicKeys(h.keys, h.ids)
		if err != nil {
			return err
		}
		if err := assign(h.duty, publics...); err != nil {
			return err
		}
	}
	approvers, _ := r.layout.Approvers()
	if err := assign(approverKey, approvers...); err != nil {
		return err
	}

	raw, err := r.target(metadata.TARGETS, artifactKeysTarget)
	if err != nil {
		return err
	}
	var artifact artifactKeys
	if err := json.Unmarshal(raw, &artifact); err != nil {
		return fmt.Errorf("%s: %w", artifactKeysTarget, err)
	}
	for _, text := range artifact.Ed25519 {
		public, err := hex.DecodeString(text)
		if err != nil {
			return fmt.Errorf("%s: %w", artifactKeysTarget, err)
		}
		if err := assign(artifactKey, ed25519.PublicKey(public)); err != nil {
			return err
		}
	}
	return nil
}

// dutyOf returns the key that signs a TUF role.
func dutyOf(role string) duty {
	switch role {
	case metadata.ROOT:
		return rootKey
	case metadata.TARGETS:
		return policyKey
	case revocationsRole:
		return approverKey
	}
	return onlineKey
}
