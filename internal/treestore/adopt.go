package treestore

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Adopt describes what a tool has made of a copy of base, in dir. Only the
// mounted folders count. Unchanged files are shared with base, and modes lose
// setuid and write access for others. Nothing may write to dir any more.
func (d *Draft) Adopt(dir string, base *Snapshot) error {
	entries, err := d.buildOn(base)
	if err != nil {
		return err
	}
	// Scanned as a whole, so that a link in place of a mounted folder is never followed.
	found, err := scan(dir)
	if err != nil {
		return err
	}
	for _, e := range found {
		if !slices.ContainsFunc(base.ref.Mounts, func(mount string) bool { return strings.HasPrefix(e.path, mount+"/") }) {
			continue
		}
		if i, known := slices.BinarySearchFunc(entries, e, byPath); known && e.kind == kindFile && entries[i] == e {
			d.add(node{entry: e, source: filepath.Join(base.Dir(), e.path)})
		} else if err := d.addFound(e, filepath.Join(dir, e.path)); err != nil {
			return err
		}
	}
	return nil
}

// AdoptFolder adds at path what a tool has left in dir, as Adopt would, except for the entries of dir that keeps refuses.
// If dir is a link, it adds nothing.
func (d *Draft) AdoptFolder(path, dir string, keeps func(name string) bool) error {
	found, err := scan(dir)
	if err != nil {
		return err
	}
	for _, e := range found {
		if top, _, _ := strings.Cut(e.path, "/"); !keeps(top) {
			continue
		}
		source := filepath.Join(dir, e.path)
		e.path = path + "/" + e.path
		if err := d.addFound(e, source); err != nil {
			return err
		}
	}
	return nil
}

// addFound adds a copy of what scan has found at source.
func (d *Draft) addFound(e entry, source string) (err error) {
	n := node{entry: e, source: source}
	switch e.kind {
	case kindDir:
		n.entry = dirEntry(e.path)
	case kindLink:
		n.source, err = os.Readlink(source)
	default:
		n.mode = e.mode&0o111 | 0o644
		n.copied = true
	}
	d.add(n)
	return err
}

// Include adds all that another snapshot holds.
func (d *Draft) Include(other *Snapshot) error {
	entries, err := d.buildOn(other)
	if err != nil {
		return err
	}
	for _, e := range entries {
		n := node{entry: e, source: filepath.Join(other.Dir(), e.path)}
		if e.kind == kindLink {
			if n.source, err = os.Readlink(n.source); err != nil {
				return err
			}
		}
		d.add(n)
	}
	return nil
}

// buildOn takes over a snapshot's mounted folders and its hold on blobs, and returns its entries.
func (d *Draft) buildOn(base *Snapshot) ([]entry, error) {
	uses, err := os.ReadFile(filepath.Join(base.dir, usesFile))
	if err != nil {
		return nil, err
	}
	for use := range strings.FieldsSeq(string(uses)) {
		d.uses[use] = true
	}
	for _, mount := range base.ref.Mounts {
		d.Mount(mount)
	}
	return readIndex(base.dir)
}
