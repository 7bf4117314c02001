package osv

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/problem"
)

// The limits on records, however they are shipped.
const (
	maxRecord = 64 << 20
	// maxDirectory bounds a zip's list of files, which is held in memory. It is enough for three million records.
	maxDirectory = 256 << 20
	// A zip may unpack to maxRatio times its size and one record more, and never to more than maxUnpacked.
	maxRatio    = 100
	maxUnpacked = 64 << 30
)

// lenient reads what other programs read: names in any case, a name given twice, and broken UTF-8 in a description.
func lenient() json.Options {
	return json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// A reader passes on the records of a file, folder or zip, and holds only one of them at a time.
type reader struct {
	fileLimit int64
	visit     func(*record) error
	// odd hears of a record that makes no sense, or of such a file among many. It returns nil to go on.
	odd func(error) error
	// listed says that a list of records was seen, even if it was empty.
	listed bool

	// These are kept from file to file, since a feed has hundreds of thousands.
	buffer  bufio.Reader
	decoder jsontext.Decoder
	input   meter
	file    string
}

// notJSON is a file's own fault, unlike a failure to read it.
type notJSON struct{ error }

func (r *reader) read(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return eachFile(name, func(files fs.FS, path string) error {
			return r.readMember(path, func() (io.ReadCloser, error) { return files.Open(path) })
		})
	}
	var start [2]byte
	if _, err := file.ReadAt(start[:], 0); err == nil && string(start[:]) == "PK" {
		return r.readZip(file, info.Size())
	}
	return r.readFile(filepath.Base(name), file)
}

func isJSON(name string) bool { return strings.EqualFold(filepath.Ext(name), ".json") }

// eachFile visits the JSON files below a folder.
func eachFile(dir string, visit func(files fs.FS, path string) error) error {
	files := os.DirFS(dir)
	return fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		// Kubernetes keeps the files of a mounted volume in folders whose names start with two dots, and links to them.
		if err == nil && entry.IsDir() && strings.HasPrefix(entry.Name(), "..") {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() || !isJSON(path) {
			return err
		}
		return visit(files, path)
	})
}

// A rationed file gives out a limited number of bytes.
type rationed struct {
	io.ReaderAt
	left int64
}

func (r *rationed) ReadAt(p []byte, offset int64) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, fmt.Errorf("its list of files is over the limit of %d bytes", maxDirectory)
	}
	return r.ReaderAt.ReadAt(p, offset)
}

func (r *reader) readZip(file *os.File, size int64) error {
	content := &rationed{file, maxDirectory}
	archive, err := zip.NewReader(content, size)
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(file.Name()), err)
	}
	// Files that share their bytes would be read over and over. Headers and read-ahead take the rest of this ration.
	content.left = 2*size + maxDirectory
	// Package zip holds each file to the size that it declares, so a bomb shows before anything is unpacked.
	limit := uint64(min(maxRatio*size+maxRecord, maxUnpacked)) //nolint:gosec // a size is not negative
	left := limit
	for _, member := range archive.File {
		if member.UncompressedSize64 > left {
			return problem.Refuse("%s: it unpacks to more than %d bytes, which is the limit for its size", filepath.Base(file.Name()), limit)
		}
		left -= member.UncompressedSize64
	}
	for _, member := range archive.File {
		if !isJSON(member.Name) {
			continue
		}
		if err := r.readMember(member.Name, member.Open); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readMember(name string, open func() (io.ReadCloser, error)) error {
	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	err = r.readFile(name, content)
	if errors.As(err, new(notJSON)) {
		return r.odd(err)
	}
	return err
}

// A meter ends a file, or one record of it, that goes on for too long.
type meter struct {
	from         io.Reader
	file, record int64
	// err is a failure that is not the JSON's.
	err error
}

func (m *meter) Read(p []byte) (int, error) {
	if m.file < 0 || m.record < 0 {
		return 0, errors.New("over the limit")
	}
	n, err := m.from.Read(p[:min(len(p), 1<<20)])
	m.file -= int64(n)
	m.record -= int64(n)
	if err != io.EOF {
		m.err = err
	}
	return n, err
}

func (r *reader) readFile(name string, content io.Reader) error {
	r.file = name
	r.input = meter{from: content, file: math.MaxInt64, record: maxRecord}
	if r.fileLimit > 0 {
		r.input.file = r.fileLimit
	}
	r.buffer.Reset(&r.input)
	const mark = "\ufeff"
	if start, err := r.buffer.Peek(len(mark)); err == nil && string(start) == mark {
		_, _ = r.buffer.Discard(len(mark)) // it is in the buffer
	}
	r.decoder.Reset(&r.buffer, lenient())
	err := r.readValues()
	var syntax *jsontext.SyntacticError
	switch {
	case r.input.file < 0:
		return problem.Refuse("%s: it is over the limit of %d bytes for a document", name, r.fileLimit).
			Hint("the limits block of the policy can raise it")
	case r.input.record < 0:
		return notJSON{fmt.Errorf("%s has a record that is over the limit of %d bytes", name, maxRecord)}
	case r.input.err != nil:
		return fmt.Errorf("%s: %w", name, r.input.err)
	case errors.As(err, &syntax):
		return notJSON{fmt.Errorf("%s is not OSV: %w", name, err)}
	}
	return err
}

// readValues reads records, lists of them and replies of OSV's API, up to the end of the file.
func (r *reader) readValues() (err error) {
	for err == nil {
		switch r.decoder.PeekKind() {
		case '[':
			err = r.readList()
		case '{':
			err = r.readObject()
		default:
			err = r.readRecord()
		}
	}
	if err == io.EOF { //nolint:errorlint // an error that wraps it is a stream that broke off
		return nil
	}
	return err
}

func (r *reader) readList() error {
	r.listed = true
	_, err := r.decoder.ReadToken()
	for err == nil && r.decoder.PeekKind() != ']' {
		err = r.readRecord()
	}
	if err == nil {
		_, err = r.decoder.ReadToken()
	}
	return err
}

func (r *reader) readRecord() error {
	value, err := r.decoder.ReadValue()
	if err != nil {
		return err
	}
	var found record
	return r.pass(&found, json.Unmarshal(value, &found, lenient()))
}

// readObject reads a record, or a reply that holds them under "vulns". That may be too long to hold, so it goes member by member.
func (r *reader) readObject() error {
	if _, err := r.decoder.ReadToken(); err != nil {
		return err
	}
	var found record
	var fault error
	members := map[string]any{
		"id": &found.ID, "withdrawn": &found.Withdrawn, "summary": &found.Summary, "aliases": &found.Aliases,
		"affected": &found.Affected, "database_specific": &found.DatabaseSpecific,
	}
	isReply := false
	for r.decoder.PeekKind() != '}' {
		token, err := r.decoder.ReadToken()
		if err != nil {
			return err
		}
		name := strings.ToLower(token.String())
		if name == "vulns" && r.decoder.PeekKind() == '[' {
			isReply = true
			if err := r.readList(); err != nil {
				return err
			}
			continue
		}
		value, err := r.decoder.ReadValue()
		if err != nil {
			return err
		}
		if member := members[name]; member != nil && fault == nil {
			fault = json.Unmarshal(value, member, lenient())
		}
	}
	if _, err := r.decoder.ReadToken(); err != nil || (isReply && found.ID == "") {
		return err
	}
	return r.pass(&found, fault)
}

// errNoID is the fault of JSON that is no record at all.
var errNoID = errors.New("it has something with no id")

func (r *reader) pass(found *record, fault error) error {
	if r.input.record >= 0 {
		r.input.record = maxRecord
	}
	if fault == nil && found.ID == "" {
		fault = errNoID
	}
	if fault != nil {
		return r.odd(fmt.Errorf("%s is not OSV: %w", r.file, fault))
	}
	return r.visit(found)
}
