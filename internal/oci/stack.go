package oci

import (
	"archive/tar"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

const (
	whiteout = ".wh."
	opaque   = whiteout + whiteout + ".opq"
	// maxLinks is how many the kernel follows in one path.
	maxLinks = 40
)

// A node is a folder, a symbolic link or a file in the stacked layers. They are stacked in memory, so no link is ever followed on disk.
type node struct {
	children map[string]*node
	target   string
	// layer is the one that it comes from, and name what a file is called there.
	layer *treestore.Unit
	name  string
	// content is that of a file which provgate adds.
	content []byte
	// implied counts, in the root, the folders that paths have made on their way. Links can multiply those of a layer.
	implied int
}

func newFolder() *node { return &node{children: map[string]*node{}} }

// find follows a path from the root. It returns nil for one that does not exist; with create, it makes the
// folders. No honest layer writes through a link of its own, which is how archives escape other unpackers.
func (root *node) find(name string, create bool, layer *treestore.Unit) (*node, error) {
	trail := []*node{root}
	parts := strings.Split(name, "/")
	for links := 0; len(parts) > 0; {
		part := parts[0]
		here := trail[len(trail)-1]
		parts = parts[1:]
		switch next := here.children[part]; {
		case part == "" || part == ".":
		case part == ".." && len(trail) == 1:
			return nil, problem.Refuse("the layer: the path %q leaves the image's root through a link", name)
		case part == "..":
			trail = trail[:len(trail)-1]
		case next != nil && next.target != "":
			links++
			if links > maxLinks || next.layer == layer {
				return nil, problem.Refuse("the layer: the path %q could leave the image's root through a link of its own", name)
			}
			parts = append(strings.Split(next.target, "/"), parts...)
			if path.IsAbs(next.target) {
				trail = trail[:1]
			}
		case create && (next == nil || next.children == nil):
			root.implied++
			if root.implied > filetree.MaxFolders || len(trail) > filetree.MaxDepth {
				return nil, problem.Refuse("the layer: the path %.100q leads past the limits of %d folders, or %d in depth",
					name, filetree.MaxFolders, filetree.MaxDepth)
			}
			here.children[part] = newFolder()
			trail = append(trail, here.children[part])
		case next == nil:
			return nil, nil
		default:
			trail = append(trail, next)
		}
	}
	return trail[len(trail)-1], nil
}

// stack applies a layer. Its whiteouts come first, since they hide only what lies beneath it.
func (root *node) stack(layer *treestore.Unit) error {
	entries, err := readListing(layer)
	if err != nil {
		return err
	}
	replaced := map[string]bool{}
	for _, e := range entries {
		dir, base := path.Split(string(e.Name))
		if !strings.HasPrefix(base, whiteout) {
			if e.Kind == tar.TypeDir {
				replaced[string(e.Name)] = true
			}
			continue
		}
		if root.isNew(dir, replaced) {
			continue
		}
		if parent, err := root.find(dir, false, layer); err != nil {
			return err
		} else if parent != nil && base == opaque {
			clear(parent.children)
		} else if parent != nil {
			delete(parent.children, strings.TrimPrefix(base, whiteout))
		}
	}
	for number, e := range entries {
		if err := root.add(e, layer, strconv.Itoa(number)); err != nil {
			return err
		}
	}
	return nil
}

// isNew reports whether a folder on the way replaces a link, which must not lead its whiteouts elsewhere.
func (root *node) isNew(dir string, folders map[string]bool) bool {
	way := ""
	for part := range strings.SplitSeq(strings.Trim(dir, "/"), "/") {
		way += "/" + part
		root = root.child(part)
		if root != nil && root.children == nil {
			return folders[way]
		}
	}
	return false
}

func (root *node) add(e entry, layer *treestore.Unit, number string) error {
	dir, base := path.Split(string(e.Name))
	if base == "" || strings.Contains(dir, "/"+whiteout) || e.Kind == tar.TypeXGlobalHeader {
		return nil
	}
	parent, err := root.find(dir, true, layer)
	switch before := parent.child(base); {
	case err != nil || strings.HasPrefix(base, whiteout):
	case e.Kind == tar.TypeDir:
		if before == nil || before.children == nil {
			parent.children[base] = newFolder()
		}
	case e.Kind == tar.TypeReg:
		parent.children[base] = &node{layer: layer, name: number}
	case e.Kind == tar.TypeSymlink && len(e.Target) > 0:
		parent.children[base] = &node{layer: layer, target: string(e.Target)}
	case e.Kind == tar.TypeLink:
		dir, name := path.Split(path.Clean("/" + string(e.Target)))
		folder, err := root.find(dir, false, layer)
		original := folder.child(name)
		if err != nil || original == nil || original.children != nil {
			return problem.Refuse("the layer: its entry %q is a hard link to %q, which is no file of the image", e.Name, e.Target)
		}
		parent.children[base] = original
	default: // a device or a pipe
		delete(parent.children, base)
	}
	return err
}

func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	return n.children[name]
}

// read returns the start of a file, or nothing.
func (root *node) read(name string) []byte {
	file, _ := root.find(name, false, nil)
	if file == nil || file.layer == nil {
		return nil
	}
	opened, err := file.layer.Open(file.name)
	if err != nil {
		return nil
	}
	defer opened.Close()
	content, _ := io.ReadAll(io.LimitReader(opened, maxManifest))
	return content
}

// describe adds n and all beneath it to a draft.
func (n *node) describe(draft *treestore.Draft, name string) error {
	switch {
	case len(name) >= filetree.MaxPath:
		return problem.Refuse("the image: the path %.100q is longer than %d bytes", name, filetree.MaxPath)
	case n.target != "":
		draft.Symlink(name, n.target)
	case n.layer != nil:
		draft.Link(name, n.layer, n.name)
	case n.children == nil:
		draft.Write(name, 0o644, n.content)
	default:
		draft.Folder(name)
	}
	for base, child := range n.children {
		if err := child.describe(draft, name+"/"+base); err != nil {
			return err
		}
	}
	return nil
}
