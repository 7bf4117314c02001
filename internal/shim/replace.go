package shim

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/provgate/provgate/internal/durable"
)

// stagingName is the folder in which a file is made, beside its place. The name is fixed, so that what a crash has left
// in the user's home or on PATH is found again. Whoever uses it must therefore hold a lock.
const stagingName = ".provgate-staging"

func sweep(dir string) { _ = os.RemoveAll(filepath.Join(dir, stagingName)) } // what stays is swept next time

// replace has create put a new file at path, by way of a folder beside it.
func replace(path string, create func(staging string) error) error {
	dir := filepath.Dir(path)
	staging := filepath.Join(dir, stagingName)
	sweep(dir)
	if err := os.MkdirAll(staging, 0o700); err != nil {
		return err
	}
	defer sweep(dir)
	return create(staging)
}

// replaceFile keeps the mode of a file that exists.
func replaceFile(path string, content []byte, mode fs.FileMode) error {
	return replace(path, func(staging string) error {
		if err := renameio.WriteFile(path, content, mode, renameio.WithTempDir(staging)); err != nil {
			return err
		}
		return durable.SyncDir(filepath.Dir(path))
	})
}

// A Folder is the shims' folder, which nobody else changes until it is closed.
type Folder struct{ lock *os.File }

// LockFolder waits for whoever is changing the shims' folder. It makes one that is missing.
func LockFolder(path string) (*Folder, error) {
	lock, err := durable.LockDir(path, durable.Exclusive)
	if err != nil {
		return nil, err
	}
	sweep(path)
	return &Folder{lock}, nil
}

// Close lets the next one in.
func (f *Folder) Close() error { return f.lock.Close() }

// WriteProgram puts a script there, whole or not at all.
func (f *Folder) WriteProgram(name string, script []byte) error {
	return replaceFile(filepath.Join(f.lock.Name(), name), script, 0o755)
}

// link makes a shim lead to target. It leaves alone what is no shim.
func (f *Folder) link(name, target string) error {
	link := filepath.Join(f.lock.Name(), name)
	current, err := os.Readlink(link)
	if errors.Is(err, fs.ErrNotExist) {
		return os.Symlink(target, link)
	}
	if current == target || !isOurs(link) {
		return nil
	}
	return replace(link, func(staging string) error {
		staged := filepath.Join(staging, name)
		if err := os.Symlink(target, staged); err != nil {
			return err
		}
		return os.Rename(staged, link)
	})
}
