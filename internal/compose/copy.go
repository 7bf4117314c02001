package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/treestore"
)

// Copy writes a snapshot into dir, the lockfile's folder, in place of whatever
// is installed there, and returns the folders it wrote. Files are copied, never
// linked. With forEditor only types and package metadata are written, so nothing in the copy can run.
func Copy(snapshot *treestore.Snapshot, dir string, forEditor bool) (written []string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for _, mount := range snapshot.Mounts() {
		if _, err := root.Stat(path.Dir(mount)); errors.Is(err, fs.ErrNotExist) {
			continue // a workspace that is not checked out
		}
		if err := replace(root, mount, filepath.Join(snapshot.Dir(), mount), forEditor); err != nil {
			return written, fmt.Errorf("writing %s: %w", mount, err)
		}
		written = append(written, mount)
	}
	return written, nil
}

// replace swaps the copy in only once it is whole.
func replace(root *os.Root, name, source string, forEditor bool) error {
	// A run would lose its mount with the folder.
	if lock, err := durable.Lock(filepath.Join(root.Name(), name), durable.Exclusive|durable.NoWait); err == nil {
		defer lock.Close()
	} else if errors.Is(err, durable.ErrBusy) {
		return errors.New("a run has it mounted; try again when that has ended")
	}
	if _, err := root.Stat(path.Dir(name)); err != nil {
		return err // such as a link out of the project
	}
	dir, discard, err := durable.Stage(filepath.Join(root.Name(), path.Dir(name)), ".provgate-")
	if err != nil {
		return err
	}
	defer discard()
	staged := path.Join(path.Dir(name), filepath.Base(dir))
	if err := root.Mkdir(staged+"/new", 0o755); err != nil {
		return err
	}
	var skip func(string, fs.DirEntry) bool
	if forEditor {
		skip = runs
	}
	if err := filetree.Copy(filepath.Join(root.Name(), staged, "new"), source, skip); err != nil {
		return err
	}
	if err := root.Rename(name, staged+"/old"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return root.Rename(staged+"/new", name)
}

// runs reports whether an entry is anything but a type declaration or package metadata.
func runs(_ string, entry fs.DirEntry) bool {
	name := entry.Name()
	if !entry.Type().IsRegular() {
		return name == ".bin"
	}
	described := name == "package.json" || (strings.HasPrefix(name, "tsconfig") && strings.HasSuffix(name, ".json"))
	return !described &&
		!slices.ContainsFunc([]string{".d.ts", ".d.mts", ".d.cts", ".pyi"}, func(ending string) bool { return strings.HasSuffix(name, ending) })
}
