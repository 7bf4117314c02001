package trust

import (
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/metablock"
	"github.com/provgate/provgate/internal/problem"
)

// The names are a target of their own, which a provgate that knows nothing of them passes over and keeps.
const (
	namesTarget  = "approver-names.json"
	namesVersion = 1
)

type approverNames struct {
	Version int `json:"version"`
	// Names go by the key as keyring.Format writes it.
	Names map[string]string `json:"names"`
}

func (s *state) names() (map[string]string, error) {
	raw, err := s.target(metadata.TARGETS, namesTarget)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if err := durable.CheckVersion(namesTarget, raw, namesVersion); err != nil {
		return nil, err
	}
	var listed approverNames
	if err := json.Unmarshal(raw, &listed); err != nil {
		return nil, fmt.Errorf("%s: %w", namesTarget, err)
	}
	return listed.Names, nil
}

// An Approver is a key as people know it.
type Approver struct {
	// Name is empty unless the policy key has signed one.
	Name string `json:"name,omitzero"`
	Key  string `json:"key"`
}

// String is the one way in which a key is shown.
func (a Approver) String() string {
	if a.Name == "" {
		return a.Key
	}
	return a.Name + " (" + a.Key + ")"
}

// Identify returns the approver with an in-toto key ID, or with a key as keyring.Format writes it. Any other id stands for itself.
func Identify(r *Repository, id string) Approver {
	approvers, _ := r.approvers()
	for _, public := range approvers {
		if key, err := metablock.Key(public); err == nil && key.KeyID == id {
			id = keyring.Format(public)
		}
	}
	var names map[string]string
	if s, err := r.state(); err == nil {
		names, _ = s.names() // a name decides nothing, so the key is shown alone where the list is out of reach
	}
	return Approver{Name: names[id], Key: id}
}

// IdentifyAll is Identify for each of the IDs.
func IdentifyAll(r *Repository, ids []string) (approvers []Approver) {
	for _, id := range ids {
		approvers = append(approvers, Identify(r, id))
	}
	return approvers
}

// KeyName shows the key that Identify finds, as in "ada (ed25519:…)".
func KeyName(r *Repository, id string) string { return Identify(r, id).String() }

// Name publishes the names of approvers, and leaves the others as they are. It takes the policy key and the online key.
func Name(r *Repository, named []Approver) (*Repository, error) {
	return r.publish(func(d *draft) error {
		before, err := d.names()
		if err != nil {
			return err
		}
		for _, approver := range named {
			public, err := keyring.ParsePublic(approver.Key)
			if err != nil {
				return err
			}
			if !d.holders.of(approverKey).has(public) {
				return problem.Fail("%s is no approver key", approver.Key).Hint("provgate trust status lists them")
			}
		}
		names, err := withNames(before, named, d.holders.of(approverKey).has)
		if err != nil {
			return err
		}
		encoded, _ := json.Marshal(approverNames{namesVersion, names}) // plain values
		return d.setTarget(metadata.TARGETS, namesTarget, encoded)
	})
}

// CheckNames returns the error that Name would give for a name that is taken, once the leaving keys are removed.
// It lets a command stop before it changes any keys. r is nil for a repository that is yet to be made.
func CheckNames(r *Repository, named []Approver, leaving []crypto.PublicKey) error {
	before := map[string]string{}
	if r != nil {
		approvers, _ := r.approvers() // as in Identify
		for _, public := range approvers {
			key := keyring.Format(public)
			before[key] = Identify(r, key).Name
		}
	}
	_, err := withNames(before, named, func(public crypto.PublicKey) bool { return !Holder{Keys: leaving}.has(public) })
	return err
}

// withNames adds names, and refuses one that another approver has. A former approver's passes on, so that a key can be replaced.
func withNames(before map[string]string, named []Approver, approves func(crypto.PublicKey) bool) (map[string]string, error) {
	names := map[string]string{}
	maps.Copy(names, before)
	for _, approver := range named {
		names[approver.Key] = approver.Name
	}
	for _, approver := range named {
		for key, name := range names {
			if key == approver.Key || !slices.EqualFunc(strings.Fields(name), strings.Fields(approver.Name), strings.EqualFold) {
				continue
			}
			if public, err := keyring.ParsePublic(key); err == nil && approves(public) {
				return nil, problem.Fail("the name %q is taken by %s", approver.Name, key).Hint("give another, as NAME=KEY or NAME=FILE")
			}
			delete(names, key)
		}
	}
	return names, nil
}
