package view

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/statedir"
)

// holdMountPoint makes sure that a folder of the project exists until the run ends.
func (p *planner) holdMountPoint(target string) (present bool, err error) {
	if !p.table.shows(target) && p.StandIn == "" {
		return true, nil // the sandbox makes it in its own root
	}
	return p.view.hold(cmp.Or(p.StandIn, p.Project.Root), p.Project.Relative(target))
}

// mountPoints are the folders that a run needs on the host. Every run holds a shared lock
// on each, because removing a mount point detaches the mount even in other namespaces.
type mountPoints struct {
	// notes has a file for each folder that a run has made. It outlives a crash, so that the next run cleans up.
	notes, lastNote string
	held            []*os.File
	// releases undo what was done to mount single files.
	releases []func()
}

func (m *mountPoints) note(path string) string { return filepath.Join(m.notes, statedir.Name(path)) }

func (m *mountPoints) writeNote(path string) error {
	// Another name for a file costs far less than another file.
	if m.lastNote != "" && os.Link(m.lastNote, m.note(path)) == nil {
		return nil
	}
	m.lastNote = m.note(path)
	return errors.Join(os.MkdirAll(m.notes, 0o700), os.WriteFile(m.lastNote, nil, 0o600))
}

// Close removes the folders and files that a run has made, unless another run holds them.
func (m *mountPoints) Close() {
	for _, release := range slices.Backward(m.releases) {
		release()
	}
	byDepth := map[int][]*os.File{}
	for _, lock := range m.held {
		depth := strings.Count(lock.Name(), "/")
		byDepth[depth] = append(byDepth[depth], lock)
	}
	// Removing a folder waits for the disk, so those that cannot lie in one another go together.
	for _, depth := range slices.Backward(slices.Sorted(maps.Keys(byDepth))) {
		const atOnce = 16
		locks := byDepth[depth]
		var removing sync.WaitGroup
		for share := range slices.Chunk(locks[1:], len(locks)/atOnce+1) {
			removing.Go(func() { m.letGo(share) })
		}
		m.letGo(locks[:1])
		removing.Wait()
	}
}

func (m *mountPoints) letGo(locks []*os.File) {
	for _, lock := range locks {
		if durable.Relock(lock, durable.Exclusive|durable.NoWait) == nil && os.Remove(m.note(lock.Name())) == nil {
			removeMountPoint(lock)
		}
		_ = lock.Close()
	}
}

// makeRoomFor grows the table of open files in one step. The kernel makes a program with threads wait for milliseconds at each.
func makeRoomFor(files int) {
	const usual = 32
	if files <= usual {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, files+4*usual); err == nil {
		_ = unix.Close(fd)
	}
}

func (m *mountPoints) hold(base, name string) (present bool, err error) {
	root, err := os.OpenRoot(base)
	if err != nil {
		return false, err
	}
	defer root.Close()
	path := filepath.Join(base, name)
	// Of two locks of its own, neither could become exclusive.
	if slices.ContainsFunc(m.held, func(lock *os.File) bool { return lock.Name() == path }) {
		return true, nil
	}
	for {
		err := root.Mkdir(name, 0o755)
		made := err == nil
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil // a workspace that is not checked out
		}
		if !made && !errors.Is(err, fs.ErrExist) {
			return false, fmt.Errorf("making the mount point %s: %w", name, err)
		}
		if info, err := root.Lstat(name); err == nil && !info.IsDir() {
			return false, problem.Fail("cannot mount packages at %s: it is a symbolic link or a file", path).
				Hint("remove it; provgate needs a folder there, or nothing")
		}
		lock, err := lockFolder(root, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // another run has just removed it
		}
		if err != nil {
			return false, err
		}
		m.held = append(m.held, lock)
		if made {
			return true, m.writeNote(path)
		}
		return true, nil
	}
}

// lockFolder takes a shared lock. A running command may have just swapped the folder for a pipe, or for a link that leads out of root.
func lockFolder(root *os.Root, name string) (*os.File, error) {
	lock, err := root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	err = durable.Relock(lock, durable.Shared)
	held, heldErr := lock.Stat()
	found, foundErr := root.Lstat(name)
	if err = cmp.Or(err, heldErr, foundErr); err == nil && os.SameFile(held, found) {
		return lock, nil
	}
	return nil, errors.Join(cmp.Or(err, fs.ErrNotExist), lock.Close())
}

// removeMountPoint removes the folder that is held, and nothing that the command has since made its path lead to.
func removeMountPoint(held *os.File) {
	path := held.Name()
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return
	}
	defer parent.Close()
	made, _ := held.Stat()
	if found, err := parent.Lstat(filepath.Base(path)); err == nil && os.SameFile(made, found) {
		_ = parent.Remove(filepath.Base(path)) // if somebody has filled it, it is theirs now
	}
}
