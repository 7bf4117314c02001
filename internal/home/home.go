// Package home keeps the folders that outlast a run: the private home, /tmp and the scratch folders.
//
// They are kept so that build caches stay warm. But a command can copy a package into them, and such a copy must
// neither outlive its approval nor reach another project. There are three rules.
//
//   - A home belongs to a project and not to its path. See [Identify].
//   - Nobody can tell a copy of a package from a cache. So a home notes each manifest that was used with it, and is
//     replaced by an empty one when one of those is no longer accepted. See [Open].
//   - The places from which programs load packages unasked are cleared before each run. See [Home.Clear].
//
// A run calls Open, plans its mounts from folders in [Home.Dir], calls Clear, and calls Close when it has ended.
//
// On disk, an owner's folder holds the note, and a subfolder for each home that the owner has had. No sandbox sees
// the note. A home is replaced by naming another subfolder in the note, so a run that is still going keeps the old one,
// and a crash leaves one or the other whole.
//
// Each run locks the owner's folder, and whoever deletes in it holds that lock exclusively. The note has a lock of its own.
package home

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/manifest"
)

// Folder is the one in [Home.Dir] that a command sees as its home.
const Folder = "home"

// A Request says whose home is wanted, and for what.
type Request struct {
	// Dir is the owner's folder. It need not exist.
	Dir string
	// Lookups is a folder for shortcuts, which all owners share.
	Lookups string
	// Project is what Identify returned. It is empty if the owner is no project.
	Project string
	// HoldsData says that the home has the user's data, as a plugin's does, and not just caches.
	// What would be deleted is then set aside, and an approval that has merely lapsed does not cost the home.
	HoldsData bool
	// Manifests are those that the run will use. The caller has just found them accepted.
	Manifests []*manifest.Verified
	// TrustVersion changes whenever the trust repository does. If it is empty, no verdict is remembered.
	TrustVersion string
	// Trust returns the repository, no older than TrustVersion. A warm run does not call it.
	Trust func() (Trust, error)
}

// A Home is one run's hold on the folders that it keeps.
type Home struct {
	// Dir is where to put those folders. The names "note", "manifests" and "aside" are taken.
	Dir string
	// Notice, if set, is a line that tells the user why the home is empty.
	Notice string

	owner     string // the owner's folder
	folder    string // Dir, relative to owner
	lookups   string
	holdsData bool
	lock      *os.File
	// alone says that the lock is exclusive: no other run is going, and none can start.
	alone bool
}

// Open returns the owner's home, or an empty one if that may hold what the run must not have.
// The owner's other runs may wait until Clear or Close is called.
func Open(r Request) (*Home, error) {
	h := &Home{owner: r.Dir, lookups: r.Lookups, holdsData: r.HoldsData}
	var err error
	h.lock, err = durable.LockDir(r.Dir, durable.Exclusive|durable.NoWait)
	h.alone = err == nil
	if errors.Is(err, durable.ErrBusy) {
		h.lock, err = durable.LockDir(r.Dir, durable.Shared)
	}
	if err != nil {
		return nil, err
	}
	now := time.Now()
	_ = os.Chtimes(r.Dir, now, now) // at worst it is collected early
	if err := h.choose(r, now); err != nil {
		h.Close()
		return nil, err
	}
	if h.alone && !h.holdsData {
		h.removeReplaced()
	}
	return h, nil
}

// Close lets go of the home.
func (h *Home) Close() { _ = h.lock.Close() }

// Use notes a manifest that was not known when the home was opened. Calls may overlap.
func (h *Home) Use(m *manifest.Verified) error {
	lock, err := lockNote(h.owner)
	if err != nil {
		return err
	}
	defer lock.Close()
	n := readNote(Request{Dir: h.owner})
	if n.Folder != h.folder {
		return nil // this home has been replaced, and no later run gets it
	}
	return n.add(h.owner, h.lookups, []*manifest.Verified{m})
}

// choose settles which subfolder is the home, and notes the run's manifests before the run can copy from them.
func (h *Home) choose(r Request, now time.Time) error {
	lock, err := lockNote(h.owner)
	if err != nil {
		return err
	}
	defer lock.Close()
	n := readNote(r)
	reason, err := n.objection(r, now)
	if err != nil {
		return err
	}
	if reason != "" {
		old := filepath.Join(h.owner, n.Folder, Folder)
		n = newNote(r, rand.Text())
		h.Notice = "starting with an empty home, /tmp and scratch folders, because " + reason
		if h.holdsData {
			h.Notice += fmt.Sprintf("; copy what you need from %s to %s", old, filepath.Join(h.owner, n.Folder, Folder))
		}
	}
	h.folder = n.Folder
	h.Dir = filepath.Join(h.owner, n.Folder)
	return n.add(h.owner, h.lookups, r.Manifests)
}

// removeReplaced deletes the homes that the note no longer names. What it cannot delete, no run mounts.
func (h *Home) removeReplaced() {
	entries, _ := os.ReadDir(h.owner)
	for _, entry := range entries {
		if name := entry.Name(); name != h.folder && name != noteDir {
			_ = durable.RemoveAll(filepath.Join(h.owner, name))
		}
	}
}
