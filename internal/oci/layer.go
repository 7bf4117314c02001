package oci

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"

	"github.com/provgate/provgate/internal/filetree"
)

// An unpacked layer holds each regular file under its entry's number, and all the entries in listingFile.
const listingFile = "listing"

// maxName is the kernel's limit.
const maxName = 255

// An entry has bytes for names, which need not be UTF-8.
type entry struct {
	Kind   byte   `json:"kind"`
	Name   []byte `json:"name"`
	Target []byte `json:"target,omitempty"`
}

func decompress(packed io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(packed, 64<<10)
	switch magic, _ := buffered.Peek(4); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case string(magic) == "\x28\xb5\x2f\xfd":
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(archive.MaxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

func unpackLayer(packed io.Reader, budget *archive.Budget, add archive.AddFile) error {
	stream, err := decompress(packed)
	if err != nil {
		return archive.Unreadable("layer", err)
	}
	defer stream.Close()
	var entries []entry
	for files := tar.NewReader(budget.Meter(stream)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = cmp.Or(checkHeader(header), budget.Named(header.Name, header.Size))
		}
		if err == nil && header.Typeflag == tar.TypeReg {
			// The owner must be able to hash it again.
			err = add(strconv.Itoa(len(entries)), fs.FileMode(header.Mode)&0o755|0o400, files)
		}
		if err != nil {
			return archive.Unreadable("layer", err)
		}
		entries = append(entries, entry{header.Typeflag, []byte(path.Clean("/" + header.Name)), []byte(header.Linkname)})
	}
	listing, _ := json.Marshal(entries) // plain values
	return add(listingFile, 0o644, bytes.NewReader(listing))
}

func checkHeader(header *tar.Header) error {
	switch {
	case filetree.Climbs(header.Name) || (header.Typeflag == tar.TypeLink && filetree.Climbs(header.Linkname)):
		return problem.Refuse("the layer: its entry %q leaves the image's root", header.Name)
	case max(len(header.Name), len(header.Linkname)) >= filetree.MaxPath ||
		slices.ContainsFunc(strings.Split(header.Name, "/"), func(part string) bool { return len(part) > maxName }):
		return problem.Refuse("the layer: the path of its entry %.100q is longer than Linux allows", header.Name)
	}
	return archive.RefuseSparse(header)
}

func readListing(unit *treestore.Unit) (entries []entry, err error) {
	listing, err := unit.Open(listingFile)
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	return entries, json.NewDecoder(listing).Decode(&entries)
}
