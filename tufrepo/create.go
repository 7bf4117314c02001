package tufrepo

import (
	"crypto"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"
	"github.com/theupdateframework/go-tuf/v2/metadata/trustedmetadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/manifest"
)

// Sixteen bins keep both the snapshot and each bin small for a few thousand manifests.
const binBits = 4

// Create makes a personal trust repository in dir, with new keys and the
// built-in policy. If one is there already, the error matches fs.ErrExist.
func Create(dir string) (*Repository, error) {
	parent := filepath.Dir(dir)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	staging, err := os.MkdirTemp(parent, ".trust-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(staging)
	if err := initialize(staging, time.Now()); err != nil {
		return nil, fmt.Errorf("creating the trust repository: %w", err)
	}
	if err := os.Rename(staging, dir); err != nil {
		return nil, err
	}
	if err := durable.SyncDir(parent); err != nil {
		return nil, err
	}
	return Open(dir)
}

func initialize(dir string, now time.Time) error {
	r := &state{dir: dir, duties: map[string]duty{}, read: map[string]manifest.Digest{}}
	private, listed, ids := map[duty]ed25519.PrivateKey{}, map[duty]*metadata.Key{}, map[duty]string{}
	for _, d := range []duty{rootKey, policyKey, approverKey, onlineKey, artifactKey} {
		key, err := generateKey(dir, d)
		if err != nil {
			return err
		}
		private[d], r.duties[fingerprint(key.Public())] = key, d
		if listed[d], err = metadata.KeyFromPublicKey(key.Public()); err != nil {
			return err
		}
		if ids[d], err = listed[d].ID(); err != nil {
			return err
		}
	}

	root := metadata.Root(expiry(now, rootLife))
	for _, name := range metadata.TOP_LEVEL_ROLE_NAMES {
		if err := root.Signed.AddKey(listed[dutyOf(name)], name); err != nil {
			return err
		}
	}
	r.trusted = &trustedmetadata.TrustedMetadata{Root: root, Snapshot: metadata.Snapshot(), Timestamp: metadata.Timestamp()}
	r.trusted.Snapshot.Signed.Version, r.trusted.Timestamp.Signed.Version = 0, 0 // commit counts up

	d := newDraft(r)
	bins := &metadata.SuccinctRoles{KeyIDs: []string{ids[onlineKey]}, Threshold: 1, BitLength: binBits, NamePrefix: "bin"}
	for _, name := range append(bins.GetRoles(), metadata.TARGETS, revocationsRole, manifestsRole) {
		d.changed[name] = metadata.Targets()
	}
	delegate := func(name, paths string) metadata.DelegatedRole {
		return metadata.DelegatedRole{Name: name, KeyIDs: []string{ids[dutyOf(name)]}, Threshold: 1, Terminating: true, Paths: []string{paths}}
	}
	d.changed[metadata.TARGETS].Signed.Delegations = &metadata.Delegations{
		Keys:  map[string]*metadata.Key{ids[approverKey]: listed[approverKey], ids[onlineKey]: listed[onlineKey]},
		Roles: []metadata.DelegatedRole{delegate(revocationsRole, revocationsTarget), delegate(manifestsRole, manifestsRole+"/*")},
	}
	d.changed[manifestsRole].Signed.Delegations = &metadata.Delegations{
		Keys: map[string]*metadata.Key{ids[onlineKey]: listed[onlineKey]}, SuccinctRoles: bins,
	}

	layout, layoutErr := manifest.SignLayout([]crypto.PublicKey{private[approverKey].Public()}, 1, expiry(now, roleLife), private[policyKey])
	artifact, artifactErr := json.Marshal(artifactKeys{1, []string{hex.EncodeToString(private[artifactKey].Public().(ed25519.PublicKey))}})
	revocations, revocationsErr := new(policy.Revocations).Encode()
	_, rootErr := stage(d, metadata.ROOT, 1, root)
	if err := errors.Join(
		layoutErr, artifactErr, revocationsErr, rootErr,
		d.setTarget(metadata.TARGETS, policyTarget, []byte(policy.BuiltIn)),
		d.setTarget(metadata.TARGETS, layoutTarget, layout),
		d.setTarget(metadata.TARGETS, artifactKeysTarget, artifact),
		d.setTarget(revocationsRole, revocationsTarget, revocations),
	); err != nil {
		return err
	}
	if err := d.commit(now); err != nil {
		return err
	}
	r.seen.Root = d.files[metadataPath(dir, versioned(1, metadata.ROOT))]
	return r.record()
}
