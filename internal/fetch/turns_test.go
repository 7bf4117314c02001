package fetch

import (
	"runtime"
	"slices"
	"sync"
	"testing"
)

func TestLargestWaitingArchiveIsUnpackedNext(t *testing.T) {
	line := &turns{free: 1}
	line.enter(0)
	var order []int64
	var workers sync.WaitGroup
	sizes := []int64{2, 9, 1, 5}
	for _, size := range sizes {
		workers.Go(func() {
			line.enter(size)
			defer line.leave()
			order = append(order, size)
		})
	}
	for waiting := 0; waiting < len(sizes); runtime.Gosched() {
		line.mu.Lock()
		waiting = len(line.waiting)
		line.mu.Unlock()
	}
	line.leave()
	workers.Wait()
	if !slices.Equal(order, []int64{9, 5, 2, 1}) || line.free != 1 {
		t.Errorf("they went in the order %v, and left %d turns", order, line.free)
	}
}
