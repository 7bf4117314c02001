// Package objects reads and writes named files in a folder, on a web server, or in S3-compatible storage.
//
// [Open] returns the [Store] for a location. A write can be made conditional on the [Tag] that a read returned, which
// lets several publishers share a location without a lock. Callers must verify what they read.
package objects

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// Errors that callers tell apart. A missing file matches fs.ErrNotExist.
var (
	ErrConflict = errors.New("somebody else wrote it first")
	ErrReadOnly = errors.New("a web server cannot be written to")
	ErrDenied   = errors.New("access was denied")
	ErrNoRoom   = errors.New("it has no room for a file of that size")
)

// A Tag names one version of a file.
type Tag string

// Any lets a write replace whatever is there, and Absent only create a file.
const (
	Any    Tag = ""
	Absent Tag = "*"
)

// A Store is a place for files, whose names have slashes.
type Store interface {
	Get(ctx context.Context, name string) (io.ReadCloser, Tag, error)
	// Put fails with ErrConflict unless the file is as expected.
	Put(ctx context.Context, name string, content *io.SectionReader, expected Tag) error
}

// Open takes a path, an http or https URL, or s3://BUCKET/PREFIX. It contacts nobody.
func Open(location string) (Store, error) {
	if !strings.Contains(location, "://") {
		dir, err := filepath.Abs(location)
		return folder(dir), err
	}
	u, err := url.Parse(strings.TrimSuffix(location, "/"))
	switch {
	case err != nil:
	case u.Scheme == "file":
		return folder(u.Path), nil
	case u.Scheme == "s3" && u.Host != "":
		return newBucket(u)
	case (u.Scheme == "http" || u.Scheme == "https") && u.Host != "":
		return &web{base: u}, nil
	}
	return nil, problem.Fail("the location is no folder, web address or s3://BUCKET/PREFIX")
}

// Writable reports whether a store of this kind takes writes.
func Writable(s Store) bool {
	w, isWeb := s.(*web)
	return !isWeb || w.sign != nil
}

// Shown returns a location without its password.
func Shown(location string) string {
	if u, err := url.Parse(location); err == nil && u.User != nil {
		return u.Redacted()
	}
	return location
}

// Read returns a whole file of at most limit bytes.
func Read(ctx context.Context, s Store, name string, limit int64) ([]byte, Tag, error) {
	body, tag, err := s.Get(ctx, name)
	if err != nil {
		return nil, "", err
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, limit+1))
	if int64(len(content)) > limit {
		return nil, "", problem.Refuse("%s: it is over the limit of %d bytes", name, limit)
	}
	return content, tag, err
}

// Write is Put for bytes.
func Write(ctx context.Context, s Store, name string, content []byte, expected Tag) error {
	return s.Put(ctx, name, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))), expected)
}
