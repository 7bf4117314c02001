// Package durable holds the file operations that state relies on to survive a crash or a concurrent run.
//
// Use [WriteFile] for what must not be lost, [Remember] for what can be worked out again, [Stage] for work in progress,
// and [Format] to mark a folder's version. [Lock] uses flock, which the kernel releases when a process dies, so no lock
// goes stale.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// WriteFile replaces path atomically, and has it on disk before it returns.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, data, perm, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	return SyncDir(dir)
}

// Remember writes a shortcut. Its reader must treat a torn or missing one as absent, so it is not synced and cannot fail.
func Remember(path string, data []byte) {
	if os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.Remove(path) // ext4 writes out at once a file that was cut short and written again
		_ = os.WriteFile(path, data, 0o600)
	}
}

// SyncDir makes the renames in dir durable.
func SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Ways to lock. Add NoWait to fail with ErrBusy where Lock would block.
const (
	Shared    = unix.LOCK_SH
	Exclusive = unix.LOCK_EX
	NoWait    = unix.LOCK_NB
)

// ErrBusy means that another process holds the lock.
var ErrBusy error = unix.EWOULDBLOCK

// Lock locks an existing file or folder until the result is closed. Whoever
// deletes a locked path holds it exclusively, so a lock won on a path that was
// deleted meanwhile is reported as fs.ErrNotExist.
func Lock(path string, how int) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err = Relock(f, how); err == nil {
		err = stillAt(f, path)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// LockDir is Lock for a folder that is created if it is missing.
func LockDir(path string, how int) (*os.File, error) {
	for {
		f, err := Lock(path, how)
		if !errors.Is(err, fs.ErrNotExist) {
			return f, err
		}
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, err
		}
	}
}

// Relock changes the lock on f. A failed attempt gives up the old lock.
func Relock(f *os.File, how int) error {
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func stillAt(f *os.File, path string) error {
	held, err := f.Stat()
	if err != nil {
		return err
	}
	current, err := os.Stat(path)
	if err == nil && !os.SameFile(held, current) {
		return fs.ErrNotExist
	}
	return err
}

// RemoveAll is os.RemoveAll for trees with read-only folders, which tools leave behind.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	// Through a Root, so that a link swapped in meanwhile cannot lead chmod outside.
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), filepath.Base(path), func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700) // what stays unwritable is reported by the removal
		}
		return nil
	})
	return os.RemoveAll(path)
}
