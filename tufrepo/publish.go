package tufrepo

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"maps"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"
	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/manifest"
)

const (
	day           = 24 * time.Hour
	timestampLife = 7 * day
	roleLife      = 365 * day
	rootLife      = 10 * roleLife
	// Longer than timestampLife, so no role runs out while the timestamp holds.
	renewWithin = 30 * day
)

type targetsRole = metadata.Metadata[metadata.TargetsType]

// A draft is the next state of a repository.
type draft struct {
	*state
	changed map[string]*targetsRole
	files   map[string][]byte // by path; all are written before the timestamp
}

func newDraft(r *state) *draft {
	return &draft{state: r, changed: map[string]*targetsRole{}, files: map[string][]byte{}}
}

// commitChange applies change to the current state, renews what is due, and commits.
func commitChange(dir string, now time.Time, change func(*draft) error) (*state, error) {
	lock, err := durable.Lock(dir, durable.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	// Everything is verified but expiry: a renewal must not launder a forgery or a rollback.
	current, _, err := load(dir, time.Time{})
	if err != nil {
		return nil, err
	}
	d := newDraft(current)
	if err := d.renew(now); err != nil {
		return nil, err
	}
	if err := change(d); err != nil {
		return nil, err
	}
	if err := d.commit(now); err != nil {
		return nil, err
	}
	next, err := loadAndRecord(dir, now)
	if err != nil {
		return nil, err
	}
	d.prune()
	return next, nil
}

// edit returns a role that commit will sign as a new version.
func (d *draft) edit(name string) (*targetsRole, error) {
	if role := d.changed[name]; role != nil {
		return role, nil
	}
	role, err := d.role(name)
	if err != nil {
		return nil, err
	}
	next := *role
	next.Signed.Version++
	next.Signed.Targets = maps.Clone(role.Signed.Targets)
	d.changed[name] = &next
	return &next, nil
}

func (d *draft) setTarget(roleName, name string, data []byte) error {
	role, err := d.edit(roleName)
	if err != nil {
		return err
	}
	listed, err := metadata.TargetFile().FromBytes(name, data, "sha256")
	if err != nil {
		return err
	}
	role.Signed.Targets[name] = listed
	d.files[targetPath(d.dir, name, listed)] = data
	return nil
}

// renew marks every role that is close to expiry for signing.
func (d *draft) renew(now time.Time) error {
	due := now.Add(renewWithin)
	if root := *d.trusted.Root; root.Signed.IsExpired(due) {
		root.Signed.Version++
		root.Signed.Expires = expiry(now, rootLife)
		if _, err := stage(d, metadata.ROOT, root.Signed.Version, &root); err != nil {
			return err
		}
	}
	bins, err := d.bins()
	if err != nil {
		return err
	}
	for _, name := range append(bins.GetRoles(), metadata.TARGETS, revocationsRole, manifestsRole) {
		role, err := d.role(name)
		if err == nil && role.Signed.IsExpired(due) {
			_, err = d.edit(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// commit signs the changed roles, the snapshot and the timestamp, and writes them in that order.
func (d *draft) commit(now time.Time) error {
	// The layout expires with the role that lists it.
	if d.changed[metadata.TARGETS] != nil && d.layout != nil {
		key, err := d.signingKey(policyKey)
		if err != nil {
			return err
		}
		approvers, threshold := d.layout.Approvers()
		layout, err := manifest.SignLayout(approvers, threshold, expiry(now, roleLife), key)
		if err != nil {
			return err
		}
		if err := d.setTarget(metadata.TARGETS, layoutTarget, layout); err != nil {
			return err
		}
	}

	snapshot, timestamp := *d.trusted.Snapshot, *d.trusted.Timestamp
	snapshot.Signed.Meta = maps.Clone(snapshot.Signed.Meta)
	for name, role := range d.changed {
		role.Signed.Expires = expiry(now, roleLife)
		listed, err := stage(d, name, role.Signed.Version, role)
		if err != nil {
			return err
		}
		snapshot.Signed.Meta[name+".json"] = listed
	}
	snapshot.Signed.Version++
	snapshot.Signed.Expires = expiry(now, timestampLife)
	listed, err := stage(d, metadata.SNAPSHOT, snapshot.Signed.Version, &snapshot)
	if err != nil {
		return err
	}
	timestamp.Signed.Version++
	timestamp.Signed.Expires = expiry(now, timestampLife)
	timestamp.Signed.Meta = map[string]*metadata.MetaFiles{"snapshot.json": listed}
	last, err := sign(d, metadata.TIMESTAMP, &timestamp)
	if err != nil {
		return err
	}

	var writes errgroup.Group
	for path, data := range d.files {
		writes.Go(func() error { return durable.WriteFile(path, data, 0o644) })
	}
	if err := writes.Wait(); err != nil {
		return fmt.Errorf("publishing: %w", err)
	}
	return durable.WriteFile(metadataPath(d.dir, "timestamp.json"), last, 0o644)
}

// stage signs a role and queues its file. It returns the entry by which a parent lists it.
func stage[T metadata.Roles](d *draft, name string, version int64, role *metadata.Metadata[T]) (*metadata.MetaFiles, error) {
	raw, err := sign(d, name, role)
	if err != nil {
		return nil, err
	}
	d.files[metadataPath(d.dir, versioned(version, name))] = raw
	sum := sha256.Sum256(raw)
	return &metadata.MetaFiles{Version: version, Length: int64(len(raw)), Hashes: metadata.Hashes{"sha256": sum[:]}}, nil
}

func sign[T metadata.Roles](d *draft, name string, role *metadata.Metadata[T]) ([]byte, error) {
	key, err := d.signingKey(dutyOf(name))
	if err != nil {
		return nil, err
	}
	return signWith(key, role)
}

func signWith[T metadata.Roles](key ed25519.PrivateKey, role *metadata.Metadata[T]) ([]byte, error) {
	signer, err := signature.LoadED25519Signer(key)
	if err != nil {
		return nil, err
	}
	role.ClearSignatures()
	if _, err := role.Sign(signer); err != nil {
		return nil, err
	}
	return role.ToBytes(false)
}

// expiry has whole seconds in UTC, the only form that TUF allows.
func expiry(now time.Time, life time.Duration) time.Time {
	return now.Add(life).UTC().Truncate(time.Second)
}
