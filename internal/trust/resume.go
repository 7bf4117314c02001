package trust

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

const rotationFile = "rotation.json"

// A rotation is a new root, kept from before the timestamp that may need it until both are published.
type rotation struct {
	Timestamp   manifest.Digest `json:"timestamp"`
	Root        []byte          `json:"root"`
	RootVersion int64           `json:"rootVersion"`
}

// setAside saves a new root before its timestamp is published, so that finishRotation can go on after a crash.
func (d *draft) setAside(timestamp, root []byte) error {
	if root == nil || d.root.Signed.Version == 1 { // a first root is made anew
		return nil
	}
	raw, _ := json.Marshal(rotation{manifest.Sum(timestamp), root, d.root.Signed.Version}) // plain values
	return durable.WriteFile(filepath.Join(d.dir, rotationFile), raw, 0o600)
}

// rotating reports whether a change of keys has been begun here and not finished.
func (f *folder) rotating() bool { return filetree.Exists(filepath.Join(f.dir, rotationFile)) }

// finishRotation publishes the root of a rotation that was interrupted after its timestamp, and forgets any other.
// The caller holds the lock.
func (f *folder) finishRotation() error {
	file := filepath.Join(f.dir, rotationFile)
	raw, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var begun rotation
	if err := cmp.Or(err, json.Unmarshal(raw, &begun)); err != nil {
		return fmt.Errorf("reading %s: %w", file, err)
	}
	timestamp, err := os.ReadFile(filepath.Join(f.dir, timestampFile))
	if f.team != nil {
		timestamp, _, err = f.fetch(timestampFile, maxRoot)
	}
	if err != nil {
		return err
	}
	if manifest.Sum(timestamp) != begun.Timestamp {
		return os.Remove(file)
	}
	return f.writeRoot(begun.RootVersion, begun.Root)
}

// writeRoot puts a team's root in its place here only once the team has it, or this copy would trust a root that no other does.
func (f *folder) writeRoot(version int64, root []byte) error {
	file := rootFile(version)
	if f.team != nil {
		// The cause is flattened, since the timestamp is published and there is no race to run again.
		if err := f.createOnce(file, root); err != nil && version == 1 {
			return problem.Fail("the root was not written: %v", err).Hint("give the command again")
		} else if err != nil {
			return problem.Fail("the new root was not written: %v", err).Hint(finishHint)
		}
	}
	if err := durable.WriteFile(filepath.Join(f.dir, file), root, 0o644); err != nil {
		return err
	}
	_ = os.Remove(filepath.Join(f.dir, rotationFile)) // finishing twice does no harm
	return nil
}

const finishHint = "the change of keys is not finished; to finish it: provgate trust renew"

// createOnce makes a file of the team's, unless an earlier attempt has left just that.
func (f *folder) createOnce(file string, content []byte) error {
	err := objects.Write(context.Background(), f.remote, remoteName(file), content, objects.Absent)
	if errors.Is(err, objects.ErrConflict) {
		if there, _, _ := f.fetch(file, maxMetadata); bytes.Equal(there, content) {
			return nil
		}
	}
	return err
}

// vacancy returns the timestamp that a new repository may replace: none, or that
// of the same keys' attempt that was interrupted before its root, which nobody can have followed.
func (f *folder) vacancy(holders Holders) (objects.Tag, error) {
	rawTimestamp, tag, err := f.fetch(timestampFile, maxRoot)
	if err != nil {
		return objects.Absent, nil //nolint:nilerr // the write is conditional, and says what is wrong
	}
	rawRoot, _, err := f.fetch(rootFile(1), maxRoot)
	if errors.Is(err, fs.ErrNotExist) {
		timestamp, err := metadata.Timestamp().FromBytes(rawTimestamp)
		if err == nil && timestamp.Signed.Version == 1 && signedByAny(holders.of(onlineKey), timestamp) {
			return tag, nil
		}
	}
	location := objects.Shown(f.team.Location)
	taken := problem.Fail("%s holds a repository already", location)
	// A digest from the storage is worth repeating only if the user's own key vouches for it.
	if root, err := metadata.Root().FromBytes(rawRoot); err == nil && signedByAny(holders.of(rootKey), root) {
		return "", taken.Hint("your root key signed it; to follow it: %s",
			problem.Command("trust", "follow", location, "--root", string(manifest.Sum(rawRoot))))
	}
	return "", taken.Hint("follow it, or choose another place")
}

func signedByAny(holder Holder, section any) bool {
	judge := metadata.Root()
	for _, public := range holder.Keys {
		key, err := metadata.KeyFromPublicKey(public)
		if err != nil || judge.Signed.AddKey(key, metadata.ROOT) != nil {
			return false
		}
	}
	return judge.VerifyDelegate(metadata.ROOT, section) == nil
}
