//go:build linux

package pid1

import (
	"errors"
	"syscall"
	"unsafe"
)

// A step is a system call that the forked child makes.
type step struct {
	number uintptr
	args   [4]uintptr
}

// A launcher holds all that the child needs. After a bare fork the Go runtime is
// unusable, so the child can only run through a prepared list of system calls.
// That spares a third start of the binary, which would cost as much as the mounts.
type launcher struct {
	steps      []step
	keep       []unsafe.Pointer // what the steps point to
	allSignals uint64
	oldSignals uint64
	failure    *syscall.Errno // shared with the child
	namespaces uintptr
	ear        bool // it takes no steps, and only listens
	heard      byte
}

func (l *launcher) add(number uintptr, args ...uintptr) {
	s := step{number: number}
	copy(s.args[:], args)
	l.steps = append(l.steps, s)
}

// address moves what p points to onto the heap, where it stays put.
func (l *launcher) address(p unsafe.Pointer) uintptr {
	l.keep = append(l.keep, p)
	return uintptr(p)
}

func (s *server) launch(dir, filter, password string) error {
	if err := syscall.Chdir(dir); err != nil {
		return while("entering "+dir, err)
	}
	args, argsErr := syscall.SlicePtrFromStrings(s.args)
	env, envErr := syscall.SlicePtrFromStrings(s.env)
	shared, mapErr := syscall.Mmap(-1, 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED|syscall.MAP_ANON)
	if err := errors.Join(argsErr, envErr, mapErr); err != nil {
		return while("preparing the command", err)
	}
	l := &launcher{allSignals: 1<<64 - 1, namespaces: s.nested, failure: (*syscall.Errno)(unsafe.Pointer(&shared[0]))}
	s.launcher = l // on the heap, with all that its steps point to

	const setNoNewPrivs, filterMode, setMask = 38, 2, 2
	zeros := l.address(unsafe.Pointer(new([4]uint64))) // the default action, no capabilities, no signals
	l.add(syscall.SYS_SETPGID, 0, 0)
	l.add(syscall.SYS_RT_SIGACTION, uintptr(syscall.SIGURG), zeros, 0, 8)
	l.add(syscall.SYS_RT_SIGACTION, uintptr(syscall.SIGTTOU), zeros, 0, 8)
	if s.nested != 0 {
		l.add(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 1) // or its ID maps would be root's
	}
	l.add(syscall.SYS_WRITE, uintptr(s.launching), zeros, 1)
	l.add(syscall.SYS_READ, uintptr(s.launching), l.address(unsafe.Pointer(new(byte))), 1)
	path := "/proc/self/fd/" + itoa(s.runsc)
	if s.runsc == 0 {
		path = s.lookPath()
		l.dropCapabilities(zeros)
	} else if err := s.startEar(); err != nil {
		return while("listening to the terminal", err)
	}
	l.add(syscall.SYS_PRCTL, setNoNewPrivs, 1)
	if s.ruleset >= 0 {
		l.add(sysLandlockRestrictSelf, uintptr(s.ruleset))
	}
	l.add(syscall.SYS_RT_SIGPROCMASK, setMask, zeros, 0, 8)
	program := &syscall.SockFprog{Len: uint16(len(filter) / 8), Filter: (*syscall.SockFilter)(text(filter))}
	l.add(syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, filterMode, l.address(unsafe.Pointer(program)))
	var fourth uintptr
	copy((*[8]byte)(unsafe.Pointer(&fourth))[:], password)
	l.add(syscall.SYS_EXECVE, l.address(text(path)), l.address(unsafe.Pointer(&args[0])), l.address(unsafe.Pointer(&env[0])), fourth)

	pid, errno := l.fork()
	if errno != 0 {
		return while("starting the command", errno)
	}
	s.command = int(pid)
	_ = syscall.Close(s.launching)
	go s.reap()
	return nil
}

// dropCapabilities empties the bounding set too, or an exec as uid 0 would give them back.
func (l *launcher) dropCapabilities(none uintptr) {
	const capabilityVersion = 0x20080522
	for capability := uintptr(0); ; capability++ {
		if _, err := call(syscall.SYS_PRCTL, syscall.PR_CAPBSET_READ, capability); err != nil {
			break
		}
		l.add(syscall.SYS_PRCTL, syscall.PR_CAPBSET_DROP, capability)
	}
	l.add(syscall.SYS_CAPSET, l.address(unsafe.Pointer(&[2]uint32{capabilityVersion})), none)
}

// lookPath finds the command as a shell would. An empty path makes execve fail with ENOENT.
func (s *server) lookPath() string {
	name := s.args[0]
	search := ""
	if _, _, isPath := cut(name, '/', false); isPath {
		return name
	}
	for _, variable := range s.env {
		if key, value, _ := cut(variable, '=', false); key == "PATH" {
			search = value
		}
	}
	for more := true; more; {
		var dir string
		if dir, search, more = cut(search, ':', false); dir == "" {
			dir = "."
		}
		var stat syscall.Stat_t
		if syscall.Stat(dir+"/"+name, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFREG && stat.Mode&0o111 != 0 {
			return dir + "/" + name
		}
	}
	return ""
}

// fork returns only in the parent. It must not grow the stack, allocate or be interrupted.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (l *launcher) fork() (uintptr, syscall.Errno) {
	const setMask = 2
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&l.allSignals)),
		uintptr(unsafe.Pointer(&l.oldSignals)), 8, 0, 0)
	pid, _, errno := syscall.RawSyscall6(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD)|l.namespaces, 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&l.oldSignals)), 0, 8, 0, 0)
		return pid, errno
	}
	if l.ear {
		l.listen()
	}
	status := uintptr(125)
	for i := range l.steps {
		s := &l.steps[i]
		result, _, errno := syscall.RawSyscall6(s.number, s.args[0], s.args[1], s.args[2], s.args[3], 0, 0)
		if s.number == syscall.SYS_READ && result != 1 {
			errno = syscall.EPIPE // provgate went away before it could trace this process
		}
		if errno == 0 {
			continue
		}
		*l.failure = errno
		if s.number == syscall.SYS_EXECVE {
			status = 126
			if errno == syscall.ENOENT {
				status = 127
			}
		}
		break
	}
	for {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_EXIT_GROUP, status, 0, 0, 0, 0, 0)
	}
}
