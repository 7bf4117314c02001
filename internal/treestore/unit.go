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
	"sync/atomic"

	"github.com/provgate/provgate/manifest"
)

// A Unit is an artifact's files. They are stored by number, so no name in an
// archive ever reaches the file system.
type Unit struct {
	dir     string
	blob    manifest.Digest
	entries []entry
	numbers map[string]int // of the last entry with each name
	// lastRead is usually the file in which a package describes itself, which several checks read.
	lastRead atomic.Pointer[smallFile]
}

type smallFile struct {
	name    string
	content []byte
}

// An Unpacker reads an archive and calls add for each file in it.
// Of files with one name, the last counts.
type Unpacker func(archive *io.SectionReader, add func(name string, mode fs.FileMode, content io.Reader) error) error

// Unpack returns the files of a blob, unpacking it unless that has been done
// under the same rules, a short word. The unit is usable while the store is held.
func (s *Store) Unpack(d manifest.Digest, rules string, unpack Unpacker) (*Unit, error) {
	if unit, err := s.Units.Find(d, rules); err == nil {
		return unit, nil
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
	dir := s.Units.path(d, rules)
	if err := publish(staged, dir); err != nil {
		return nil, err
	}
	return s.Units.opened(dir, d, entries), nil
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

// ReadFile returns the first bytes of one file, up to limit.
func (u *Unit) ReadFile(name string, limit int64) ([]byte, error) {
	const small = 16 << 10
	if last := u.lastRead.Load(); last != nil && last.name == name && int64(len(last.content)) <= limit {
		return bytes.Clone(last.content), nil
	}
	number, ok := u.numbers[name]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	content, err := readUpTo(u.location(number), limit)
	if err == nil && int64(len(content)) < min(limit, small) {
		u.lastRead.Store(&smallFile{name, bytes.Clone(content)})
	}
	return content, err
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
