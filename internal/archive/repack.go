package archive

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/provgate/provgate/internal/problem"
)

// Repack writes a gzipped tar archive with just the files that Untar finds in another. Readers of tar disagree about
// odd entries, so this is what to hand to another program after a check.
func Repack(to io.Writer, from io.Reader, budget *Budget) error {
	zipped := gzip.NewWriter(to)
	files := tar.NewWriter(zipped)
	err := Untar(from, budget, func(name string, mode fs.FileMode, content io.Reader) error {
		if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
			return problem.Refuse("the archive: its entry %q has an odd name", name)
		}
		data, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		// Some tools cannot unpack a time before 1980.
		modified := time.Date(1985, time.October, 26, 8, 15, 0, 0, time.UTC)
		if err := files.WriteHeader(&tar.Header{Name: name, Mode: int64(mode), Size: int64(len(data)), ModTime: modified}); err != nil {
			return err
		}
		_, err = files.Write(data)
		return err
	})
	return errors.Join(err, files.Close(), zipped.Close())
}
