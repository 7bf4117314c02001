package treestore

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/manifest"
)

// An index is this header and one NUL-terminated record per entry:
//
//	KIND MODE SUM PATH
//
// KIND is d, f or l; MODE is octal; SUM is the hex SHA-256 of a file's bytes or
// a link's target, and "-" for a folder. A snapshot's records are sorted by path,
// and its digest is the SHA-256 of its index.
const (
	indexHeader = "provgate index 1\x00"
	indexFile   = "index"

	kindDir, kindFile, kindLink = "d", "f", "l"
)

type entry struct {
	kind string
	mode fs.FileMode
	sum  string
	path string
}

func dirEntry(path string) entry { return entry{kindDir, 0o755, "-", path} }

func linkEntry(path, target string) entry { return entry{kindLink, 0o777, sumOf([]byte(target)), path} }

func sumOf(data []byte) string { return manifest.Sum(data).Hex() }

func byPath(a, b entry) int { return strings.Compare(a.path, b.path) }

func encodeIndex(entries []entry) []byte { return encodeEach(slices.Values(entries)) }

func encodeEach(entries iter.Seq[entry]) []byte {
	size := len(indexHeader)
	for e := range entries {
		size += len("f 644  \x00") + len(e.sum) + len(e.path)
	}
	index := append(make([]byte, 0, size), indexHeader...)
	for e := range entries {
		index = append(append(index, e.kind...), ' ')
		index = append(strconv.AppendUint(index, uint64(e.mode), 8), ' ')
		index = append(append(index, e.sum...), ' ')
		index = append(append(index, e.path...), 0)
	}
	return index
}

func readIndex(dir string) ([]entry, error) {
	raw, err := readFile(filepath.Join(dir, indexFile))
	if err != nil {
		return nil, err
	}
	return decodeIndex(raw)
}

var errDamagedIndex = errors.New("its index is damaged")

func decodeIndex(raw []byte) ([]entry, error) {
	records, ok := strings.CutPrefix(string(raw), indexHeader)
	if !ok || raw[len(raw)-1] != 0 {
		return nil, errDamagedIndex
	}
	entries := make([]entry, 0, strings.Count(records, "\x00"))
	for records != "" {
		var record string
		record, records, _ = strings.Cut(records, "\x00")
		kind, record, _ := strings.Cut(record, " ")
		octal, record, _ := strings.Cut(record, " ")
		sum, path, whole := strings.Cut(record, " ")
		mode, err := strconv.ParseUint(octal, 8, 32)
		if !whole || err != nil {
			return nil, errDamagedIndex
		}
		entries = append(entries, entry{kind, fs.FileMode(mode), sum, path})
	}
	return entries, nil
}

// scan hashes all that lies under root as it is now.
func scan(root string) ([]entry, error) {
	var entries []entry
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if path != root {
			entries = append(entries, entry{path: path[len(root)+1:]})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, byPath)
	return entries, inParallel(len(entries), func(i int) (err error) {
		entries[i], err = measure(filepath.Join(root, entries[i].path), entries[i].path)
		return err
	})
}

// measure returns the entry for the file at location.
func measure(location, path string) (entry, error) {
	info, err := os.Lstat(location)
	if err != nil {
		return entry{}, err
	}
	mode := info.Mode() &^ fs.ModeType
	switch info.Mode().Type() {
	case fs.ModeDir:
		return entry{kindDir, mode.Perm(), "-", path}, nil
	case fs.ModeSymlink:
		target, err := os.Readlink(location)
		return linkEntry(path, target), err
	case 0:
		f, err := openFile(location)
		if err != nil {
			return entry{}, err
		}
		defer f.Close()
		h := sha256.New()
		err = copyHashed(io.Discard, f, h)
		return entry{kindFile, mode, hex.EncodeToString(h.Sum(nil)), path}, err
	}
	return entry{}, fmt.Errorf("%s is neither a file, a folder nor a link", path)
}

// batch is how many neighbours inParallel gives to one worker, which takes them in order.
const batch = 256

// inParallel calls do for 0 to n-1. Neighbours go to one worker, so that workers touch different folders.
func inParallel(n int, do func(i int) error) error {
	var workers errgroup.Group
	workers.SetLimit(runtime.NumCPU())
	for start := 0; start < n; start += batch {
		workers.Go(func() error {
			for i := start; i < min(start+batch, n); i++ {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}
