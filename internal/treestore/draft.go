package treestore

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/manifest"
)

// A Draft describes a snapshot before it exists. Paths are relative to the
// lockfile's folder, parents are implied, and a later entry replaces an earlier
// one. Mistakes are reported by [Store.Compose].
type Draft struct {
	nodes   []*node
	inOrder int // how many of the first nodes are sorted
	at      map[string]*node
	series  string
	mounts  []string
	uses    map[string]bool // blobs and units, as paths in the store
	pins    func(manifest.Digest) bool
	linked  *Unit // the last one, which has been checked against pins
	err     error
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

// isWritten reports whether the node is a file with no source.
func (n *node) isWritten() bool { return n.copied && n.source == "" }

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
	if earlier, taken := d.at[n.path]; taken {
		*earlier = n
		return
	}
	d.at[n.path] = &n
	d.nodes = append(d.nodes, &n)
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
	if unit != d.linked {
		if !d.pins(unit.blob) {
			d.fail(fmt.Errorf("%w %s: the manifest does not pin it", manifest.ErrRefused, unit.blob.Short()))
		}
		d.linked = unit
		d.uses[unitsDir+"/"+filepath.Base(unit.dir)] = true
		d.uses[blobsDir+"/"+fileName(unit.blob)] = true
	}
	n := node{entry: unit.entries[number], source: unit.location(number)}
	n.path = path
	d.add(n)
}

// Amend sets the mode of a file that Link added, and lets edit replace its
// first bytes (up to 2048). It reports whether there is such a file.
func (d *Draft) Amend(path string, mode fs.FileMode, edit func(head []byte) []byte) bool {
	n, ok := d.at[path]
	if !ok || n.kind != kindFile || n.copied {
		return ok && n.kind == kindFile
	}
	f, err := openFile(n.source)
	if err != nil {
		d.fail(err)
		return false
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 2048))
	edited := edit(bytes.Clone(head))
	if err == nil && (mode != n.mode || !bytes.Equal(head, edited)) {
		h := sha256.New()
		err = copyHashed(io.Discard, io.MultiReader(bytes.NewReader(edited), f), h)
		n.copied = true
		n.skip = int64(len(head))
		n.head = edited
		n.mode = mode.Perm()
		n.sum = hex.EncodeToString(h.Sum(nil))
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

// Paths returns what has been added so far, sorted, and without the implied folders.
func (d *Draft) Paths() []string {
	d.sort()
	paths := make([]string, len(d.nodes))
	for i, n := range d.nodes {
		paths[i] = n.path
	}
	return paths
}

// sort sorts the nodes that were added since it last did, and merges them with the others.
func (d *Draft) sort() {
	earlier := d.nodes[:d.inOrder]
	later := d.nodes[d.inOrder:]
	slices.SortFunc(later, func(a, b *node) int { return strings.Compare(a.path, b.path) })
	merged := make([]*node, 0, len(d.nodes))
	for _, n := range later {
		before, _ := slices.BinarySearchFunc(earlier, n.path, nodeAt)
		merged = append(append(merged, earlier[:before]...), n)
		earlier = earlier[before:]
	}
	d.nodes = append(merged, earlier...)
	d.inOrder = len(d.nodes)
}

func nodeAt(n *node, path string) int { return strings.Compare(n.path, path) }

// sorted adds the implied folders. Since every parent must be a folder, nothing is ever written through a link.
func (d *Draft) sorted() ([]*node, error) {
	if d.err != nil {
		return nil, d.err
	}
	checked := "" // neighbours have one parent
	for _, child := range d.nodes {
		if parentOf(child.path) == checked {
			continue
		}
		checked = parentOf(child.path)
		for dir := parentOf(child.path); dir != ""; dir = parentOf(dir) {
			parent, exists := d.at[dir]
			if exists && parent.kind != kindDir {
				return nil, fmt.Errorf("%w the path %q: %q is not a folder", manifest.ErrRefused, child.path, dir)
			}
			if exists {
				break
			}
			d.Folder(dir)
		}
		if d.err != nil {
			return nil, d.err
		}
	}
	d.sort()
	return d.nodes, nil
}

func parentOf(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }
