package sandbox

import (
	"encoding/binary"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// Calls that would change mounts, join namespaces, reach into other processes or widen the kernel's surface.
var deniedCalls = []uint32{
	unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT,
	unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_PIDFD_GETFD, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
}

// Debuggers need these. Under tracing they would let one chain borrow another's rights.
var debuggerCalls = []uint32{unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV}

// Their arguments cannot be filtered. Programs fall back when told that they do not exist.
var absentCalls = []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}

// ownNamespaces are those that each sandbox gets.
const ownNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
	unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// allowedCalls returns nil for no list. A listed name may not exist on this architecture.
func allowedCalls(names []string) map[uint32]bool {
	if names == nil {
		return nil
	}
	// Without these, nothing could start, end or resume.
	allowed := map[uint32]bool{
		unix.SYS_EXECVE: true, unix.SYS_EXIT: true, unix.SYS_EXIT_GROUP: true, unix.SYS_RT_SIGRETURN: true, unix.SYS_RESTART_SYSCALL: true,
	}
	for _, name := range names {
		if number, exists := architecture.SyscallNames[name]; exists {
			allowed[uint32(number)] = true
		}
	}
	return allowed
}

// runsc builds its own walls with these.
var runscCalls = []uint32{unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT}

const offsetNumber, offsetArch, offsetArguments = 0, 4, 16

type program = []unix.SockFilter

// compileFilter returns the seccomp program. go-seccomp-bpf's compiler is not
// used, because it lets other architectures' calls through an allow-by-default filter.
func compileFilter(spec Spec, allowed map[uint32]bool) []byte {
	return filter(spec, allowed, deniedCalls, ownNamespaces|unix.CLONE_NEWCGROUP)
}

// runscFilter is the filter of an untraced command, less what runsc cannot do without.
func runscFilter() []byte {
	denied := slices.DeleteFunc(slices.Clone(deniedCalls), func(call uint32) bool { return slices.Contains(runscCalls, call) })
	return filter(Spec{}, nil, denied, unix.CLONE_NEWUSER|unix.CLONE_NEWCGROUP)
}

// execOnlyWith goes before a filter, and fails any exec that lacks the eight bytes as its
// unused fourth argument. The first exec wipes the only copy within the command's reach.
func execOnlyWith(password []byte) program {
	refuse := failWith(unix.EACCES)
	checkPassword := slices.Concat(
		load(offsetArguments+8*3), unless(binary.NativeEndian.Uint32(password), refuse),
		load(offsetArguments+8*3+4), unless(binary.NativeEndian.Uint32(password[4:]), refuse),
	)
	return slices.Concat(load(offsetNumber),
		when(unix.BPF_JEQ, unix.SYS_EXECVEAT, refuse), when(unix.BPF_JEQ, unix.SYS_EXECVE, checkPassword))
}

func filter(spec Spec, allowed map[uint32]bool, denied []uint32, namespaces uint32) []byte {
	const x32Calls = 0x40000000
	allow := answer(unix.SECCOMP_RET_ALLOW)
	trace := answer(unix.SECCOMP_RET_TRACE)
	deny := failWith(unix.EPERM)
	absent := failWith(unix.ENOSYS)
	traced := spec.Chain != nil

	p := slices.Concat(
		load(offsetArch), unless(uint32(architecture.ID), absent),
		load(offsetNumber), when(unix.BPF_JGE, x32Calls, absent),
	)
	on := func(calls []uint32, then ...program) {
		for _, call := range calls {
			p = append(p, when(unix.BPF_JEQ, call, slices.Concat(then...))...)
		}
	}
	// inspect judges a call by the low 32 bits of one argument, and otherwise lets the checks go on.
	inspect := func(call, argument uint32, checks ...program) {
		on([]uint32{call}, load(offsetArguments+8*argument), slices.Concat(checks...), load(offsetNumber))
	}
	on(denied, deny)
	on(absentCalls, absent)
	if traced || spec.FirstProgramOnly {
		on(debuggerCalls, deny)
	}
	inspect(unix.SYS_CLONE, 0, when(unix.BPF_JSET, namespaces|unix.CLONE_UNTRACED, deny))
	inspect(unix.SYS_UNSHARE, 0, when(unix.BPF_JSET, namespaces|unix.CLONE_NEWTIME, deny))
	inspect(unix.SYS_SECCOMP, 1, when(unix.BPF_JSET, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, deny))
	inspect(unix.SYS_IOCTL, 1, when(unix.BPF_JEQ, unix.TIOCSTI, deny), when(unix.BPF_JEQ, unix.TIOCLINUX, deny))
	inspect(unix.SYS_PRLIMIT64, 0, unless(0, deny))
	// Other families, such as AF_VSOCK, can leave a network namespace.
	otherFamily := failWith(unix.EAFNOSUPPORT)
	for _, family := range []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		otherFamily = unless(family, otherFamily)
	}
	inspect(unix.SYS_SOCKET, 0, otherFamily)

	if traced {
		on([]uint32{unix.SYS_CONNECT}, trace)
		if len(spec.Awaited.Names) > 0 {
			on(folderCalls(), trace)
		}
		if spec.LimitsPrograms {
			on([]uint32{unix.SYS_EXECVE, unix.SYS_EXECVEAT}, trace)
		}
		deny = trace // the tracer denies it, and can then name it
	}
	on(slices.Sorted(maps.Keys(allowed)), allow)
	if allowed == nil {
		p = append(p, allow...)
	} else {
		p = append(p, deny...)
	}
	return encode(p)
}

func encode(p program) []byte {
	encoded, _ := binary.Append(nil, binary.NativeEndian, p) // its size is fixed
	return encoded
}

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func answer(action uint32) program { return program{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

func failWith(errno unix.Errno) program { return answer(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

func when(test uint16, value uint32, then program) program {
	return append(program{{Code: unix.BPF_JMP | unix.BPF_K | test, K: value, Jf: uint8(len(then))}}, then...)
}

func unless(value uint32, then program) program {
	return append(program{{Code: unix.BPF_JMP | unix.BPF_K | unix.BPF_JEQ, K: value, Jt: uint8(len(then))}}, then...)
}
