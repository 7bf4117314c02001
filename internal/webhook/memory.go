package webhook

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxRunning lookups talk to registries at once. Those beyond maxPending, which counts the waiting too, fail at once.
	maxRunning = 16
	maxPending = 512
	// One namespace gets only a part of each, and one request only a part of that.
	namespaceRunning = 4
	namespacePending = 64
	requestPending   = 8
	// lookupFor is longer than a request may wait, so that a slow registry's answer is there for the next attempt.
	lookupFor = time.Minute
)

var (
	errBusy = errors.New("too many images are being checked; try again")
	errLate = errors.New("its registry has not answered in time; try again")
)

// workers bound the lookups of all judges together.
type workers struct {
	running *semaphore.Weighted

	mu      sync.Mutex
	pending int
	tenants map[string]*tenant
}

// A tenant is a namespace that has lookups pending.
type tenant struct {
	namespace string
	running   *semaphore.Weighted
	pending   int
}

func newWorkers() *workers {
	return &workers{running: semaphore.NewWeighted(maxRunning), tenants: map[string]*tenant{}}
}

// enter counts one more pending lookup. It returns nil if there is no room for it.
func (w *workers) enter(namespace string) *tenant {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.tenants[namespace]
	if t == nil {
		t = &tenant{namespace: namespace, running: semaphore.NewWeighted(namespaceRunning)}
	}
	if w.pending >= maxPending || t.pending >= namespacePending {
		return nil
	}
	w.tenants[namespace] = t
	w.pending++
	t.pending++
	return t
}

func (w *workers) leave(t *tenant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending--
	t.pending--
	if t.pending == 0 {
		delete(w.tenants, t.namespace)
	}
}

// A lookup returns a verdict, and for how long that holds.
type lookup func(context.Context) (verdict, time.Duration)

// A memory runs a lookup once for all who ask at the same time, and keeps its verdict.
type memory struct {
	workers *workers
	lookups atomic.Int64

	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	namespace string
	started   atomic.Bool
	done      chan struct{}
	verdict   verdict
	// until is zero while the lookup runs. The memory's lock guards it.
	until time.Time
}

func newMemory(w *workers) *memory { return &memory{workers: w, entries: map[string]*entry{}} }

// passes returns a memory with only the images that have passed, and with room for as many other lookups.
func (m *memory) passes() *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := newMemory(m.workers)
	for key, e := range m.entries {
		if e.verdict.digest != "" && time.Now().Before(e.until) && len(kept.entries) < maxLookups {
			kept.entries[key] = e
		}
	}
	return kept
}

// recall waits for the verdict under a key until ctx ends. The lookup goes on after that.
func (m *memory) recall(ctx context.Context, namespace, key string, look lookup) verdict {
	e, err := m.entry(ctx, namespace, key, look)
	if err != nil {
		return verdict{err: err}
	}
	select {
	case <-e.done:
		return e.verdict
	case <-ctx.Done():
		return verdict{err: errLate}
	}
}

// entry starts the lookup unless it is under way or still holds.
func (m *memory) entry(ctx context.Context, namespace, key string, look lookup) (*entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key]; e != nil && e.serves(namespace) {
		return e, nil
	}
	// Lookups outlive their request, so one that has given up must not start the rest of them.
	if ctx.Err() != nil {
		return nil, errLate
	}
	t := m.workers.enter(namespace)
	if t == nil {
		return nil, errBusy
	}
	e := &entry{namespace: namespace, done: make(chan struct{})}
	m.entries[key] = e
	m.lookups.Add(1)
	go func() {
		v, holds := m.workers.run(t, func(ctx context.Context) (verdict, time.Duration) {
			e.started.Store(true)
			return look(ctx)
		})
		m.workers.leave(t)
		m.mu.Lock()
		defer m.mu.Unlock()
		e.verdict = v
		e.until = time.Now().Add(holds)
		close(e.done)
	}()
	return e, nil
}

// serves reports whether a namespace can use the entry. None waits in the queue of another.
func (e *entry) serves(namespace string) bool {
	if e.until.IsZero() {
		return e.namespace == namespace || e.started.Load()
	}
	return time.Now().Before(e.until)
}

func (w *workers) run(t *tenant, look lookup) (verdict, time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupFor)
	defer cancel()
	if t.running.Acquire(ctx, 1) != nil {
		return verdict{err: errBusy}, 0
	}
	defer t.running.Release(1)
	if w.running.Acquire(ctx, 1) != nil {
		return verdict{err: errBusy}, 0
	}
	defer w.running.Release(1)
	return look(ctx)
}
