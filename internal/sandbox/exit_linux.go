package sandbox

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// exiting lets go of a thread that will run no more instructions. A traced process is its tracer's to reap first,
// so a parent that was woken by its pidfd would find nothing to wait for, and some panic at that.
func (t *tracer) exiting(tid int, current *task) {
	message, err := eventMessage(tid)
	status := unix.WaitStatus(message)
	killsAll := status.Signaled() && status.Signal() != unix.SIGSYS // seccomp can kill a single thread
	// A leader that ends alone still stands for its process, and another thread's exec may take over its ID.
	if err != nil || (current != nil && !killsAll && unix.Tgkill(tid, tid, 0) == nil && !endsProcess(tid)) {
		_ = ptrace(unix.PTRACE_CONT, tid, 0)
		return
	}
	if ptrace(unix.PTRACE_DETACH, tid, 0) == nil { // or else it was killed meanwhile, which is reported
		t.ended(tid, current, status)
	}
}

func endsProcess(tid int) bool {
	number, err := currentCall(tid) // without it, the thread stays traced
	return err == nil && number == unix.SYS_EXIT_GROUP
}

// isAwaited reports whether a tracee's exit has yet to be collected.
func isAwaited(tid int) bool {
	const look = unix.WEXITED | unix.WNOHANG | unix.WNOWAIT | unix.WALL
	var info unix.Siginfo
	_, _, errno := unix.RawSyscall6(unix.SYS_WAITID, unix.P_PID, uintptr(tid), uintptr(unsafe.Pointer(&info)), look, 0, 0)
	return errno == 0
}

func eventMessage(tid int) (message uint64, err error) {
	err = ptraceAt(unix.PTRACE_GETEVENTMSG, tid, 0, unsafe.Pointer(&message))
	return message, err
}

// eventThread returns the thread that a fork or an exec reports. One that was
// killed meanwhile has moved on to its exit stop, where the message is a status.
func eventThread(tid int) (id int, ok bool) {
	message, err := eventMessage(tid)
	if err != nil {
		return 0, false
	}
	var info unix.Siginfo
	err = ptraceAt(unix.PTRACE_GETSIGINFO, tid, 0, unsafe.Pointer(&info))
	return int(message), err == nil && info.Code>>8 != unix.PTRACE_EVENT_EXIT
}
