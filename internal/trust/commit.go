package trust

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"
	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/manifest"
)

// commit signs the changed sections, the snapshot and the timestamp, and writes them in that order.
func (d *draft) commit(now time.Time) (err error) {
	if err := cmp.Or(d.writable(), d.next.checkPolicy(d.rules)); err != nil {
		return err
	}
	var root []byte
	if d.root != nil {
		if root, err = sign(d, metadata.ROOT, d.root); err != nil {
			return err
		}
	}
	if err := d.signLayout(now); err != nil {
		return err
	}
	snapshot := *d.trusted.Snapshot
	timestamp := *d.trusted.Timestamp
	snapshot.Signed.Meta = maps.Clone(snapshot.Signed.Meta)
	for name, section := range d.changed {
		section.Signed.Expires = expiry(now, sectionLife)
		if snapshot.Signed.Meta[name+".json"], err = stage(d, name, &section.Signed.Version, section); err != nil {
			return err
		}
	}
	life := d.settings().ValidFor
	snapshot.Signed.Version++
	snapshot.Signed.Expires = expiry(now, life)
	listed, err := stage(d, metadata.SNAPSHOT, &snapshot.Signed.Version, &snapshot)
	if err != nil {
		return err
	}
	timestamp.Signed.Version++
	timestamp.Signed.Expires = expiry(now, life)
	timestamp.Signed.Meta = map[string]*metadata.MetaFiles{"snapshot.json": listed}
	last, err := sign(d, metadata.TIMESTAMP, &timestamp)
	if err != nil {
		return err
	}
	if err := d.write(last, root); err != nil {
		return fmt.Errorf("publishing: %w", err)
	}
	return nil
}

// signLayout renews the layouts, which expire with the section that lists them.
func (d *draft) signLayout(now time.Time) error {
	if d.changed[metadata.TARGETS] == nil {
		return nil
	}
	keys, err := d.atHand(policyKey, d.next.of(policyKey))
	if err != nil {
		return err
	}
	approvers := d.next.of(approverKey)
	layout, err := manifest.SignLayout(approvers.Keys, approvers.Threshold, expiry(now, sectionLife), keys[0])
	if err != nil {
		return err
	}
	signed, err := d.rules.policy()
	if err != nil {
		return err
	}
	builds, err := chain.SignLayout(d.next.of(artifactKey).Keys, int(signed.Rebuilds), expiry(now, sectionLife), keys[0])
	if err != nil {
		return err
	}
	return cmp.Or(d.setTarget(metadata.TARGETS, layoutTarget, layout), d.setTarget(metadata.TARGETS, buildLayoutTarget, builds))
}

// stage signs a section and queues its file. It returns the entry by which a parent lists it.
// A team's file is created at once. If another publisher has taken that version, the next is used: TUF allows gaps.
func stage[T metadata.Roles](d *draft, name string, version *int64, section *metadata.Metadata[T]) (*metadata.MetaFiles, error) {
	for ; ; *version++ {
		raw := d.signed[name]
		var err error
		if raw == nil {
			if raw, err = sign(d, name, section); err != nil {
				return nil, err
			}
		}
		file := sectionFile(*version, name)
		if d.team != nil {
			err = d.createOnce(file, raw)
		}
		if errors.Is(err, objects.ErrConflict) {
			if d.signed[name] != nil {
				return nil, errStale
			}
			continue
		}
		sum := sha256.Sum256(raw)
		d.files[file] = raw
		return &metadata.MetaFiles{Version: *version, Length: int64(len(raw)), Hashes: metadata.Hashes{"sha256": sum[:]}}, err
	}
}

// write makes the change visible by replacing the timestamp. A new root follows: it cannot
// be taken back, and the old keys that are at hand have signed the rest too.
func (d *draft) write(timestamp, root []byte) error {
	if err := d.setAside(timestamp, root); err != nil {
		return err
	}
	replaceTimestamp := d.save
	if d.team != nil {
		replaceTimestamp = d.upload
	}
	if err := replaceTimestamp(timestamp); err != nil {
		return err
	}
	if root != nil {
		if err := d.writeRoot(d.root.Signed.Version, root); err != nil {
			return err
		}
		d.files[rootFile(d.root.Signed.Version)] = root
	}
	if d.team == nil {
		return nil
	}
	return d.save(timestamp) // only now is it known that these versions are the published ones
}

func (d *draft) save(timestamp []byte) error {
	if err := d.eachFile(func(file string, data []byte) error {
		return durable.WriteFile(filepath.Join(d.dir, file), data, 0o644)
	}); err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(d.dir, timestampFile), timestamp, 0o644)
}

// upload sends the targets, and then the timestamp if the team's is still the one that the draft was built on.
func (d *draft) upload(timestamp []byte) error {
	if d.tag == objects.Any {
		return errors.New("the storage gives no ETag, so a concurrent publisher's work could be lost")
	}
	err := d.eachFile(func(file string, data []byte) error {
		if !strings.HasPrefix(file, "repository/targets/") {
			return nil // stage has sent it
		}
		return objects.Write(context.Background(), d.remote, remoteName(file), data, objects.Any)
	})
	if err != nil {
		return err
	}
	return objects.Write(context.Background(), d.remote, remoteName(timestampFile), timestamp, d.tag)
}

func (d *draft) eachFile(write func(file string, data []byte) error) error {
	var writes errgroup.Group
	writes.SetLimit(32) // each holds a thread and open files
	for file, data := range d.files {
		writes.Go(func() error { return write(file, data) })
	}
	return writes.Wait()
}
