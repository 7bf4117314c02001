package osv

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/upstream"
)

const (
	// freshFor is how long a server is not asked again. A public feed changes all the time, and each change is a whole download.
	freshFor = time.Hour
	// usableFor is how long a copy stands in for a server that does not answer.
	usableFor = 24 * time.Hour
	// retryAfter keeps a server that is down from delaying every lookup.
	retryAfter  = time.Minute
	maxDownload = 8 << 30
)

// A Place says where a feed lies, and where its index is kept.
type Place struct {
	// Location is an http or https address, or an absolute path.
	Location string
	// Cache is a folder for this location alone.
	Cache   string
	Offline bool
}

// A Feed keeps an index up to date with its records. It is safe for concurrent use.
type Feed struct {
	place  Place
	notice func(format string, args ...any)
	// refreshing is held by the one who looks at the feed.
	refreshing sync.Mutex
	last       atomic.Pointer[outcome]
}

// An outcome is what the last look at a feed gave. With both an index and an error, the index is an older copy.
type outcome struct {
	index *Index
	err   error
	// until is when to look again.
	until time.Time
}

// feeds holds each Feed by its Place, so that all the checks of a process share one look at it.
var feeds sync.Map

// Open returns a feed, or nil if there is no location. It costs nothing until it is used.
func Open(place Place, notice func(format string, args ...any)) *Feed {
	if place.Location == "" {
		return nil
	}
	feed, _ := feeds.LoadOrStore(place, &Feed{place: place, notice: notice})
	return feed.(*Feed)
}

// Index returns an index that is recent enough to approve by, or says that it could not check. The nil Feed has the nil Index.
func (f *Feed) Index(ctx context.Context) (*Index, error) {
	if f == nil {
		return nil, nil
	}
	last := f.last.Load()
	if last != nil && time.Now().Before(last.until) {
		return last.usable()
	}
	if !f.refreshing.TryLock() {
		// A download can take minutes, in which a mirror must go on answering.
		if last != nil && last.index != nil && !f.isLocal() && isWithin(last.index.confirmed, usableFor) {
			return last.index, nil
		}
		f.refreshing.Lock()
	}
	defer f.refreshing.Unlock()
	if newer := f.last.Load(); newer != last {
		return newer.usable()
	}
	found := f.refresh(ctx, freshFor)
	if found.index != nil && found.err != nil {
		f.notice("%s; using the copy of %s", found.err, stamp(found.index.confirmed))
	}
	return found.usable()
}

// Latest asks the feed now, however recent the copy is. If that fails, it returns the error together with a copy that is still usable.
func (f *Feed) Latest(ctx context.Context) (*Index, error) {
	f.refreshing.Lock()
	defer f.refreshing.Unlock()
	found := f.refresh(ctx, 0)
	return found.index, found.err
}

func (o *outcome) usable() (*Index, error) {
	if o.index == nil {
		return nil, o.err
	}
	return o.index, nil
}

func (f *Feed) isLocal() bool     { return filepath.IsAbs(f.place.Location) }
func (f *Feed) indexPath() string { return filepath.Join(f.place.Cache, "index") }

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// isWithin is false for a time that is still to come, so that a clock that was wrong keeps no copy fresh.
func isWithin(t time.Time, age time.Duration) bool {
	return time.Since(t) < age && time.Until(t) < time.Minute
}

func (f *Feed) refresh(ctx context.Context, fresh time.Duration) *outcome {
	var found *outcome
	if f.isLocal() {
		found = f.lookAtFiles()
	} else {
		found = f.lookAtServer(ctx, fresh)
	}
	switch {
	case errors.Is(found.err, syscall.ENOSPC), errors.Is(found.err, syscall.EDQUOT):
		found.err = problem.Fail("could not keep the advisories at %s: %w", f.place.Location, found.err)
	case found.err != nil:
		// Only the words are kept: whatever is wrong with a feed, it is no verdict on a package.
		found.err = problem.Fail("could not check the advisories at %s: %s", f.place.Location, text.Line(found.err.Error())).
			Hint("the policy names that feed; try again when it can be read, or change it: provgate policy edit")
	}
	last := f.last.Load()
	if x := found.index; x != nil && x.trailer.Odd > 0 && (last == nil || last.index == nil || last.index.trailer != x.trailer) {
		f.notice("left out %d of the feed's records, which cannot be read; the first: %s", x.trailer.Odd, text.Line(x.trailer.FirstOdd))
	}
	// One caller's impatience says nothing of the feed.
	if ctx.Err() == nil {
		f.last.Store(found)
	}
	return found
}

// lookAtFiles has no use for an older copy: files that cannot be read are somebody's mistake, and will not come back by themselves.
func (f *Feed) lookAtFiles() *outcome {
	start := time.Now()
	current, err := editionOf(f.place.Location)
	if err != nil {
		return &outcome{err: err}
	}
	// A large folder takes long to look through, so it is looked through less often.
	rest := max(20*time.Since(start), 100*time.Millisecond)
	isCurrent := func(x *Index) bool { return x.trailer.Edition.Tag == current.Tag }
	index, err := f.replace(isCurrent, func(_ *Index, staged string) error { return writeIndex(staged, f.place.Location, current) })
	if err != nil {
		return &outcome{err: err, until: time.Now().Add(time.Since(start))}
	}
	index.confirmed = start
	return &outcome{index: index, until: time.Now().Add(rest)}
}

func editionOf(name string) (edition, error) {
	hash := sha256.New()
	note := func(path string) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a file", path)
		}
		_, err = fmt.Fprintf(hash, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
		return err
	}
	info, err := os.Stat(name)
	if err == nil && info.IsDir() {
		err = eachFile(name, func(_ fs.FS, path string) error { return note(filepath.Join(name, path)) })
	} else if err == nil {
		err = note(name)
	}
	return edition{Tag: fmt.Sprintf("%x", hash.Sum(nil))}, err
}

func (f *Feed) lookAtServer(ctx context.Context, fresh time.Duration) *outcome {
	isFresh := func(x *Index) bool { return f.place.Offline || isWithin(x.confirmed, fresh) }
	index, err := f.replace(isFresh, func(old *Index, staged string) error { return f.download(ctx, old, staged) })
	switch {
	case err == nil && f.place.Offline:
		if !isWithin(index.confirmed, usableFor) {
			f.notice("the advisories are those of %s, because of --offline", stamp(index.confirmed))
		}
		return &outcome{index: index, until: time.Now().Add(freshFor)}
	case err == nil:
		return &outcome{index: index, until: index.confirmed.Add(freshFor)}
	case index != nil && !isWithin(index.confirmed, usableFor):
		err = fmt.Errorf("%w, and the copy of %s is more than %.0f hours old", err, stamp(index.confirmed), usableFor.Hours())
		index = nil
	}
	return &outcome{index: index, err: err, until: time.Now().Add(retryAfter)}
}

// replace returns the index on disk if it will do, and else has write make the next. If that fails, it returns the old one with the error.
func (f *Feed) replace(willDo func(*Index) bool, write func(old *Index, staged string) error) (*Index, error) {
	old := openIndex(f.indexPath())
	if old != nil && willDo(old) {
		return old, nil
	}
	lock, err := durable.LockDir(f.place.Cache, durable.Exclusive)
	if err != nil {
		return old, err
	}
	defer lock.Close()
	// Another process may have done the work while this one waited.
	if old = openIndex(f.indexPath()); old != nil && willDo(old) {
		return old, nil
	}
	dir, discard, err := durable.Stage(f.place.Cache, "")
	if err != nil {
		return old, err
	}
	defer discard()
	staged := filepath.Join(dir, "index")
	if err = write(old, staged); errors.Is(err, upstream.ErrUnchanged) {
		err = os.Chtimes(f.indexPath(), time.Time{}, time.Now())
	} else if err == nil {
		err = os.Rename(staged, f.indexPath())
	}
	if err != nil {
		return old, err
	}
	if index := openIndex(f.indexPath()); index != nil {
		return index, nil
	}
	return old, fmt.Errorf("%s cannot be read back", f.indexPath())
}

// download writes the feed beside the staged index, since a zip is read from its end.
func (f *Feed) download(ctx context.Context, old *Index, staged string) error {
	request := upstream.Request{URL: f.place.Location, Limit: maxDownload, FixedLimit: true, Reply: &upstream.Reply{}}
	if old != nil {
		request.Unless = &upstream.Reply{ETag: old.trailer.Edition.Tag, Modified: old.trailer.Edition.Modified}
	}
	path := filepath.Join(filepath.Dir(staged), "feed")
	client := upstream.New(upstream.Access{Proxy: *httpproxy.FromEnvironment(), Notice: f.notice}, f.place.Offline)
	err := client.Get(ctx, request, func(body io.Reader) error {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		const noticeable = 16 << 20
		if _, err = io.CopyN(file, body, noticeable); err == nil {
			f.notice("fetching the advisories at %s", f.place.Location)
			_, err = io.Copy(file, body)
		} else if err == io.EOF { //nolint:errorlint // an error that wraps it is a stream that broke off
			err = nil
		}
		return errors.Join(err, file.Close())
	})
	if err != nil {
		return err
	}
	return writeIndex(staged, path, edition{Tag: request.Reply.ETag, Modified: request.Reply.Modified})
}
