package trust

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/durable"
)

const stagingPrefix = ".trust-"

// stagingFor returns an empty folder to become dir. It lies inside the locked one, since publishing locks it too.
func stagingFor(dir string) (staging string, discard func(), err error) {
	outer, discard, err := durable.Stage(parentOf(dir), stagingPrefix)
	if err != nil {
		return "", nil, err
	}
	staging = filepath.Join(outer, "new")
	if err := os.Mkdir(staging, 0o700); err != nil {
		discard()
		return "", nil, err
	}
	return staging, discard, nil
}

// settle notes what is followed, and moves a new folder into its place.
func (f *folder) settle(dir string) error {
	if f.team != nil {
		raw, _ := json.Marshal(f.team) // plain values
		if err := durable.WriteFile(filepath.Join(f.dir, followedFile), raw, 0o600); err != nil {
			return err
		}
	}
	if f.dir == dir {
		return nil
	}
	if err := durable.Format(f.dir, formatVersion); err != nil {
		return err
	}
	// Unlike os.Rename, this takes the place of an empty folder.
	if err := unix.Rename(f.dir, dir); err != nil {
		return &os.PathError{Op: "create", Path: dir, Err: err}
	}
	f.dir = dir
	return durable.SyncDir(parentOf(dir))
}

func parentOf(dir string) string { return filepath.Dir(filepath.Clean(dir)) }

// sweep removes what a killed process leaves: half-written files beside the repository, and the
// emptied folder that it was made in. The caller holds the lock, so nobody is writing those files.
func (f *folder) sweep() {
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		// durable.WriteFile names them .NAME and a number.
		name, hidden := strings.CutPrefix(strings.TrimRight(entry.Name(), "0123456789"), ".")
		if hidden && (name == seenFile || name == rotationFile) {
			_ = os.Remove(filepath.Join(f.dir, entry.Name()))
		}
	}
	entries, _ = os.ReadDir(parentOf(f.dir))
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), stagingPrefix) {
			continue
		}
		if lock, err := durable.Lock(filepath.Join(parentOf(f.dir), entry.Name()), durable.Exclusive|durable.NoWait); err == nil {
			_ = unix.Rmdir(lock.Name())
			_ = lock.Close()
		}
	}
}
