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
	// lookupFor is longer than a request may wait, so that a slow registry's answer is there for the next attempt.
	lookupFor = time.Minute
)

var (
	errBusy = errors.New("too many images are being checked; try again")
	errLate = errors.New("its registry has not answered in time; try again")
)

// workers bound the lookups of all judges together.
type workers struct{ running, pending *semaphore.Weighted }

func newWorkers() *workers {
	return &workers{semaphore.NewWeighted(maxRunning), semaphore.NewWeighted(maxPending)}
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
	done    chan struct{}
	verdict verdict
	// until is zero while the lookup runs. The memory's lock guards it.
	until time.Time
}

func newMemory(w *workers) *memory { return &memory{workers: w, entries: map[string]*entry{}} }

// recall waits for the verdict under a key until ctx ends. The lookup goes on after that.
func (m *memory) recall(ctx context.Context, key string, look lookup) verdict {
	e := m.entry(key, look)
	if e == nil {
		return verdict{err: errBusy}
	}
	select {
	case <-e.done:
		return e.verdict
	case <-ctx.Done():
		return verdict{err: errLate}
	}
}

// entry starts the lookup unless it is under way or still holds. It returns nil if there is no room for another.
func (m *memory) entry(key string, look lookup) *entry {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key]; e != nil && (e.until.IsZero() || time.Now().Before(e.until)) {
		return e
	}
	if !m.workers.pending.TryAcquire(1) {
		return nil
	}
	e := &entry{done: make(chan struct{})}
	m.entries[key] = e
	m.lookups.Add(1)
	go func() {
		v, holds := m.workers.run(look)
		m.workers.pending.Release(1)
		m.mu.Lock()
		defer m.mu.Unlock()
		e.verdict = v
		e.until = time.Now().Add(holds)
		close(e.done)
	}()
	return e
}

func (w *workers) run(look lookup) (verdict, time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupFor)
	defer cancel()
	if w.running.Acquire(ctx, 1) != nil {
		return verdict{err: errBusy}, 0
	}
	defer w.running.Release(1)
	return look(ctx)
}
