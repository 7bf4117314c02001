package compare

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/problem"
)

const block = 512

func holdsTar(r *io.SectionReader) bool {
	head := make([]byte, block)
	opening := decompress(r, func(content io.Reader, _ string) error {
		_, _ = io.ReadFull(content, head)
		return errDone
	})
	if string(head[257:262]) == "ustar" || problem.Refused(opening) { // reading it then names the limit
		return true
	}
	_, err := tar.NewReader(bytes.NewReader(head)).Next()
	return err == nil
}

// A recorder keeps the raw headers, of which archive/tar shows only its own reading.
type recorder struct {
	io.Reader
	on     bool
	seen   []byte
	offset int64
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.offset += int64(n)
	if r.on {
		if r.seen = append(r.seen, p[:n]...); len(r.seen) > 64<<10 {
			return 0, errors.New("an entry's headers are large enough to hide content")
		}
	}
	return n, err
}

func (w *walker) tar(r *io.SectionReader, prefix string) error {
	alsoZip := endsLikeZip(r)
	return decompress(r, func(content io.Reader, packing string) error {
		w.packing += packing
		raw := &recorder{Reader: w.budget.Meter(content)}
		for files := tar.NewReader(raw); ; {
			raw.on = true
			raw.seen = raw.seen[:0]
			padding := int(-raw.offset & (block - 1))
			header, err := files.Next()
			raw.on = false
			if err == io.EOF {
				return onlyPadding(io.MultiReader(bytes.NewReader(raw.seen), raw))
			}
			if err != nil {
				return err
			}
			if err := archive.RefuseSparse(header); err != nil {
				return err
			}
			e := tarEntry(header, prefix)
			if escapes(header.Name) {
				w.flaw(e.name, badName)
			}
			// pip tries an sdist as a zip first. Other archives may well end with a zip that they hold.
			if isSdist, _ := path.Match("*/PKG-INFO", e.name); isSdist && alsoZip {
				w.flaw(e.name, "its archive would also be read as a zip")
			}
			if cause := ambiguity(header, e, raw.seen, padding); cause != "" {
				w.flaw(e.name, cause)
			}
			if err := w.emit(e, header.Size, files); err != nil {
				return err
			}
		}
	})
}

func tarEntry(h *tar.Header, prefix string) *entry {
	e := &entry{
		name: prefix + h.Name, link: h.Linkname, mode: h.Mode & 0o7777, installed: prefix == "data.tar/",
		time:  fmt.Sprint(h.ModTime.UnixNano(), h.AccessTime.Unix(), h.ChangeTime.Unix()),
		owner: fmt.Sprintf("%d:%d (%q:%q)", h.Uid, h.Gid, h.Uname, h.Gname),
	}
	switch h.Typeflag {
	case tar.TypeReg:
		e.kind = file
	case tar.TypeDir:
		e.kind = folder
	case tar.TypeSymlink:
		e.kind = symlink
	case tar.TypeLink:
		e.kind = hardLink
		e.link = prefix + h.Linkname
	default:
		e.kind = fmt.Sprintf("special entry %q (%d, %d)", h.Typeflag, h.Devmajor, h.Devminor)
	}
	for _, key := range slices.Sorted(maps.Keys(h.PAXRecords)) {
		switch key {
		case "path", "linkpath", "size", "mtime", "atime", "ctime", "uid", "gid", "uname", "gname":
		default:
			e.attributes = append(e.attributes, fmt.Sprintf("attribute %q=%q", key, h.PAXRecords[key]))
		}
	}
	return e
}

// ambiguity tells why an entry's raw headers could hide data, or mean something else to another unpacker.
func ambiguity(h *tar.Header, e *entry, raw []byte, padding int) string {
	if len(bytes.Trim(raw[:padding], "\x00")) > 0 {
		return "the padding before it holds data"
	}
	raw = raw[padding:]
	if h.Typeflag == tar.TypeXGlobalHeader {
		// git archive notes its commit here. Anything else would apply to later entries, for some unpackers.
		if len(h.PAXRecords) != 1 || h.PAXRecords["comment"] == "" || raw[156] != tar.TypeXGlobalHeader ||
			bytes.Count(raw[block:], []byte("\n")) != 1 {
			return "a global header changes other entries"
		}
		return ""
	}
	extensions := ""
	for len(raw) > block {
		kind := string(raw[156:157])
		size := octal(raw[124:136])
		end := block + (size+block-1)/block*block
		if size < 0 || end+block > int64(len(raw)) || strings.Contains(extensions, kind) {
			return "its extended headers contradict each other"
		}
		needed := len(h.Name) + len(h.Linkname) + len(strings.Join(e.attributes, ""))
		if len(bytes.TrimRight(raw[block:end], "\x00")) > min(int(size), needed+block) {
			return "its extended header could hide content"
		}
		// Some unpackers split records at line ends, and some take the first of two with one key.
		if kind == "x" && bytes.Count(raw[block:end], []byte("\n")) != len(h.PAXRecords)+attributeLines(h) {
			return "its extended header repeats a record, or has one that spans lines"
		}
		if cause := oddExtension(raw[:block], raw[block:block+size]); cause != "" {
			return cause
		}
		extensions += kind
		raw = raw[end:]
	}
	name, _, _ := strings.Cut(string(raw[:100]), "\x00")
	fits := len(h.Name) < 100 && ascii(h.Name)
	switch size := octal(raw[124:136]); {
	case len(extensions) > 1 && strings.Contains(extensions, "x"):
		return "its extended headers contradict each other"
	case size != h.Size && h.Size < 8<<30, e.kind != file && h.Size != 0:
		return "unpackers would disagree on its size"
	case extensions != "" && fits && name != h.Name,
		raw[345] != 0 && string(raw[257:265]) != "ustar\x0000":
		return "unpackers would disagree on its name"
	case len(h.Uname)+len(h.Gname) > maxNote:
		return "its owner's name is long enough to hide content"
	case h.Linkname != "" && e.kind != symlink && e.kind != hardLink:
		return "unpackers would disagree on whether it is a link, or to what"
	}
	return oddHeader(raw)
}

// attributeLines counts the line ends in extended attributes, which are binary, and are compared.
func attributeLines(h *tar.Header) (n int) {
	for key, value := range h.PAXRecords {
		if strings.HasPrefix(key, "SCHILY.xattr.") {
			n += strings.Count(value, "\n")
		}
	}
	return n
}

func octal(field []byte) int64 {
	n, err := strconv.ParseInt(strings.Trim(string(field), " \x00"), 8, 64)
	if err != nil {
		return -1
	}
	return n
}

func ascii(s string) bool { return !strings.ContainsFunc(s, func(r rune) bool { return r > 127 }) }
