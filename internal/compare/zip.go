package compare

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zip"
)

const localMagic, hasDescriptor, inZip64 = "PK\x03\x04", 8, 0xffffffff

var le = binary.LittleEndian

// zip accounts for every byte, because streaming unpackers follow the local headers and others the directory.
func (w *walker) zip(r *io.SectionReader, archive *zip.Reader) error {
	starts := make(map[*zip.File]int64, len(archive.File))
	for _, f := range archive.File {
		start, err := f.DataOffset()
		if err != nil {
			return err
		}
		if f.CompressedSize64 > uint64(r.Size()) {
			return io.ErrUnexpectedEOF
		}
		starts[f] = start
	}
	byStart := func(a, b *zip.File) int { return cmp.Compare(starts[a], starts[b]) }
	w.shuffled = !slices.IsSortedFunc(archive.File, byStart)
	slices.SortStableFunc(archive.File, byStart)
	var at int64
	for _, f := range archive.File {
		start := starts[f]
		size := int64(f.CompressedSize64)
		if start < at {
			return errors.New("its entries overlap")
		}
		e := zipEntry(f)
		if escapes(f.Name) {
			w.flaw(f.Name, badName)
		}
		if cause := checkLocal(r, at, start, f, e); cause != "" {
			w.flaw(f.Name, cause)
		}
		if err := w.zipContent(f, e, io.NewSectionReader(r, start, size)); err != nil {
			return err
		}
		at = start + size + descriptorSize(r, start+size, f)
	}
	w.comment = archive.Comment
	if len(w.comment) > maxNote || strings.Contains(w.comment, "PK\x05\x06") {
		w.flaw("", "its comment could hide content")
	}
	return checkDirectory(r, at, len(archive.File))
}

func zipEntry(f *zip.File) *entry {
	// pip takes the mode as it stands, and unzip only from a Unix creator.
	mode := int64(f.ExternalAttrs >> 16)
	e := &entry{
		name: f.Name, kind: file, mode: cmp.Or(mode&0o7777, 0o644), comment: f.Comment,
		time:    fmt.Sprint(f.Modified.Unix()),
		packing: fmt.Sprint(f.Method, f.CompressedSize64),
	}
	kind := mode & 0o170000
	switch named := strings.HasSuffix(f.Name, "/"); {
	case named && (kind == 0 || kind == 0o040000 || kind == 0o100000):
		e.kind = folder
	case kind == 0o120000 && f.Mode().Type() == fs.ModeSymlink:
		e.kind = symlink
	case kind != 0 && kind != 0o100000, !f.Mode().IsRegular():
		e.kind = fmt.Sprintf("special entry %o (%v)", kind, f.Mode().Type())
	case mode&0o111 != 0 && (kind == 0 || f.CreatorVersion>>8 != 3):
		e.attributes = append(e.attributes, "executable for some unpackers only")
	}
	if !ascii(f.Name) {
		e.attributes = append(e.attributes, fmt.Sprint("name marked as UTF-8: ", f.Flags&0x800 != 0))
	}
	if other := f.Flags &^ 0x80e; other != 0 {
		e.attributes = append(e.attributes, fmt.Sprintf("flags %#x", other))
	}
	if len(f.Comment) > maxNote {
		e.attributes = append(e.attributes, fmt.Sprintf("comment %q", f.Comment))
	}
	e.addExtra("extra field", f.Extra)
	return e
}

// addExtra lets only small, known fields pass as metadata: others can rename an entry or carry attributes.
func (e *entry) addExtra(label string, extra []byte) {
	for small := len(extra) <= maxNote; len(extra) > 0; {
		id := -1
		size := len(extra)
		if small && size >= 4 && 4+int(le.Uint16(extra[2:])) <= size {
			id = int(le.Uint16(extra))
			size = 4 + int(le.Uint16(extra[2:]))
		}
		switch field := string(extra[:size]); {
		case id == 0x5455, id == 0x000a, id == 0x5855:
			e.time += field
		case id == 0x7855, id == 0x7875:
			e.owner += fmt.Sprintf("%x", field)
		case id == 0x0001, id == 0xcafe && size == 4: // large sizes, and the mark of a jar
		default:
			e.attributes = append(e.attributes, fmt.Sprintf("%s %q", label, field))
		}
		extra = extra[size:]
	}
}

// checkLocal tells what is wrong with the bytes between the previous entry and the content of f.
func checkLocal(r io.ReaderAt, at, start int64, f *zip.File, e *entry) string {
	h := readAt(r, at, 30)
	name := int(le.Uint16(h[26:]))
	extra := int(le.Uint16(h[28:]))
	if string(h[:4]) != localMagic || at+int64(30+name+extra) != start {
		return "data or an entry that the directory does not list comes before it"
	}
	rest := readAt(r, at+30, name+extra)
	e.addExtra("local extra field", rest[name:])
	agrees := func(got, want uint64) bool { return got == want || got == 0 && f.Flags&hasDescriptor != 0 }
	compressed := uint64(le.Uint32(h[18:]))
	size := uint64(le.Uint32(h[22:]))
	if large := extraField(rest[name:], 1); len(large) >= 16 && compressed == inZip64 && size == inZip64 {
		size = le.Uint64(large)
		compressed = le.Uint64(large[8:])
	}
	sameEntry := string(rest[:name]) == f.Name && le.Uint16(h[6:]) == f.Flags && le.Uint16(h[8:]) == f.Method
	sameSizes := agrees(compressed, f.CompressedSize64) && agrees(size, f.UncompressedSize64)
	if !sameEntry || !sameSizes || !agrees(uint64(le.Uint32(h[14:])), uint64(f.CRC32)) {
		return "its local header disagrees with the directory"
	}
	return ""
}

func extraField(extra []byte, id uint16) []byte {
	for len(extra) >= 4 {
		end := min(4+int(le.Uint16(extra[2:])), len(extra))
		if le.Uint16(extra) == id {
			return extra[4:end]
		}
		extra = extra[end:]
	}
	return nil
}

// zipContent inflates by itself, to see whether anything follows the compressed stream.
func (w *walker) zipContent(f *zip.File, e *entry, stored io.Reader) error {
	raw := bufio.NewReader(stored)
	content := io.Reader(raw)
	switch {
	case f.Method == zip.Deflate && f.CompressedSize64 > 0:
		content = flate.NewReader(raw)
	case f.Method != zip.Store && f.Method != zip.Deflate:
		return fmt.Errorf("compression method %d is not supported", f.Method)
	}
	sum := crc32.NewIEEE()
	size := int64(min(f.UncompressedSize64, 1<<62))
	counted := &io.LimitedReader{R: w.budget.Meter(content), N: size + 1}
	if err := w.emit(e, size, io.TeeReader(counted, sum)); err != nil {
		return err
	}
	if counted.N != 1 || sum.Sum32() != f.CRC32 {
		w.flaw(f.Name, "its size or checksum is wrong")
	} else if _, err := raw.ReadByte(); err != io.EOF {
		w.flaw(f.Name, "data follows its compressed content")
	}
	return nil
}

// descriptorSize is 0 for a descriptor that disagrees with the directory, which then shows as stray data.
func descriptorSize(r io.ReaderAt, at int64, f *zip.File) int64 {
	if f.Flags&hasDescriptor == 0 {
		return 0
	}
	head := le.AppendUint32([]byte("PK\x07\x08"), f.CRC32)
	long := string(le.AppendUint64(le.AppendUint64(slices.Clone(head), f.CompressedSize64), f.UncompressedSize64))
	short := string(le.AppendUint32(le.AppendUint32(head, uint32(f.CompressedSize64)), uint32(f.UncompressedSize64)))
	found := string(readAt(r, at, len(long)))
	for _, form := range []string{long, short, long[4:], short[4:]} {
		if strings.HasPrefix(found, form) {
			return int64(len(form))
		}
	}
	return 0
}

// checkDirectory requires that the directory and its end records, and nothing else, follow the last entry.
func checkDirectory(r *io.SectionReader, start int64, entries int) error {
	at := start
	for range entries {
		h := readAt(r, at, 46)
		if string(h[:4]) != "PK\x01\x02" {
			return errors.New("data or an entry that the directory does not list comes before the directory")
		}
		at += 46 + int64(le.Uint16(h[28:])) + int64(le.Uint16(h[30:])) + int64(le.Uint16(h[32:]))
	}
	size := uint64(at - start)
	count := uint64(entries)
	h := readAt(r, at, 76)
	// A large archive has a zip64 end record here, and then a locator that points back at that.
	hasLocator := string(h[56:60]) == "PK\x06\x07" && le.Uint64(h[64:]) == uint64(at)
	large := string(h[:4]) == "PK\x06\x06" && le.Uint64(h[4:]) == 44 && le.Uint64(h[24:]) == count && le.Uint64(h[32:]) == count &&
		le.Uint64(h[40:]) == size && le.Uint64(h[48:]) == uint64(start) && hasLocator
	if large {
		at += 76
	}
	h = readAt(r, at, 22)
	is := func(got, unset uint32, want uint64) bool { return uint64(got) == want || large && got == unset }
	if string(h[:4]) != "PK\x05\x06" || !is(uint32(le.Uint16(h[8:])), 0xffff, count) || !is(uint32(le.Uint16(h[10:])), 0xffff, count) ||
		!is(le.Uint32(h[12:]), inZip64, size) || !is(le.Uint32(h[16:]), inZip64, uint64(start)) {
		return errors.New("its end record disagrees with its directory")
	}
	if at+22+int64(le.Uint16(h[20:])) != r.Size() {
		return errTrailing
	}
	return nil
}
