package treestore

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/manifest"
)

// holders share one lock on the store, since an install writes from many goroutines, twice for each package.
type holders struct {
	mu    sync.Mutex
	count int
	lock  *os.File
	// marked says that this boot's marker exists. Only one who holds the store alone removes it.
	marked bool
	// hashed has the blobs that were hashed as they were written under this lock, and have not been unpacked yet.
	hashed map[manifest.Digest]bool
}

type closer func() error

func (c closer) Close() error { return c() }

// Hold keeps Collect away until the result is closed.
func (s *Store) Hold() (io.Closer, error) {
	h := s.holders
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.count == 0 {
		lock, err := durable.Lock(s.dir, durable.Shared)
		if err != nil {
			return nil, err
		}
		h.lock = lock
		h.marked = false
		h.hashed = map[manifest.Digest]bool{}
	}
	h.count++
	return closer(sync.OnceValue(h.release)), nil
}

func (h *holders) release() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.count--
	if h.count > 0 {
		return nil
	}
	return h.lock.Close()
}

// write is Hold for a writer: it first notes, durably, that this boot has unsynced writes.
func (s *Store) write() (io.Closer, error) {
	hold, err := s.Hold()
	if err != nil {
		return nil, err
	}
	if err := s.holders.mark(s.path(unsyncedDir, bootID())); err != nil {
		return nil, errors.Join(err, hold.Close())
	}
	return hold, nil
}

func (h *holders) mark(marker string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.marked {
		return nil
	}
	_, err := os.Stat(marker)
	if errors.Is(err, fs.ErrNotExist) {
		var f *os.File
		if f, err = os.OpenFile(marker, os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
			err = errors.Join(f.Close(), durable.SyncDir(filepath.Dir(marker)))
		}
	}
	h.marked = err == nil
	return err
}

// mostHashed bounds what is noted by a mirror, which unpacks nothing and may never be idle.
const mostHashed = 1024

func (h *holders) noteHashed(d manifest.Digest) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.hashed) >= mostHashed {
		clear(h.hashed)
	}
	h.hashed[d] = true
}

// takeHashed reports, once, that a blob has just been hashed.
func (h *holders) takeHashed(d manifest.Digest) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	hashed := h.hashed[d]
	delete(h.hashed, d)
	return hashed
}
