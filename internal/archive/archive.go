// Package archive reads untrusted tar and zip archives within the policy's limits.
//
// Make a [Budget] for each archive, and give it to [Untar] or [Unzip] with a function that receives each file. Nothing
// is written to disk here, so no name or link in an archive can reach the file system.
package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zip"

	"github.com/provgate/provgate/internal/problem"

	"github.com/provgate/provgate/internal/filetree"
)

// AddFile receives one file of an artifact.
type AddFile = func(name string, mode fs.FileMode, content io.Reader) error

var (
	readers       = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 64<<10) }}
	decompressors = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

// Untar calls add for each regular file of a tar archive, gzipped or not, under the name that it has there.
func Untar(archive io.Reader, budget *Budget, add AddFile) error {
	buffered := readers.Get().(*bufio.Reader)
	defer readers.Put(buffered)
	buffered.Reset(archive)
	stream := io.Reader(buffered)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		decompressor := decompressors.Get().(*gzip.Reader)
		defer decompressors.Put(decompressor)
		if err := decompressor.Reset(buffered); err != nil {
			return Unreadable("tarball", err)
		}
		stream = decompressor
	}
	files := tar.NewReader(budget.Meter(stream))
	for {
		header, err := files.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return Unreadable("tarball", err)
		}
		if err := checkEntry(budget, header.Name, header.Size); err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeCont {
			continue
		}
		if err := RefuseSparse(header); err != nil {
			return err
		}
		if err := add(header.Name, fs.FileMode(header.Mode).Perm(), files); err != nil {
			return Unreadable("tarball", err)
		}
	}
}

// RefuseSparse refuses an entry that would unpack to more than a meter sees.
func RefuseSparse(header *tar.Header) error {
	sparse := header.Typeflag == tar.TypeGNUSparse
	for key := range header.PAXRecords {
		sparse = sparse || strings.HasPrefix(key, "GNU.sparse.")
	}
	if sparse {
		return problem.Refuse("the archive: its entry %q is a sparse file", header.Name)
	}
	return nil
}

// Unzip is Untar for a zip archive. A link becomes a file that holds its target.
func Unzip(archive *io.SectionReader, budget *Budget, add AddFile) error {
	files, err := zip.NewReader(archive, archive.Size())
	if err != nil {
		return Unreadable("zip file", err)
	}
	if err := budget.holds(int64(len(files.File))); err != nil {
		return err
	}
	seen := make(map[string]bool, len(files.File))
	for _, file := range files.File {
		if err := checkEntry(budget, file.Name, int64(min(file.UncompressedSize64, 1<<62))); err != nil {
			return err
		}
		if strings.HasSuffix(file.Name, "/") {
			continue
		}
		if path.IsAbs(file.Name) {
			return problem.Refuse("the archive: its entry %q leaves the package's folder", file.Name)
		}
		// Installers and scanners disagree on which of the two counts.
		if seen[path.Clean(file.Name)] {
			return problem.Refuse("the archive: it has two entries named %q", file.Name)
		}
		seen[path.Clean(file.Name)] = true
		content, err := file.Open()
		if err == nil {
			err = errors.Join(add(file.Name, file.Mode().Perm(), budget.Meter(content)), content.Close())
		}
		if err != nil {
			return Unreadable("zip file", err)
		}
	}
	return nil
}

func checkEntry(budget *Budget, name string, size int64) error {
	if filetree.Climbs(name) {
		return problem.Refuse("the archive: its entry %q leaves the package's folder", name)
	}
	return budget.Named(name, size)
}

// Unreadable refuses a malformed archive, and passes on limits and disk errors as they are.
func Unreadable(format string, err error) error {
	var disk *fs.PathError
	if problem.Refused(err) || errors.As(err, &disk) {
		return err
	}
	return problem.Refuse("the archive: it is not a whole %s (%w)", format, err)
}

// BelowTop drops the first folder of each name, and the files that lie in none.
func BelowTop(add AddFile) AddFile {
	return func(name string, mode fs.FileMode, content io.Reader) error {
		_, name, _ = strings.Cut(name, "/")
		if name = path.Clean("/" + name)[1:]; name == "" {
			return nil
		}
		return add(name, mode&0o111|0o644, content)
	}
}
