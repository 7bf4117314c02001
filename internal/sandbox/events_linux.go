package sandbox

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// A fork is soon followed by several stops, and waking an idle processor takes longer than handling one.
	pollAfterFork = 2 * time.Millisecond

	// On a busy machine, a tracer that yields waits for the end of another task's turn, where one that sleeps is woken at once.
	// A yield that lasts lostTurn shows that. Polling then rests for restFactor times as long, which bounds what it can waste.
	lostTurn    = time.Millisecond
	restFactor  = 30
	longestRest = time.Second

	ownTracees = unix.WALL | unix.WNOTHREAD
)

// events waits for the stops and exits of the calling thread's tracees.
//
// Here and in the tracer, a call that cannot block is made raw. Any other has Go's monitor thread wake every 20 µs
// for a while, and that takes processor time from the tracees.
type events struct {
	pollUntil, restUntil time.Time
}

func (e *events) next() (tid int, status unix.WaitStatus, err error) {
	for now := time.Now(); now.Before(e.pollUntil); {
		found, _, errno := unix.RawSyscall6(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&status)), ownTracees|unix.WNOHANG, 0, 0, 0)
		if errno != 0 {
			return 0, 0, errno
		}
		if found != 0 {
			return int(found), status, nil
		}
		before := now
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // a tracee may be waiting for this processor
		now = time.Now()
		e.yielded(now, now.Sub(before))
	}
	tid, err = unix.Wait4(-1, &status, ownTracees, nil)
	return tid, status, err
}

// forked starts polling, unless that is resting.
func (e *events) forked(now time.Time) {
	if now.After(e.restUntil) {
		e.pollUntil = now.Add(pollAfterFork)
	}
}

func (e *events) yielded(now time.Time, lasted time.Duration) {
	if lasted >= lostTurn {
		e.pollUntil = now
		e.restUntil = now.Add(min(restFactor*lasted, longestRest))
	}
}
