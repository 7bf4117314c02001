package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	traceOptions = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEEXEC |
		unix.PTRACE_O_TRACEEXIT | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL
	callStop = unix.SIGTRAP | 0x80

	// A child whose parent was killed mid-fork is never claimed, and has no chain to run under.
	unclaimedAfter = 5 * time.Second
)

// A tracer follows forks, execs and connects. Reads and writes never stop at it.
type tracer struct {
	sandbox *Sandbox
	command int
	allowed map[uint32]bool
	seized  chan error

	mu        sync.Mutex // held while an event is handled
	tasks     map[int]*task
	early     map[int]*time.Timer // children that stopped before their parent reported them
	processes int64
}

// A task is a thread.
type task struct {
	chain      Chain
	leader     bool // counted as a process
	executed   bool // its exit is its chain's
	skipping   bool // its next system call becomes an exit
	skipStatus int
}

func newTracer(s *Sandbox, command int, allowed map[uint32]bool) *tracer {
	return &tracer{
		sandbox: s, command: command, allowed: allowed, seized: make(chan error, 1), processes: 1,
		tasks: map[int]*task{command: {chain: s.spec.Chain, leader: true}}, early: map[int]*time.Timer{},
	}
}

// run returns once PID 1 has been reaped. It must be on the thread that started PID 1.
func (t *tracer) run() {
	// Seizing, unlike PTRACE_TRACEME, leaves job control working.
	t.seized <- ptrace(unix.PTRACE_SEIZE, t.command, traceOptions)
	var waiting events
	for {
		tid, status, err := waiting.next()
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || tid == t.sandbox.pid {
			return
		}
		if event := status >> 16; event == unix.PTRACE_EVENT_FORK || event == unix.PTRACE_EVENT_VFORK {
			waiting.forked(time.Now())
		}
		t.mu.Lock()
		t.handle(tid, status)
		t.mu.Unlock()
	}
}

// finish waits for the last exits to be reported, and then silences the tracer.
// PID 1 can hear of the last exit a moment before the tracer has handled it.
func (t *tracer) finish() {
	for range 100 {
		t.mu.Lock()
		left := len(t.tasks)
		t.mu.Unlock()
		if left == 0 {
			break
		}
		time.Sleep(100 * time.Microsecond)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.tasks)
}

func (t *tracer) handle(tid int, status unix.WaitStatus) {
	current := t.tasks[tid]
	if !status.Stopped() {
		t.ended(tid, current, status)
		return
	}
	if int(status>>16) == unix.PTRACE_EVENT_EXIT {
		t.exiting(tid, current)
		return
	}
	if current == nil {
		t.early[tid] = time.AfterFunc(unclaimedAfter, func() { _ = unix.Kill(tid, unix.SIGKILL) })
		return
	}
	deliver := unix.Signal(0)
	switch event := int(status >> 16); event {
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		t.forked(tid, current)
	case unix.PTRACE_EVENT_EXEC:
		t.executed(tid, current)
	case unix.PTRACE_EVENT_SECCOMP:
		t.called(tid, current)
	case unix.PTRACE_EVENT_STOP:
		if status.StopSignal() != unix.SIGTRAP {
			_ = ptrace(unix.PTRACE_LISTEN, tid, 0) // a stopped job stays stopped
			return
		}
	default:
		if deliver = status.StopSignal(); deliver == callStop {
			deliver = 0
			if call, err := stoppedCall(tid); err == nil && call.op == unix.PTRACE_SYSCALL_INFO_ENTRY {
				t.replace(tid, unix.SYS_EXIT_GROUP, int64(current.skipStatus))
			}
		}
	}
	resume := unix.PTRACE_CONT
	if current.skipping {
		resume = unix.PTRACE_SYSCALL
	}
	_ = ptrace(resume, tid, uintptr(deliver)) // it fails only for a thread that was killed meanwhile
}

func (t *tracer) ended(tid int, ended *task, status unix.WaitStatus) {
	if timer := t.early[tid]; timer != nil {
		timer.Stop()
		delete(t.early, tid)
	}
	if ended == nil {
		return
	}
	delete(t.tasks, tid)
	if ended.leader {
		t.processes--
	}
	if ended.executed && status.Signaled() {
		ended.chain.Exit(128 + int(status.Signal()))
	} else if ended.executed {
		ended.chain.Exit(status.ExitStatus())
	}
}

func (t *tracer) forked(tid int, parent *task) {
	id, ok := eventThread(tid)
	if !ok {
		return
	}
	// Its exit can be reported first, and then there is nothing left to wait for.
	if !isAwaited(id) {
		return
	}
	child := &task{chain: parent.chain}
	t.tasks[id] = child
	if limit := t.sandbox.spec.Processes; limit > 0 && unix.Tgkill(id, id, 0) == nil {
		child.leader = true
		t.processes++
		if t.processes > limit {
			t.sandbox.End(limitReached(fmt.Sprintf("limit of %d processes", limit)))
		}
	}
	if timer := t.early[id]; timer != nil {
		timer.Stop()
		delete(t.early, id)
		_ = ptrace(unix.PTRACE_CONT, id, 0)
	}
}

func (t *tracer) executed(pid int, current *task) {
	// A thread that execs takes over its leader's ID.
	if former, ok := eventThread(pid); ok && former != pid {
		delete(t.tasks, former)
	}
	program := t.sandbox.root.running(pid, t.sandbox.spec.LimitsPrograms)
	// Too late for an error, but not one of its instructions has run.
	if t.sandbox.spec.LimitsPrograms && !current.chain.Permits(program) {
		_ = unix.Kill(pid, unix.SIGKILL)
		return
	}
	program.hold = hold{t, current}
	current.chain, current.skipping = current.chain.Exec(program)
	current.executed = true
}

// called handles a system call that a seccomp filter has stopped.
// It goes by the call's number, since a process can add a filter of its own that also stops here.
func (t *tracer) called(tid int, current *task) {
	call, err := stoppedCall(tid)
	if err != nil {
		_ = unix.Kill(tid, unix.SIGKILL)
		return
	}
	number := uint32(call.number)
	switch {
	case t.allowed != nil && !t.allowed[number]:
		current.chain.DeniedCall(cmp.Or(architecture.SyscallNumbers[int(number)], fmt.Sprint(number)))
		t.replace(tid, -1, -int64(unix.EPERM))
	case number == unix.SYS_CONNECT:
		t.sandbox.owners.connecting(tid, current.chain, call.args)
	case slices.Contains(folderCalls(), number):
		if makingFolder(t.sandbox, tid, call) {
			t.replace(tid, -1, 0)
		}
	case number == unix.SYS_EXECVE || number == unix.SYS_EXECVEAT:
		if program, exists := t.sandbox.root.requested(tid, call); exists && !current.chain.Permits(program) {
			t.replace(tid, -1, -int64(unix.EACCES))
		}
	}
}

func (t *tracer) replace(tid int, number, value int64) {
	if replaceCall(tid, number, value) != nil {
		_ = unix.Kill(tid, unix.SIGKILL)
	}
}

// A systemCall is the kernel's ptrace_syscall_info at an entry or seccomp stop. At any other, it has only arch and stack.
type systemCall struct {
	op     uint8
	_      [3]byte
	arch   uint32
	_      uint64
	stack  uint64
	number uint64
	args   [6]uint64
	_      uint64
}

func stoppedCall(tid int) (call systemCall, err error) {
	err = ptraceAt(unix.PTRACE_GET_SYSCALL_INFO, tid, unsafe.Sizeof(call), unsafe.Pointer(&call))
	return call, err
}

func ptrace(request, tid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// ptraceAt is ptrace for a request that reads or fills in a value.
func ptraceAt(request, tid int, address uintptr, value unsafe.Pointer) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, uintptr(value), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// readMemory returns up to size bytes of a stopped thread's memory, ending at the first unmapped page.
func readMemory(tid int, address uint64, size int) []byte {
	const page = 4096
	buffer := make([]byte, size)
	first := min(size, page-int(address%page))
	n, _ := unix.ProcessVMReadv(tid,
		[]unix.Iovec{{Base: &buffer[0], Len: uint64(size)}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: first}, {Base: uintptr(address) + uintptr(first), Len: size - first}}, 0)
	return buffer[:max(n, 0)]
}
