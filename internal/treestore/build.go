package treestore

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

// build creates root, and the sorted nodes under it.
func build(root string, nodes []*node) error {
	f, err := makeFolder(root)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.fill(nodes)
}

// fill creates sorted nodes. Each one's parent is among them, or exists.
func (f *folder) fill(nodes []*node) error {
	// A folder whose contents fall to several workers is made before any of them starts.
	made := make([]bool, len(nodes))
	for i, n := range nodes {
		if n.kind != kindDir || lastBelow(nodes, n.path)/batch == i/batch {
			continue
		}
		if err := f.mkdir(n.path); err != nil {
			return err
		}
		made[i] = true
	}
	err := inParallel(len(nodes), func(i int) error {
		if made[i] || nodes[i].isWritten() {
			return nil
		}
		return f.place(nodes[i])
	})
	if err != nil {
		return err
	}
	// Written files come last: npm trusts its record of node_modules only if no folder is newer.
	for _, n := range nodes {
		if !n.isWritten() {
			continue
		}
		if err := f.place(n); err != nil {
			return err
		}
	}
	return nil
}

// lastBelow returns a position after which no node lies in dir.
func lastBelow(nodes []*node, dir string) int {
	const afterSlash = "0"
	next, _ := slices.BinarySearchFunc(nodes, dir+afterSlash, nodeAt)
	return next - 1
}

func (f *folder) place(n *node) error {
	switch {
	case n.kind == kindDir:
		return f.mkdir(n.path)
	case n.kind == kindLink:
		return f.failed("link", n.path, unix.Symlinkat(n.source, f.fd, n.path))
	case n.copied:
		return f.copy(n)
	}
	err := unix.Linkat(unix.AT_FDCWD, n.source, f.fd, n.path, 0)
	// A file can have only so many links, and some file systems have none.
	if errors.Is(err, unix.EMLINK) || errors.Is(err, unix.EPERM) {
		return f.copy(n)
	}
	return f.failed("link", n.path, err)
}

func (f *folder) copy(n *node) error {
	content := io.Reader(bytes.NewReader(n.head))
	if n.source != "" {
		source, err := openFile(n.source)
		if err != nil {
			return err
		}
		defer source.Close()
		if _, err := source.Seek(n.skip, io.SeekStart); err != nil {
			return err
		}
		content = io.MultiReader(content, source)
	}
	return f.create(n.path, n.mode, content, nil)
}
