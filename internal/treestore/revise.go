package treestore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/manifest"
)

const (
	// lentFile marks a snapshot that somebody may be using without a lock.
	lentFile = "lent"
	// worthRevising is the number of entries below which a snapshot is built anew in a few milliseconds.
	worthRevising = 500
)

// Follow names the series that the snapshot belongs to, such as the trees of one checkout.
//
// Folders cannot be linked, so a large snapshot takes long to build even if little has changed. If nobody is using the last
// one of its series, Compose takes that out of the store, as Collect might, and changes it into the new one where nobody sees it.
func (d *Draft) Follow(series string) { d.series = series }

func (d *Draft) inSeries() bool { return d.series != "" && len(d.nodes) >= worthRevising }

func (a assembly) seriesPath() string {
	return a.store.path(refsDir, sumOf([]byte("series "+a.draft.series)))
}

// Lend is for a snapshot whose folder may be used after it is closed, as by a container. It then stays until it is collected.
func (s *Snapshot) Lend() error {
	marker := filepath.Join(s.dir, lentFile)
	if _, err := os.Lstat(marker); err == nil {
		return nil
	}
	err := os.WriteFile(marker, nil, 0o600)
	if errors.Is(err, unix.EROFS) {
		return nil // nothing can be taken out of this store either
	}
	return err
}

// A revision is what turns one tree into another. The lists are sorted.
type revision struct {
	gone  []entry
	added []*node
	// touched are the written files that stay. Each must be newer than the folders.
	touched []string
}

func reviseTo(nodes []*node, old []entry) (r revision) {
	for _, n := range nodes {
		for len(old) > 0 && old[0].path < n.path {
			r.gone = append(r.gone, old[0])
			old = old[1:]
		}
		if len(old) == 0 || old[0] != n.entry {
			r.added = append(r.added, n)
			continue
		}
		old = old[1:]
		if n.isWritten() {
			r.touched = append(r.touched, n.path)
		}
	}
	r.gone = append(r.gone, old...)
	return r
}

var errNotRevised = errors.New("the last snapshot of the series cannot be revised")

// revise makes root from the last snapshot of the draft's series, whose remains it leaves in the folder remains.
func (a assembly) revise(root, remains string) error {
	nodes := a.draft.nodes
	if !a.draft.inSeries() {
		return errNotRevised
	}
	last, err := readRef(a.seriesPath())
	if err != nil {
		return err
	}
	dir := a.store.path(snapshotsDir, last.Digest.Hex())
	lock, err := durable.Lock(dir, durable.Exclusive|durable.NoWait)
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Lstat(filepath.Join(dir, lentFile)); !errors.Is(err, fs.ErrNotExist) {
		return errNotRevised
	}
	index, err := readFile(filepath.Join(dir, indexFile))
	if err != nil || manifest.Sum(index) != last.Digest {
		return errNotRevised
	}
	old, err := decodeIndex(index)
	if err != nil {
		return err
	}
	r := reviseTo(nodes, old)
	if len(r.gone)+len(r.added) > len(nodes)/2 {
		return errNotRevised
	}
	a.spareUses(dir)
	if err := os.Rename(dir, remains); err != nil {
		return err
	}
	// No change may reach the disk while the tree still has its old name there.
	if err := durable.SyncDir(a.store.path(snapshotsDir)); err != nil {
		return err
	}
	oldRoot := filepath.Join(remains, rootDir)
	if err := r.apply(oldRoot, remains); err != nil {
		return err
	}
	return os.Rename(oldRoot, root)
}

// spareUses keeps what only the old snapshot needs for as long as that would have kept it, so that it can be composed again offline.
func (a assembly) spareUses(old string) {
	uses, _ := readFile(filepath.Join(old, usesFile)) // at worst they are collected early
	now := time.Now()
	for use := range strings.FieldsSeq(string(uses)) {
		if !a.draft.uses[use] {
			_ = os.Chtimes(a.store.path(use), now, now)
		}
	}
}

// apply moves what is gone to remains. Deleting it can wait, and takes the disk's time for each file and folder.
func (r revision) apply(root, remains string) error {
	f, err := openFolder(root)
	if err != nil {
		return err
	}
	defer f.Close()
	moved := map[string]bool{}
	for i, e := range r.gone {
		moved[e.path] = true
		if moved[parentOf(e.path)] {
			continue
		}
		if err := unix.Renameat(f.fd, e.path, unix.AT_FDCWD, filepath.Join(remains, strconv.Itoa(i))); err != nil {
			return f.failed("remove", e.path, err)
		}
	}
	if err := f.fill(r.added); err != nil {
		return err
	}
	for _, path := range r.touched {
		if err := f.touch(path); err != nil {
			return f.failed("touch", path, err)
		}
	}
	return nil
}

// touch leaves alone a file that the last snapshot had linked with the same bytes, since others share it. The tree is then built anew.
func (f *folder) touch(path string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(f.fd, path, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if stat.Nlink > 1 {
		return errNotRevised
	}
	return unix.UtimesNanoAt(f.fd, path, nil, unix.AT_SYMLINK_NOFOLLOW)
}
