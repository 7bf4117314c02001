package treestore

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"strconv"
	"strings"

	"github.com/provgate/provgate/manifest"
)

// A Unit is an artifact's files. They are stored by number, so no name in an
// archive ever reaches the file system.
type Unit struct {
	dir     string
	blob    manifest.Digest
	entries []entry
	numbers map[string]int // of the last entry with each name
}

// An Unpacker reads an archive and calls add for each file in it.
// Of files with one name, the last counts.
type Unpacker func(archive *io.SectionReader, add func(name string, mode fs.FileMode, content io.Reader) error) error

// Unpack returns the files of a blob, unpacking it unless that has been done
// under the same rules, a short word. The unit is usable while the store is held.
func (s *Store) Unpack(d manifest.Digest, rules string, unpack Unpacker) (*Unit, error) {
	dir := s.path(unitsDir, fileName(d+"."+manifest.Digest(rules)))
	if entries, err := readIndex(dir); err == nil {
		return newUnit(dir, d, entries), nil
	}
	hold, err := s.write()
	if err != nil {
		return nil, err
	}
	defer hold.Close()
	var blob *os.File
	if s.holders.takeHashed(d) {
		blob, err = openFile(s.blobPath(d)) // Put has just done what Examine would
	} else {
		blob, err = s.Examine(d)
	}
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	info, err := blob.Stat()
	if err != nil {
		return nil, err
	}
	staged := s.path(tmpDir, "unit-"+rand.Text())
	defer os.RemoveAll(staged)
	folder, err := makeFolder(staged)
	if err != nil {
		return nil, err
	}
	defer folder.Close()

	sum := sha256.New()
	var entries []entry
	err = unpack(io.NewSectionReader(blob, 0, info.Size()), func(name string, mode fs.FileMode, content io.Reader) error {
		if !validPath(name) {
			return fmt.Errorf("%w the path %q: it leaves the package's folder", manifest.ErrRefused, name)
		}
		sum.Reset()
		err := folder.create(strconv.Itoa(len(entries)), mode.Perm(), content, sum)
		entries = append(entries, entry{kindFile, mode.Perm(), hex.EncodeToString(sum.Sum(nil)), name})
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := folder.create(indexFile, 0o600, bytes.NewReader(encodeIndex(entries)), nil); err != nil {
		return nil, err
	}
	if err := publish(staged, dir); err != nil {
		return nil, err
	}
	return newUnit(dir, d, entries), nil
}

func newUnit(dir string, blob manifest.Digest, entries []entry) *Unit {
	u := &Unit{dir, blob, entries, make(map[string]int, len(entries))}
	for i, e := range entries {
		u.numbers[e.path] = i
	}
	return u
}

// Names yields the name of each file once.
func (u *Unit) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for i, e := range u.entries {
			if u.numbers[e.path] == i && !yield(e.path) {
				return
			}
		}
	}
}

// Has reports whether there is a file of that name.
func (u *Unit) Has(name string) bool {
	_, ok := u.numbers[name]
	return ok
}

// Indexed returns the SHA-256 and the mode of one of its files, without opening it.
func (u *Unit) Indexed(name string) (sum string, mode fs.FileMode) {
	e := u.entries[u.numbers[name]]
	return e.sum, e.mode
}

// Open opens one file. Units hold no folders.
func (u *Unit) Open(name string) (fs.File, error) {
	number, ok := u.numbers[name]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return openFile(u.location(number))
}

func (u *Unit) location(number int) string { return u.dir + "/" + strconv.Itoa(number) }

// validPath is fs.ValidPath without the demand for UTF-8, which archives do not meet.
func validPath(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." {
			return false
		}
	}
	return !strings.ContainsRune(name, 0)
}
