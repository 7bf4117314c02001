package tufrepo

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"
)

const (
	acceptedDir = "accepted"
	// Readers take no lock, so the files of the state they opened must outlive it for a while.
	pruneAfter = time.Hour
)

// prune deletes files that no state of the last hour names. It is called with
// the state before the commit, whose files it marks as recently named. A file
// that cannot be deleted does no harm.
func (d *draft) prune() {
	now := time.Now()
	named := map[string]bool{
		metadataPath(d.dir, versioned(d.trusted.Snapshot.Signed.Version, metadata.SNAPSHOT)): true,
	}
	for name, role := range d.trusted.Targets {
		named[metadataPath(d.dir, versioned(role.Signed.Version, name))] = true
		for target, listed := range role.Signed.Targets {
			named[targetPath(d.dir, target, listed)] = true
		}
	}
	sweep := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, ".root.json") {
			return nil //nolint:nilerr // see above
		}
		if named[path] {
			_ = os.Chtimes(path, now, now)
		} else if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > pruneAfter {
			_ = os.Remove(path)
		}
		return nil
	}
	_ = filepath.WalkDir(filepath.Join(d.dir, "repository"), sweep)
	_ = filepath.WalkDir(filepath.Join(d.dir, acceptedDir), sweep)
	_ = filepath.WalkDir(filepath.Join(d.dir, receiptsDir), sweep)
}
