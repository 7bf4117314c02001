package team

import (
	"cmp"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// Publish takes proposals that have all their signatures, and publishes them in one step.
func Publish(s *session.Session, files ...string) (err error) {
	proposals := map[string][]byte{}
	for _, file := range files {
		if proposals[file], err = s.ReadDocument(file); err != nil {
			return problem.Fail("%s: %w", file, err)
		}
	}
	return s.Adopt(s.Repo.Publish(proposals))
}

// Roles names the holders of keys, in the order in which they are shown.
var Roles = []string{"root", "policy", "approver", "online", "artifact"}

// NewKey makes a key in the state folder or, if name is a path, there.
func NewKey(s *session.Session, name, uri string, encrypt bool) (*keyring.Key, error) {
	file := s.Project.Locate(name)
	if !strings.Contains(name, "/") {
		file = filepath.Join(s.Dirs.Keys(), name)
	}
	return keyring.Create(strings.TrimSuffix(file, ".key")+".key", uri, encrypt)
}

// Init publishes a team's repository. A role for which no key is given gets the one of its name in the state folder, made if need be.
// Its policy is the built-in one, with the queue if one is given.
func Init(s *session.Session, location, queue string, holders trust.Holders, encrypt bool) error {
	text := []byte(policy.BuiltIn)
	if queue != "" {
		text = policy.WithQueue(text, s.Project.Locate(queue))
	}
	if _, err := policy.Parse("--queue", text); err != nil {
		return err
	}
	for _, role := range Roles {
		holder := holders[role]
		if len(holder.Keys) == 0 {
			key, err := keyring.Open(filepath.Join(s.Dirs.Keys(), role+".key"))
			if errors.Is(err, fs.ErrNotExist) {
				key, err = NewKey(s, role, "", encrypt)
			}
			if err != nil {
				return err
			}
			holder.Keys = []crypto.PublicKey{key.Public()}
		}
		holder.Threshold = max(holder.Threshold, 1)
		holders[role] = holder
	}
	if err := s.Adopt(trust.Init(s.Dirs.Team(), s.Project.Locate(location), holders, s.Trust)); err != nil {
		return err
	}
	if queue != "" {
		if err := s.Adopt(s.Repo.EditPolicy(func([]byte) ([]byte, error) { return text, nil })); err != nil {
			return err
		}
	}
	admit.WarnOfUpgrade(s, nil)
	return nil
}

// Follow turns the personal repository off in favour of a team's.
func Follow(s *session.Session, location string, root manifest.Digest) error {
	return s.Adopt(trust.Follow(s.Dirs.Team(), s.Project.Locate(location), root, s.Trust))
}

// Leave goes back to the personal repository. Keys stay.
func Leave(s *session.Session) error { return durable.RemoveAll(s.Dirs.Team()) }

// Renew works on a repository that has expired, too.
func Renew(s *session.Session) error { return s.Adopt(trust.Renew(s.Dirs.TrustInUse(), s.Trust)) }

// Rotate adds keys to a role, removes others, and sets its threshold unless that is 0.
func Rotate(s *session.Session, role string, add, remove []crypto.PublicKey, threshold int) error {
	return s.Adopt(s.Repo.Rotate(func(holders trust.Holders) error {
		holder := holders[role]
		for _, key := range remove {
			at := slices.IndexFunc(holder.Keys, func(held crypto.PublicKey) bool { return keyring.Format(held) == keyring.Format(key) })
			if at < 0 {
				return problem.Fail("%s is no %s key", trust.KeyName(s.Repo, keyring.Format(key)), role).
					Hint("provgate trust status lists them")
			}
			holder.Keys = slices.Delete(holder.Keys, at, at+1)
		}
		holders[role] = trust.Holder{Keys: append(holder.Keys, add...), Threshold: cmp.Or(threshold, holder.Threshold)}
		return nil
	}))
}

// Expiring says which of a team's roles will soon run out. A personal repository renews itself.
func Expiring(s *session.Session, status trust.Status) (warnings []string) {
	holders := map[string]string{"root": "root", "targets": "policy", "revocations": "policy or an approver's", "timestamp": "online"}
	for _, name := range slices.Sorted(maps.Keys(status.Expires)) {
		notice := 30 * 24 * time.Hour
		if name == "timestamp" {
			notice = s.Policy.Trust.ValidFor / 3
		}
		if expires := status.Expires[name]; s.Repo.Team() && time.Until(expires) < notice {
			const warning = "the %s file expires on %s; it takes provgate trust renew, with the %s key"
			warnings = append(warnings, fmt.Sprintf(warning, name, expires.Format("2006-01-02 15:04 UTC"), holders[name]))
		}
	}
	return warnings
}
