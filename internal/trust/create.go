package trust

import (
	"crypto"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"
	"github.com/theupdateframework/go-tuf/v2/metadata/trustedmetadata"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"

	"github.com/provgate/provgate/internal/filetree"
)

// Sixteen bins keep both the snapshot and each bin small for a few thousand manifests, and 64 for tens of thousands.
const personalBits, teamBits, maxBits = 4, 6, 12

func keyPath(dir string, which role) string { return filepath.Join(dir, "keys", string(which)+".key") }

// Create makes a personal trust repository in dir, with new keys and the
// built-in policy. If one is there already, the error matches fs.ErrExist.
func Create(dir string) (*Repository, error) {
	staging, discard, err := stagingFor(dir)
	if err != nil {
		return nil, err
	}
	defer discard()
	holders := Holders{}
	for _, which := range roles {
		key, err := keyring.Create(keyPath(staging, which), "", false)
		if err != nil {
			return nil, err
		}
		holders[string(which)] = Holder{[]crypto.PublicKey{key.Public()}, 1}
	}
	f, err := openFolder(staging, Options{})
	if err == nil {
		err = f.initialize(holders, personalBits, objects.Absent)
	}
	if err != nil {
		return nil, fmt.Errorf("creating the trust repository: %w", err)
	}
	if err := f.settle(dir); err != nil {
		return nil, err
	}
	return Open(dir)
}

// Init publishes a team's new repository in a folder or at s3://BUCKET/PREFIX, and makes dir follow it.
// The root, policy and online keys must be at hand.
func Init(dir, location string, holders Holders, o Options) (*Repository, error) {
	if _, err := os.Stat(dir); err == nil {
		return nil, problem.Fail("a team's repository is followed already").Hint("to leave it: provgate trust follow --stop")
	}
	staging, discard, err := stagingFor(dir)
	if err != nil {
		return nil, err
	}
	defer discard()
	f, err := openFolder(staging, o)
	if err != nil {
		return nil, err
	}
	location = filetree.Absolute(location)
	f.team = &followed{Location: location}
	if f.remote, err = objects.Open(location); err != nil {
		return nil, err
	}
	replaces, err := f.vacancy(holders)
	if err != nil {
		return nil, err
	}
	if err := f.initialize(holders, teamBits, replaces); err != nil {
		return nil, err
	}
	return f.openIn(dir)
}

func (f *folder) initialize(holders Holders, bits int, replaces objects.Tag) error {
	now := time.Now()
	s := newState(f, time.Time{})
	s.trusted = &trustedmetadata.TrustedMetadata{Root: metadata.Root(), Snapshot: metadata.Snapshot(), Timestamp: metadata.Timestamp()}
	s.trusted.Root.Signed.Version = 0
	s.trusted.Snapshot.Signed.Version = 0
	s.trusted.Timestamp.Signed.Version = 0 // commit counts up
	s.rules = newRules([]byte(policy.BuiltIn), revocationsWith(f, "", readerOf(nil)))
	s.tag = replaces
	d := newDraft(s)
	bins := &metadata.SuccinctRoles{Threshold: 1, BitLength: bits, NamePrefix: "bin"}
	for _, name := range append(bins.GetRoles(), metadata.TARGETS, revocationsSection, manifestsSection) {
		d.changed[name] = metadata.Targets()
	}
	d.changed[manifestsSection].Signed.Delegations = &metadata.Delegations{SuccinctRoles: bins}
	revocations, err := new(policy.Revocations).Encode()
	if err := errors.Join(err, d.appoint(holders, now), d.setTarget(metadata.TARGETS, policyTarget, []byte(policy.BuiltIn)),
		d.setTarget(revocationsSection, revocationsTarget, revocations)); err != nil {
		return err
	}
	if err := d.commit(now); err != nil {
		return err
	}
	s.seen.Root = d.files[rootFile(1)]
	if f.team != nil {
		f.team.Root = manifest.Sum(s.seen.Root)
	}
	return s.record()
}
