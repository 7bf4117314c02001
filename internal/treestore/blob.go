package treestore

import (
	"cmp"
	"crypto/sha512"
	"fmt"
	"hash"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// A MismatchError refuses bytes that differ from their pin. It matches manifest.ErrRefused.
type MismatchError struct{ Want, Got manifest.Digest }

func (e *MismatchError) Error() string {
	return fmt.Sprintf("its bytes are %s, but the pin is %s", e.Got.Short(), e.Want.Short())
}

// Is makes a mismatch a refusal.
func (e *MismatchError) Is(target error) bool { return target == manifest.ErrRefused }

// Put stores what r holds if it has the digest want, and nothing otherwise. An
// empty want accepts any bytes and names them by their SHA-512.
func (s *Store) Put(r io.Reader, want manifest.Digest) (manifest.Digest, error) {
	algorithm := "sha512"
	h := sha512.New()
	if want != "" {
		if _, err := manifest.ParseDigest(string(want)); err != nil {
			return "", err
		}
		algorithm = want.Algorithm()
		h = want.NewHash()
	}
	hold, err := s.write()
	if err != nil {
		return "", err
	}
	defer hold.Close()
	staged, err := os.CreateTemp(s.path(tmpDir), "blob-")
	if err != nil {
		return "", err
	}
	err = cmp.Or(copyHashed(staged, r, h), staged.Close())
	got := manifest.Digest(fmt.Sprintf("%s:%x", algorithm, h.Sum(nil)))
	if err == nil && want != "" && got != want {
		err = &MismatchError{want, got}
	}
	if err == nil {
		err = os.Rename(staged.Name(), s.blobPath(got))
	}
	if err != nil {
		_ = os.Remove(staged.Name()) // Collect sweeps what this misses
		return "", err
	}
	s.holders.noteHashed(got)
	return got, nil
}

// Blob opens an artifact that m pins, after hashing it again. A missing one
// matches fs.ErrNotExist; a damaged one is removed and then is missing too.
func (s *Store) Blob(m *manifest.Verified, d manifest.Digest) (*os.File, error) {
	if !m.Pins(d) {
		return nil, problem.Refuse("%s: the manifest does not pin it", d.Short())
	}
	_ = os.Chtimes(s.blobPath(d), time.Now(), time.Now()) // a recorded command's blobs have no snapshot to keep them
	return s.Examine(d)
}

// Examine opens an artifact for the checks that come before its approval. It is otherwise like Blob.
func (s *Store) Examine(d manifest.Digest) (*os.File, error) {
	h := d.NewHash()
	if h == nil {
		return nil, fmt.Errorf("%q is not a digest", d)
	}
	f, err := openFile(s.blobPath(d))
	if err != nil {
		return nil, err
	}
	if err = copyHashed(io.Discard, f, h); err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err == nil && fmt.Sprintf("%x", h.Sum(nil)) != d.Hex() {
		if err = ignoreMissing(os.Remove(f.Name())); err == nil {
			err = fmt.Errorf("blob %s was damaged: %w", d.Short(), os.ErrNotExist)
		}
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (s *Store) blobPath(d manifest.Digest) string { return s.path(blobsDir, fileName(d)) }

// fileName never yields a path, whatever d holds.
func fileName(d manifest.Digest) string {
	return strings.ReplaceAll(strings.ReplaceAll(string(d), ":", "-"), "/", "")
}

func digestOf(name string) manifest.Digest {
	return manifest.Digest(strings.Replace(name, "-", ":", 1))
}

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// copyHashed writes in whole buffers, however little each read gives. h may be nil.
func copyHashed(w io.Writer, r io.Reader, h hash.Hash) error {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := readMost(r, buffer[:])
		ended := err == io.EOF //nolint:errorlint // an error that wraps it is a stream that broke off
		if err != nil && !ended {
			return err
		}
		if h != nil {
			h.Write(buffer[:n])
		}
		if _, writeErr := w.Write(buffer[:n]); writeErr != nil || ended {
			return writeErr
		}
	}
}

// readMost is io.ReadFull, but tells the end of r from an io.ErrUnexpectedEOF that r itself reports.
func readMost(r io.Reader, buffer []byte) (filled int, err error) {
	for filled < len(buffer) && err == nil {
		var n int
		n, err = r.Read(buffer[filled:])
		filled += n
	}
	return filled, err
}

// PutFile is Put for a file, which is not read if the store has that digest.
func (s *Store) PutFile(name string, digest manifest.Digest) error {
	if blob, err := s.Examine(digest); err == nil {
		return blob.Close()
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = s.Put(file, digest)
	return err
}
