package webhook

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestLookupsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(newWorkers())
		var running atomic.Int64
		release := make(chan struct{})
		hang := func(context.Context) (verdict, time.Duration) {
			running.Add(1)
			<-release
			return verdict{}, 0
		}
		for i := range maxPending {
			go m.recall(t.Context(), strconv.Itoa(i/namespacePending), strconv.Itoa(i), hang)
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if v := m.recall(ctx, "other", "one more", hang); !errors.Is(v.err, errBusy) || running.Load() != maxRunning {
			t.Errorf("%d are running, and one more got %v", running.Load(), v.err)
		}
		close(release)
		synctest.Wait()
		if v := m.recall(t.Context(), "other", "one more", hang); v.err != nil {
			t.Errorf("afterwards: %v", v.err)
		}
	})
}

func TestAVerdictHoldsForAsLongAsItSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(newWorkers())
		for i, want := range []int64{1, 1, 2} {
			m.recall(t.Context(), "", "key", func(context.Context) (verdict, time.Duration) { return verdict{}, 90 * time.Second })
			if got := m.lookups.Load(); got != want {
				t.Errorf("after %d minutes: %d lookups, want %d", i, got, want)
			}
			time.Sleep(time.Minute)
		}
	})
}
