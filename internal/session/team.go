package session

import (
	"cmp"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// Roles names the holders of keys, in the order in which they are shown.
var Roles = []string{"root", "policy", "approver", "online", "artifact"}

// TrustDir is the team's repository if one is followed, else the personal one.
func (s *Session) TrustDir() string {
	if _, err := os.Lstat(s.Dirs.Team()); !errors.Is(err, fs.ErrNotExist) {
		return s.Dirs.Team()
	}
	return s.Dirs.Trust()
}

// NamedKeys returns the files and KMS URIs that flags and $PROVGATE_KEYS name.
func (s *Session) NamedKeys() (named []string) {
	for _, key := range slices.Concat(s.KeyFiles, strings.FieldsFunc(os.Getenv("PROVGATE_KEYS"), func(r rune) bool { return r == ',' })) {
		if !strings.Contains(key, "://") {
			key, _ = filepath.Abs(key) // Open reports a failure
		}
		named = append(named, key)
	}
	return named
}

// Keys returns those in the state folder, and the named ones.
func (s *Session) Keys() ([]*keyring.Key, error) {
	keys, err := keyring.List(s.Dirs.Keys())
	for _, file := range s.NamedKeys() {
		key, err := keyring.Open(file)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, err
}

func (s *Session) trustOptions() trust.Options {
	return trust.Options{Offline: s.Offline, Notice: s.UI.Notice, Keys: func() (signers []crypto.Signer, err error) {
		keys, err := s.Keys()
		for _, key := range keys {
			signers = append(signers, key)
		}
		return signers, err
	}}
}

// NewKey makes a key in the state folder or, if name is a path, there.
func (s *Session) NewKey(name, uri string, encrypt bool) (*keyring.Key, error) {
	file := s.locate(name)
	if !strings.Contains(name, "/") {
		file = filepath.Join(s.Dirs.Keys(), name)
	}
	return keyring.Create(strings.TrimSuffix(file, ".key")+".key", uri, encrypt)
}

// Init publishes a team's repository. A role for which no key is given gets the one of its name in the state folder, made if need be.
func (s *Session) Init(location string, holders trust.Holders, encrypt bool) error {
	for _, role := range Roles {
		holder := holders[role]
		if len(holder.Keys) == 0 {
			key, err := keyring.Open(filepath.Join(s.Dirs.Keys(), role+".key"))
			if errors.Is(err, fs.ErrNotExist) {
				key, err = s.NewKey(role, "", encrypt)
			}
			if err != nil {
				return err
			}
			holder.Keys = []crypto.PublicKey{key.Public()}
		}
		holder.Threshold = max(holder.Threshold, 1)
		holders[role] = holder
	}
	return s.Adopt(trust.Init(s.Dirs.Team(), s.Locate(location), holders, s.trustOptions()))
}

// Locate makes a location that is a path absolute.
func (s *Session) Locate(location string) string {
	if strings.Contains(location, "://") {
		return location
	}
	return s.locate(location)
}

// Follow turns the personal repository off in favour of a team's.
func (s *Session) Follow(location string, root manifest.Digest) error {
	return s.Adopt(trust.Follow(s.Dirs.Team(), s.Locate(location), root, s.trustOptions()))
}

// Import brings in the trust files of a bundle that is unpacked in dir.
func (s *Session) Import(dir string, root manifest.Digest, keys []string) error {
	return s.Adopt(trust.Import(s.Dirs.Team(), dir, root, keys, s.trustOptions()))
}

// Leave goes back to the personal repository. Keys stay.
func (s *Session) Leave() error { return durable.RemoveAll(s.Dirs.Team()) }

// Update refreshes a team's repository at once.
func (s *Session) Update() error { return s.Adopt(s.Repo.Update()) }

// Renew works on a repository that has expired, too.
func (s *Session) Renew() error { return s.Adopt(trust.Renew(s.TrustDir(), s.trustOptions())) }

// Rotate adds keys to a role, removes others, and sets its threshold unless that is 0.
func (s *Session) Rotate(role string, add, remove []crypto.PublicKey, threshold int) error {
	return s.Adopt(s.Repo.Rotate(func(holders trust.Holders) error {
		holder := holders[role]
		for _, key := range remove {
			at := slices.IndexFunc(holder.Keys, func(held crypto.PublicKey) bool { return keyring.Format(held) == keyring.Format(key) })
			if at < 0 {
				return problem.Fail("%s is no %s key", keyring.Format(key), role).Hint("provgate trust status lists them")
			}
			holder.Keys = slices.Delete(holder.Keys, at, at+1)
		}
		holders[role] = trust.Holder{Keys: append(holder.Keys, add...), Threshold: cmp.Or(threshold, holder.Threshold)}
		return nil
	}))
}

// manifest looks a key up. With again, a team is asked once more for one that is missing: it may have been approved a minute ago.
func (s *Session) manifest(key string, again bool) (*manifest.Verified, error) {
	verified, err := s.Repo.Manifest(key)
	missing := errors.Is(err, trust.ErrNotFound) || errors.Is(err, manifest.ErrTooFewApprovers) || errors.Is(err, manifest.ErrExpired)
	if !missing || !again || !s.Repo.Team() || s.updated || s.Offline {
		return verified, err
	}
	s.updated = true
	if updateErr := s.Update(); problem.Refused(updateErr) {
		return nil, updateErr
	}
	return s.Repo.Manifest(key)
}

// Expiring says which of a team's roles will soon run out. A personal repository renews itself.
func (s *Session) Expiring(status trust.Status) (warnings []string) {
	holders := map[string]string{"root": "root", "targets": "policy", "revocations": "policy or an approver's", "timestamp": "online"}
	for _, name := range slices.Sorted(maps.Keys(status.Expires)) {
		notice := 30 * 24 * time.Hour
		if name == "timestamp" {
			notice = s.Policy.Trust.ValidFor / 3
		}
		if expires := status.Expires[name]; s.Repo.Team() && time.Until(expires) < notice {
			warnings = append(warnings, fmt.Sprintf("the %s file expires on %s; it takes provgate trust renew, with the %s key", name, expires.Format("2006-01-02 15:04 UTC"), holders[name]))
		}
	}
	return warnings
}
