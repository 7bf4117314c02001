package fetch

import (
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/provgate/provgate/internal/upstream"
)

// Ahead is how many calls of Unpack callers may have under way. Those that wait to unpack leave the network to the others.
const Ahead = 4 * upstream.Parallel

// Unpacking is bound by the processor, unlike the downloads that feed it.
var unpackers = &turns{free: runtime.NumCPU() + 1}

var downloaders = make(chan struct{}, upstream.Parallel)

// turns lets a few goroutines work at a time. The one with the most work goes next, so that no large archive is left
// to keep one processor busy at the end.
type turns struct {
	mu      sync.Mutex
	free    int
	waiting []waiter // the largest last
}

type waiter struct {
	size int64
	turn chan struct{}
}

func (t *turns) enter(size int64) {
	t.mu.Lock()
	if t.free > 0 {
		t.free--
		t.mu.Unlock()
		return
	}
	turn := make(chan struct{})
	at, _ := slices.BinarySearchFunc(t.waiting, size, func(w waiter, size int64) int { return cmp.Compare(w.size, size) })
	t.waiting = slices.Insert(t.waiting, at, waiter{size, turn})
	t.mu.Unlock()
	<-turn
}

func (t *turns) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := len(t.waiting) - 1
	if last < 0 {
		t.free++
		return
	}
	close(t.waiting[last].turn)
	t.waiting = t.waiting[:last]
}
