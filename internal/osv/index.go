package osv

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/problem"
)

// An index file has four parts: the entries in JSON, a slot for each in the order of their hashes, the trailer in JSON,
// and the trailer's offset. A lookup reads only a few slots and its own entries, so it needs no memory for the rest.
const (
	indexVersion = 1
	slotSize     = 24
	offsetSize   = 8
	// maxEntries bounds the slots that are held while an index is written, and maxIndex the bytes of their entries.
	maxEntries = 8 << 20
	maxIndex   = 4 << 30
)

type slot struct {
	Hash         uint64
	Offset, Size int64
}

func hashOf(key string) uint64 {
	sum := sha256.Sum256([]byte(key))
	return binary.BigEndian.Uint64(sum[:])
}

// An edition tells one state of a feed from the next.
type edition struct {
	// Tag is a server's ETag, or a hash of the sizes and times of files.
	Tag      string    `json:"tag"`
	Modified time.Time `json:"modified"`
}

type trailer struct {
	Version int     `json:"version"`
	Edition edition `json:"edition"`
	SlotsAt int64   `json:"slotsAt"`
	Slots   int     `json:"slots"`
	Records int     `json:"records"`
	// Odd counts what could not be read, and FirstOdd says what was wrong with the first.
	Odd      int    `json:"odd"`
	FirstOdd string `json:"firstOdd"`
}

// An Index is one edition of a feed. It is safe for concurrent use, and its file is closed once nothing refers to it.
// The nil Index knows no advisory.
type Index struct {
	file    *os.File
	trailer trailer
	// confirmed is when the feed was last seen to be this edition. It is kept as the file's time.
	confirmed time.Time
}

// A Summary describes an index.
type Summary struct {
	// Records counts those that were read, and Unreadable the others.
	Records    int `json:"records"`
	Unreadable int `json:"unreadable"`
	// Current is when the index was last found to be the feed's.
	Current time.Time `json:"current"`
}

// Summary describes the index, which must not be nil.
func (x *Index) Summary() Summary {
	return Summary{Records: x.trailer.Records, Unreadable: x.trailer.Odd, Current: x.confirmed.UTC().Truncate(time.Second)}
}

// Lookup returns the advisories about a release, worst first, without those that have one of the ignored IDs.
func (x *Index) Lookup(purl string, ignored []string) ([]Advisory, error) {
	if x == nil {
		return nil, nil
	}
	id, release := identify(purl)
	entries, err := x.entries(keyOf(id.Ecosystem, id.Name))
	if err != nil {
		return nil, problem.Fail("could not check advisories: %w", err).Hint("delete %s, and it is made again", x.file.Name())
	}
	var advisories []Advisory
	for _, e := range entries {
		if release != "" && e.Release != "" && e.Release != release {
			continue
		}
		if advisory, affected := e.about(id); affected && !advisory.isCalled(ignored) {
			advisories = append(advisories, advisory)
		}
	}
	return distinct(advisories), nil
}

func (x *Index) entries(key string) (entries []entry, err error) {
	hash := hashOf(key)
	first := sort.Search(x.trailer.Slots, func(i int) bool {
		s, failure := x.slot(i)
		err = cmp.Or(err, failure)
		return s.Hash >= hash
	})
	if err != nil {
		return nil, err
	}
	for i := first; i < x.trailer.Slots; i++ {
		s, err := x.slot(i)
		if err != nil || s.Hash != hash {
			return entries, err
		}
		var e entry
		if err := json.UnmarshalRead(io.NewSectionReader(x.file, s.Offset, s.Size), &e); err != nil {
			return nil, err
		}
		if e.Key == key {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func (x *Index) slot(i int) (s slot, err error) {
	err = binary.Read(io.NewSectionReader(x.file, x.trailer.SlotsAt+int64(i)*slotSize, slotSize), binary.BigEndian, &s)
	return s, err
}

// openIndex returns nil for a file that is missing, torn or of another version, since it can be made again.
func openIndex(path string) *Index {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	x := &Index{file: file}
	if x.readTrailer() != nil || x.trailer.Version != indexVersion {
		_ = file.Close() // it was only read
		return nil
	}
	return x
}

func (x *Index) readTrailer() error {
	info, err := x.file.Stat()
	if err != nil {
		return err
	}
	x.confirmed = info.ModTime()
	end := info.Size() - offsetSize
	var start int64
	if err := binary.Read(io.NewSectionReader(x.file, end, offsetSize), binary.BigEndian, &start); err != nil {
		return err
	}
	if err := json.UnmarshalRead(io.NewSectionReader(x.file, start, end-start), &x.trailer); err != nil {
		return err
	}
	if x.trailer.SlotsAt+int64(x.trailer.Slots)*slotSize != start {
		return errors.New("its parts do not add up")
	}
	return nil
}

// An indexer writes an index as the records come.
type indexer struct {
	out     *bufio.Writer
	trailer trailer
	slots   []slot
}

// writeIndex makes the file at path from the records in a file, folder or zip.
func writeIndex(path, records string, of edition) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	w := &indexer{out: bufio.NewWriterSize(file, 1<<16), trailer: trailer{Version: indexVersion, Edition: of}}
	return errors.Join(w.write(records), file.Sync(), file.Close())
}

func (w *indexer) write(records string) error {
	r := reader{visit: w.add, odd: w.countOdd}
	if err := r.read(records); err != nil {
		return err
	}
	// A login page, or a folder that is not mounted, must not pass for a feed with nothing to report.
	if w.trailer.Odd > w.trailer.Records {
		return fmt.Errorf("most of it cannot be read: %s", w.trailer.FirstOdd)
	}
	if w.trailer.Records == 0 && !r.listed {
		return errors.New("it has no records")
	}
	slices.SortFunc(w.slots, func(a, b slot) int { return cmp.Or(cmp.Compare(a.Hash, b.Hash), cmp.Compare(a.Offset, b.Offset)) })
	for some := range slices.Chunk(w.slots, 1<<10) {
		if err := binary.Write(w.out, binary.BigEndian, some); err != nil {
			return err
		}
	}
	w.trailer.Slots = len(w.slots)
	if err := json.MarshalWrite(w.out, w.trailer, lenient()); err != nil {
		return err
	}
	if err := binary.Write(w.out, binary.BigEndian, w.trailer.SlotsAt+int64(len(w.slots))*slotSize); err != nil {
		return err
	}
	return w.out.Flush()
}

func (w *indexer) countOdd(fault error) error {
	w.trailer.Odd++
	w.trailer.FirstOdd = cmp.Or(w.trailer.FirstOdd, fmt.Sprintf("%.300s", fault))
	return nil
}

func (w *indexer) add(r *record) error {
	advisory := r.advisory()
	for _, a := range r.Affected {
		ecosystem, _ := a.ecosystem()
		if r.Withdrawn != "" || !slices.Contains(indexed, ecosystem) {
			continue
		}
		a, release := a.normalised()
		e := entry{Key: keyOf(ecosystem, a.Package.Name), Release: release, Advisory: advisory, Versions: a.Versions, Spans: a.spans()}
		if advisory.Malicious && len(e.Versions)+len(e.Spans) == 0 {
			e.Spans = []span{{}}
		}
		if err := w.put(e); err != nil {
			return err
		}
	}
	// The packages that it does name have been kept.
	if advisory.Malicious {
		if fault := r.check(); fault != nil {
			return w.countOdd(fault)
		}
	}
	w.trailer.Records++
	return nil
}

func (w *indexer) put(e entry) error {
	if len(w.slots) >= maxEntries || w.trailer.SlotsAt > maxIndex {
		return fmt.Errorf("its index is over the limit of %d packages or %d bytes", maxEntries, maxIndex)
	}
	encoded, err := json.Marshal(e, lenient())
	if err != nil {
		return err
	}
	w.slots = append(w.slots, slot{hashOf(e.Key), w.trailer.SlotsAt, int64(len(encoded))})
	w.trailer.SlotsAt += int64(len(encoded))
	_, err = w.out.Write(encoded)
	return err
}
