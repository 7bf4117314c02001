package trust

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
	publisherKeeps = time.Hour
	// A follower marks only the files that it has used, and may need those offline.
	followerKeeps = 30 * day
)

// prune deletes files that no recent state names. It marks the files of s as recently named: s is a follower's
// new state, or a publisher's from before the commit. A file that cannot be deleted does no harm.
func (s *state) prune(keep time.Duration) {
	now := time.Now()
	named := map[string]bool{}
	mark := func(file string) { named[filepath.Join(s.dir, file)] = true }
	mark(timestampFile)
	mark(sectionFile(s.trusted.Snapshot.Signed.Version, metadata.SNAPSHOT))
	for name, section := range s.trusted.Targets {
		mark(sectionFile(section.Signed.Version, name))
		for target, listed := range section.Signed.Targets {
			mark(targetPath(target, listed))
		}
	}
	for name, bin := range s.skimmed {
		mark(sectionFile(s.trusted.Snapshot.Signed.Meta[name+".json"].Version, name))
		for target, listed := range bin.Targets {
			mark(hashedPath(target, listed.Hashes.SHA256))
			mark(filepath.Join(contentsDir, listed.Hashes.SHA256))
		}
	}
	visit := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, ".root.json") {
			return nil //nolint:nilerr // see above
		}
		if named[path] {
			_ = os.Chtimes(path, now, now)
		} else if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > keep {
			_ = os.Remove(path)
		}
		return nil
	}
	for _, sub := range []string{"repository", acceptedDir, receiptsDir, contentsDir} {
		_ = filepath.WalkDir(filepath.Join(s.dir, sub), visit)
	}
	s.sweep()
}
