package treestore

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/manifest"
)

// A Draft describes a snapshot before it exists. Paths are relative to the
// lockfile's folder, parents are implied, and a later entry replaces an earlier
// one. Mistakes are reported by [Store.Compose].
type Draft struct {
	nodes  map[string]node
	mounts []string
	uses   map[string]bool // blobs and units, as paths in the store
	pins   func(manifest.Digest) bool
	err    error
}

// maxNodes bounds a snapshot, since a lockfile can have one archive installed in many places.
const maxNodes = 5_000_000

var errTooMany = fmt.Errorf("%w the snapshot: it has more than %d files and folders, which is the limit", manifest.ErrRefused, maxNodes)

type node struct {
	entry
	source string // a file to link to, or a link's target
	copied bool   // the source has another mode or other bytes
	head   []byte // for a copy: bytes in place of the source's first skip bytes
	skip   int64
}

func (d *Draft) add(n node) {
	if !validPath(n.path) {
		d.fail(fmt.Errorf("%w the path %q: it leaves the snapshot", manifest.ErrRefused, n.path))
	}
	if err := filetree.CheckPath(n.path); err != nil {
		d.fail(fmt.Errorf("%w the snapshot: %w", manifest.ErrRefused, err))
	}
	if len(d.nodes) >= maxNodes {
		d.fail(errTooMany)
		return
	}
	d.nodes[n.path] = n
}

// fail keeps the first mistake, for Compose to report.
func (d *Draft) fail(err error) { d.err = cmp.Or(d.err, err) }

// Link adds the unit's file of the given name at path.
func (d *Draft) Link(path string, unit *Unit, name string) {
	number, ok := unit.numbers[name]
	if !ok {
		d.fail(fmt.Errorf("%s: %w", name, fs.ErrNotExist))
		return
	}
	if key := unitsDir + "/" + filepath.Base(unit.dir); !d.uses[key] {
		if !d.pins(unit.blob) {
			d.fail(fmt.Errorf("%w %s: the manifest does not pin it", manifest.ErrRefused, unit.blob.Short()))
		}
		d.uses[key] = true
		d.uses[blobsDir+"/"+fileName(unit.blob)] = true
	}
	n := node{entry: unit.entries[number], source: unit.location(number)}
	n.path = path
	d.add(n)
}

// Amend sets the mode of a file that Link added, and lets edit replace its
// first bytes (up to 2048). It reports whether there is such a file.
func (d *Draft) Amend(path string, mode fs.FileMode, edit func(head []byte) []byte) bool {
	n, ok := d.nodes[path]
	if !ok || n.kind != kindFile || n.copied {
		return ok && n.kind == kindFile
	}
	f, err := os.Open(n.source)
	if err != nil {
		d.fail(err)
		return false
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 2048))
	n.skip = int64(len(head))
	n.head = edit(bytes.Clone(head))
	if n.copied = mode != n.mode || !bytes.Equal(head, n.head); n.copied && err == nil {
		h := sha256.New()
		err = copyHashed(io.Discard, io.MultiReader(bytes.NewReader(n.head), f), h)
		n.mode = mode.Perm()
		n.sum = hex.EncodeToString(h.Sum(nil))
		d.nodes[path] = n
	}
	d.fail(err)
	return true
}

// Write adds a file with the given mode and bytes.
func (d *Draft) Write(path string, mode fs.FileMode, data []byte) {
	d.add(node{entry: entry{kindFile, mode.Perm(), sumOf(data), path}, copied: true, head: data})
}

// Symlink adds a symbolic link.
func (d *Draft) Symlink(path, target string) {
	d.add(node{entry: linkEntry(path, target), source: target})
}

// Folder adds a folder.
func (d *Draft) Folder(path string) { d.add(node{entry: dirEntry(path)}) }

// Mount adds a folder that a run mounts at the same path in the project.
func (d *Draft) Mount(path string) {
	d.Folder(path)
	if !slices.Contains(d.mounts, path) {
		d.mounts = append(d.mounts, path)
	}
}

// Mounts returns the folders that Mount has added.
func (d *Draft) Mounts() []string { return slices.Clone(d.mounts) }

// Paths returns what has been added so far, in no order, and without the implied folders.
func (d *Draft) Paths() []string { return slices.Collect(maps.Keys(d.nodes)) }

// sorted adds the implied folders. Since every parent must be a folder, nothing is ever written through a link.
func (d *Draft) sorted() ([]node, error) {
	if d.err != nil {
		return nil, d.err
	}
	for _, child := range d.Paths() {
		for dir := path.Dir(child); dir != "."; dir = path.Dir(dir) {
			if parent, exists := d.nodes[dir]; exists {
				if parent.kind != kindDir {
					return nil, fmt.Errorf("%w the path %q: %q is not a folder", manifest.ErrRefused, child, dir)
				}
				break
			}
			d.nodes[dir] = node{entry: dirEntry(dir)}
		}
		if len(d.nodes) > maxNodes {
			return nil, errTooMany
		}
	}
	return slices.SortedFunc(maps.Values(d.nodes), func(a, b node) int { return strings.Compare(a.path, b.path) }), nil
}

// build creates the nodes under root.
func build(root string, nodes []node) error {
	if err := errors.Join(os.Mkdir(root, 0o755), os.Chmod(root, 0o755)); err != nil {
		return err
	}
	folder, err := os.Open(root)
	if err != nil {
		return err
	}
	defer folder.Close()
	at := int(folder.Fd())
	if err := makeFolders(at, nodes); err != nil {
		return err
	}
	place := func(n node) (err error) {
		switch {
		case n.kind == kindLink:
			err = unix.Symlinkat(n.source, at, n.path)
		case n.kind == kindFile && !n.copied:
			// A file can have only so many links, and some file systems have none.
			if err = unix.Linkat(unix.AT_FDCWD, n.source, at, n.path, 0); errors.Is(err, unix.EMLINK) || errors.Is(err, unix.EPERM) {
				n.head = nil
				n.skip = 0
				err = n.copyInto(folder)
			}
		}
		if err != nil {
			return &fs.PathError{Op: "link", Path: n.path, Err: err}
		}
		return nil
	}
	if err := inParallel(len(nodes), func(i int) error { return place(nodes[i]) }); err != nil {
		return err
	}
	// Written files come last: npm trusts its record of node_modules only if no folder is newer.
	for _, written := range []bool{false, true} {
		for _, n := range nodes {
			if n.copied && written == (n.source == "") {
				if err := n.copyInto(folder); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// makeFolders goes level by level, so that parents exist while the folders of one level are made in parallel.
func makeFolders(at int, nodes []node) error {
	levels := map[int][]string{}
	for _, n := range nodes {
		if n.kind == kindDir {
			depth := strings.Count(n.path, "/")
			levels[depth] = append(levels[depth], n.path)
		}
	}
	for depth := range len(levels) {
		level := levels[depth]
		err := inParallel(len(level), func(i int) error {
			if err := errors.Join(unix.Mkdirat(at, level[i], 0o755), unix.Fchmodat(at, level[i], 0o755, 0)); err != nil {
				return &fs.PathError{Op: "mkdir", Path: level[i], Err: err}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (n node) copyInto(folder *os.File) error {
	content := io.Reader(bytes.NewReader(n.head))
	if n.source != "" {
		f, err := os.Open(n.source)
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err := f.Seek(n.skip, io.SeekStart); err != nil {
			return err
		}
		content = io.MultiReader(content, f)
	}
	_, err := createFile(folder, n.path, n.mode, content)
	return err
}
