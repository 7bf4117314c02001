package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestPaceFollowsWhatIsLive(t *testing.T) {
	await := func(percent uint64) {
		t.Helper()
		current := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for range 5000 {
			runtime.GC()
			metrics.Read(current)
			if current[0].Value.Uint64() == percent {
				return
			}
			time.Sleep(time.Millisecond)
		}
		t.Fatalf("the pace is %d, not %d", current[0].Value.Uint64(), percent)
	}
	await(lazy)
	large := make([]byte, 2*slack)
	await(usual)
	runtime.KeepAlive(large)
	await(lazy)
}
