package compare

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/klauspost/compress/zip"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

// What may differ between equivalent archives.
const (
	times       = "modification times"
	owners      = "owners"
	order       = "order of entries"
	compression = "compression"
	folders     = "folder entries"
	permissions = "group and other permission bits"
	otherModes  = "permission bits of folders and links"
	comments    = "short comments"
	recordOrder = "order of lines in RECORD"
	layout      = "encoding of headers, padding or compression"
)

const file, folder, symlink, hardLink = "file", "folder", "symbolic link", "hard link"

const opaque, innerArchive = "plain file", "inner archive"

// maxNote bounds free text that counts as metadata, so that it cannot carry much.
const maxNote = 128

var (
	errDone     = errors.New("done")
	errTrailing = errors.New("it has data after its end")
)

// An entry is one member of an archive. An opaque file is one entry without a name.
type entry struct {
	index            int
	name, kind, link string
	mode             int64
	attributes       []string // whatever else must be the same on both sides
	installed        bool     // dpkg applies its owner and mode, as root

	time, owner, packing, comment string

	size        int64
	sum, sorted [32]byte // sorted is of a RECORD's sorted lines
	chunks      []uint32
	normal      io.Reader // its content, once that has been normalised
}

// A walker reads one artifact, and notes whatever two unpackers might read differently.
type walker struct {
	budget                   *archive.Budget
	visit                    func(*entry, io.Reader) error
	count                    int
	format, packing, comment string
	flaws                    []Difference
	broken                   bool // not read to its end
	shuffled                 bool // a zip's directory has another order than its entries
}

func walk(name string, limits policy.Limits, visit func(*entry, io.Reader) error) (*walker, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	w := &walker{budget: archive.NewBudget(limits, info.Size()), visit: visit}
	err = w.artifact(io.NewSectionReader(f, 0, info.Size()))
	var disk *fs.PathError
	switch {
	case err == nil, errors.Is(err, errDone):
	case problem.Refused(err), errors.As(err, &disk):
		return nil, err
	case errors.Is(err, errTrailing):
		w.flaw("", err.Error())
	default:
		w.broken = true
		w.flaw("", fmt.Sprintf("it is a malformed %s (%s)", w.format, clip(err.Error(), 0, 200)))
	}
	return w, nil
}

func (w *walker) artifact(r *io.SectionReader) error {
	head := string(readAt(r, 0, 11))
	// Static libraries keep their names in tables of their own, and stay opaque.
	if rest, ok := strings.CutPrefix(head, arMagic); ok && !strings.HasPrefix(rest, "/") && rest != "#1/" {
		w.format = "ar archive"
		return w.ar(r)
	}
	if holdsTar(r) {
		w.format = "tar archive"
		return w.tar(r, "")
	}
	files, err := zip.NewReader(r, r.Size())
	if files != nil || strings.HasPrefix(head, localMagic) {
		w.format = "zip archive"
		if files == nil {
			return err
		}
		return w.zip(r, files)
	}
	w.format = opaque
	return w.emit(&entry{kind: file}, r.Size(), w.budget.Meter(r))
}

// emit reads each entry to its end, so that every walk meets the same checks.
func (w *walker) emit(e *entry, size int64, content io.Reader) error {
	if err := w.budget.Entry(size); err != nil {
		return err
	}
	if len(e.name) > 4096 || len(e.link) > 4096 {
		return errors.New("a name is longer than any path")
	}
	if e.kind == folder {
		e.name = strings.TrimSuffix(e.name, "/")
	}
	e.index = w.count
	w.count++
	if err := w.visit(e, content); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, content)
	return err
}

func (w *walker) flaw(name, cause string) {
	w.flaws = append(w.flaws, Difference{Path: name, Kind: changed, Cause: cause})
}

// readAt pads with zeros, which no signature matches.
func readAt(r io.ReaderAt, offset int64, n int) []byte {
	data := make([]byte, n)
	_, _ = r.ReadAt(data, offset)
	return data
}

// onlyPadding reads r to its end.
func onlyPadding(r io.Reader) error {
	for buffered := bufio.NewReader(r); ; {
		switch b, err := buffered.ReadByte(); {
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		case b != 0:
			return errTrailing
		}
	}
}
