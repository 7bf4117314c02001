package upstream

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
)

// The modes in a tree of git's.
const (
	fileMode    = "100644"
	programMode = "100755"
	symlinkMode = "120000"
	folderMode  = "40000"
	linkMode    = "160000"
)

// EmptyCopy makes one in an empty folder, for Restore to fill.
func EmptyCopy(dir string) (*Copy, error) {
	return &Copy{dir: dir}, errors.Join(os.MkdirAll(dir+"/objects", 0o700), os.MkdirAll(dir+"/refs/heads", 0o700))
}

// Restore adds one commit of a checkout, without its history. Its files come from the checkout's archive, so
// this needs no network, and the copy gets no byte that the archive's digest and the checkout do not cover.
func (c *Copy) Restore(archive io.Reader, checkout Checkout, commit CheckedOut) error {
	prefix := folderPrefix(commit.Path)
	root := &treeEntry{mode: folderMode}
	for _, other := range checkout {
		if folder, below := strings.CutPrefix(other.Path, prefix); below && folder != "" {
			root.add(folder, &treeEntry{mode: linkMode, id: other.ID})
		}
	}
	if err := c.restoreFiles(tar.NewReader(archive), archiveTop+prefix, root); err != nil {
		return err
	}
	if err := c.writeTree(root); err != nil {
		return err
	}
	id, err := c.writeObject("commit", int64(len(commit.Object)), bytes.NewReader(commit.Object))
	if err != nil {
		return err
	}
	if id != commit.ID || !bytes.HasPrefix(commit.Object, []byte("tree "+root.id+"\n")) {
		return problem.Refuse("commit %.12s: the approved files do not make up its tree", commit.ID)
	}
	if err := c.restoreTag(commit.Tag); err != nil {
		return err
	}
	shallow, _ := os.ReadFile(c.dir + "/shallow") // the first commit finds none
	branch := "refs/heads/approved-" + id
	return errors.Join(
		os.WriteFile(c.dir+"/shallow", append(shallow, id+"\n"...), 0o600),
		os.WriteFile(c.dir+"/"+branch, []byte(id+"\n"), 0o600),
		os.WriteFile(c.dir+"/HEAD", []byte("ref: "+branch+"\n"), 0o600),
	)
}

func (c *Copy) restoreTag(tag []byte) error {
	if tag == nil {
		return nil
	}
	id, err := c.writeObject("tag", int64(len(tag)), bytes.NewReader(tag))
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(c.dir+"/refs/tags", 0o700), os.WriteFile(c.dir+"/refs/tags/approved-"+id, []byte(id+"\n"), 0o600))
}

func (c *Copy) restoreFiles(files *tar.Reader, prefix string, root *treeEntry) error {
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := filetree.CheckPath(header.Name); err != nil {
			return problem.Refuse("the commit: %w", err)
		}
		name, below := strings.CutPrefix(header.Name, prefix)
		entry := &treeEntry{mode: fileMode}
		content := io.Reader(files)
		switch {
		case !below:
			continue
		case header.Typeflag == tar.TypeSymlink:
			entry.mode = symlinkMode
			header.Size = int64(len(header.Linkname))
			content = strings.NewReader(header.Linkname)
		case header.Typeflag != tar.TypeReg:
			continue
		case header.Mode&0o100 != 0:
			entry.mode = programMode
		}
		if !root.add(name, entry) {
			continue
		}
		if entry.id, err = c.writeObject("blob", header.Size, content); err != nil {
			return err
		}
	}
}

// A treeEntry is a file, a submodule, or a folder with its entries.
type treeEntry struct {
	mode, id string
	entries  map[string]*treeEntry
}

// add reports false for a name in a submodule, which belongs to another commit.
func (t *treeEntry) add(name string, entry *treeEntry) bool {
	if t.mode != folderMode {
		return false
	}
	if t.entries == nil {
		t.entries = map[string]*treeEntry{}
	}
	folder, rest, deeper := strings.Cut(name, "/")
	if !deeper {
		t.entries[name] = entry
		return true
	}
	t.entries[folder] = cmp.Or(t.entries[folder], &treeEntry{mode: folderMode})
	return t.entries[folder].add(rest, entry)
}

func (c *Copy) writeTree(tree *treeEntry) (err error) {
	sortedAs := func(name string) string {
		if tree.entries[name].mode == folderMode {
			return name + "/"
		}
		return name
	}
	var content []byte
	for _, name := range slices.SortedFunc(maps.Keys(tree.entries), func(a, b string) int { return cmp.Compare(sortedAs(a), sortedAs(b)) }) {
		entry := tree.entries[name]
		if entry.mode == folderMode {
			if err := c.writeTree(entry); err != nil {
				return err
			}
		}
		if content, err = hex.AppendDecode(fmt.Appendf(content, "%s %s\x00", entry.mode, name), []byte(entry.id)); err != nil {
			return err
		}
	}
	tree.id, err = c.writeObject("tree", int64(len(content)), bytes.NewReader(content))
	return err
}

func (c *Copy) writeObject(kind string, size int64, content io.Reader) (id string, err error) {
	staged, err := os.Create(c.dir + "/staged")
	if err != nil {
		return "", err
	}
	sum := sha1.New()
	compressed, _ := zlib.NewWriterLevel(staged, zlib.NoCompression) // the level is a valid one
	_, err = io.Copy(io.MultiWriter(sum, compressed), io.MultiReader(strings.NewReader(fmt.Sprintf("%s %d\x00", kind, size)), content))
	if err := errors.Join(err, compressed.Close(), staged.Close()); err != nil {
		return "", err
	}
	id = hex.EncodeToString(sum.Sum(nil))
	name := filepath.Join(c.dir, "objects", id[:2], id[2:])
	return id, errors.Join(os.MkdirAll(path.Dir(name), 0o700), os.Rename(staged.Name(), name))
}
