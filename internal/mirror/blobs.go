package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/stamp"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// Artifacts up to maxHeld stay in memory, up to heldBudget in all.
const maxHeld, heldBudget = 1 << 20, 48 << 20

// shareAgainAfter is how soon a request may repeat an upload that failed.
const shareAgainAfter = 5 * time.Second

// blobs opens artifacts: from memory, the local store, the shared one or the source. Each is verified on its way in.
type blobs struct {
	local  *treestore.Store
	shared objects.Store
	stats  *stats
	// paging has artifacts held in pages, which is no gain where they must be encrypted.
	paging bool

	loading singleflight.Group
	mu      sync.RWMutex
	known   map[manifest.Digest]*verified
	held    int
	// inShared holds what need not be uploaded again.
	inShared map[manifest.Digest]bool
}

// A verified is an artifact's bytes or, for a large one, the file as it was when it was hashed.
type verified struct {
	etag string
	// size is what it takes of heldBudget, in content or in pages.
	size    int
	content []byte
	pages   *pages
	path    string
	stamp   string
	// shareAt is when to repeat its upload, or nil.
	shareAt atomic.Pointer[time.Time]
}

func stampOf(file *os.File) (string, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return stamp.Of(&stat), err
}

type inMemory struct {
	bytes.Reader
	*verified
}

func (v *verified) ETag() string { return v.etag }
func (*inMemory) Close() error   { return nil }

// Send writes the whole artifact as a reply's body.
func (m *inMemory) Send(w io.Writer) {
	_, _ = w.Write(m.content) // a client that left needs no answer
}

type onDisk struct {
	*os.File
	*verified
}

// open returns nil if the artifact must be loaded again.
func (v *verified) open() io.ReadSeekCloser {
	if v.pages != nil {
		if !v.pages.acquire() {
			return nil
		}
		return &inPages{SectionReader: *io.NewSectionReader(v.pages.file, 0, int64(v.size)), verified: v}
	}
	if v.path == "" {
		opened := &inMemory{verified: v}
		opened.Reset(v.content)
		return opened
	}
	file, err := os.Open(v.path)
	if err != nil {
		return nil
	}
	if now, err := stampOf(file); err != nil || now != v.stamp {
		_ = file.Close()
		return nil
	}
	return onDisk{file, v}
}

// A proof returns a manifest that pins an artifact.
type proof func() (*manifest.Verified, error)

// open fetches an artifact once, however many ask. That goes on if they leave.
func (b *blobs) open(ctx context.Context, fetcher *fetch.Fetcher, m proof, p manifest.Package) (io.ReadSeekCloser, error) {
	b.mu.RLock()
	known := b.known[p.Digest]
	b.mu.RUnlock()
	load := func() <-chan singleflight.Result {
		return b.loading.DoChan(string(p.Digest), func() (any, error) { return b.load(context.WithoutCancel(ctx), fetcher, m, p) })
	}
	for changes := 0; changes < 3; {
		if known != nil {
			if opened := known.open(); opened != nil {
				if at := known.shareAt.Load(); at != nil && time.Now().After(*at) && known.shareAt.CompareAndSwap(at, nil) {
					load() // in the background
				}
				return opened, nil
			}
			if known.pages == nil { // pages were only dropped to make room
				changes++
			}
		}
		select {
		case result := <-load():
			if result.Err != nil {
				return nil, result.Err
			}
			known = result.Val.(*verified)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, fmt.Errorf("%s: its file in the store keeps changing", p)
}

func (b *blobs) load(ctx context.Context, fetcher *fetch.Fetcher, pinning proof, p manifest.Package) (*verified, error) {
	m, err := pinning()
	if err != nil {
		return nil, err
	}
	file, err := b.local.Blob(m, p.Digest)
	b.mu.RLock()
	shared := b.inShared[p.Digest]
	b.mu.RUnlock()
	if errors.Is(err, fs.ErrNotExist) {
		if shared = b.fromShared(ctx, p, fetcher.Limits.Artifact); !shared {
			b.stats.count("provgate_fetches_total", "from", "source")
		}
		file, err = fetcher.Open(ctx, m, p)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	v := &verified{etag: `"` + string(p.Digest) + `"`, path: file.Name()}
	if v.stamp, err = stampOf(file); err != nil {
		return nil, err
	}
	if info.Size() <= maxHeld {
		v.path = ""
		v.size = int(info.Size())
		v.content = make([]byte, v.size)
		if _, err := io.ReadFull(file, v.content); err != nil {
			return nil, err
		}
		if b.paging && v.size >= minPaged {
			v.pages = newPages(v.content)
		}
		if v.pages != nil {
			v.content = nil
		}
	}
	if shared = shared || b.share(ctx, p.Digest, io.NewSectionReader(file, 0, info.Size())); !shared {
		v.shareAt.Store(new(time.Now().Add(shareAgainAfter)))
	}
	b.remember(p.Digest, v, shared)
	return v, nil
}

// fromShared reports whether the shared store had the right bytes.
// It is not trusted: others are dropped, and then replaced from the source.
func (b *blobs) fromShared(ctx context.Context, p manifest.Package, limit int64) bool {
	if b.shared == nil {
		return false
	}
	body, _, err := b.shared.Get(ctx, oci.BlobPath(p.Digest))
	if err == nil {
		defer body.Close()
		_, err = b.local.Put(io.LimitReader(body, limit), p.Digest)
	}
	switch {
	case err == nil:
		b.stats.count("provgate_fetches_total", "from", "store")
	case errors.As(err, new(*treestore.MismatchError)):
		b.stats.count("provgate_store_errors_total", "kind", "altered")
	case !errors.Is(err, fs.ErrNotExist):
		b.stats.count("provgate_store_errors_total", "kind", "read")
	}
	return err == nil
}

// share comes before the first answer, so whatever one replica has served, the others can. It reports whether nothing is left to do.
func (b *blobs) share(ctx context.Context, d manifest.Digest, content *io.SectionReader) bool {
	if b.shared == nil || !objects.Writable(b.shared) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	err := b.shared.Put(ctx, oci.BlobPath(d), content, objects.Any)
	if err != nil {
		b.stats.count("provgate_store_errors_total", "kind", "write")
	}
	return err == nil || errors.Is(err, objects.ErrDenied) // a key that may only read
}

// remember makes room by dropping any others, which then take one hash to bring back.
func (b *blobs) remember(d manifest.Digest, v *verified, shared bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inShared[d] = shared
	if before := b.known[d]; before != nil {
		b.held -= before.size
		before.pages.release()
	}
	for other, kept := range b.known {
		if b.held+v.size <= heldBudget {
			break
		}
		if kept.path == "" && other != d {
			delete(b.known, other)
			b.held -= kept.size
			kept.pages.release()
		}
	}
	b.known[d] = v
	b.held += v.size
}
