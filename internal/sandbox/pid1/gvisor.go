//go:build linux

package pid1

import (
	"errors"
	"syscall"
	"unsafe"
)

// Under gVisor this package runs twice. As the host, its command is runsc. As
// the guest, it is the first process inside gVisor, and starts the real command.

// hostGVisor prepares to start runsc, which must mount and so needs capabilities.
// It gets them in a user namespace of its own, where the kernel locks every mount
// that it inherits: none can be made writable, or lifted off what it covers.
func (s *server) hostGVisor(binary int) (err error) {
	s.runsc = binary
	s.nested = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS
	// The sandbox's own /proc is read-only. This one is mounted nowhere.
	s.proc, err = newFilesystem("proc", Writable, nil)
	return err
}

// serveGuest answers provgate from inside gVisor, where only the network leads out.
func serveGuest() {
	insideGVisor = true
	control, controlErr := dialHost()
	events, eventsErr := dialHost()
	pair, pairErr := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	proc, procErr := syscall.Open("/proc", syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if errors.Join(controlErr, eventsErr, pairErr, procErr) != nil {
		return
	}
	// gVisor makes each stream non-blocking on the host, and passes that on to the next that shares its open file.
	for stream := range 3 {
		_ = syscall.SetNonblock(stream, false)
	}
	// runsc knows only root, so a user namespace gives the command its own IDs back.
	s := &server{
		control: control, events: events, launching: pair[0], release: pair[1], proc: proc, nested: syscall.CLONE_NEWUSER, ruleset: -1,
	}
	s.answerAll(shield())
}

func dialHost() (int, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	return fd, syscall.Connect(fd, &syscall.SockaddrInet4{Addr: GuestAddress, Port: GuestPort})
}

// mapCommand gives a command that waits in its own user namespace its IDs there.
func (s *server) mapCommand(user, group string) error {
	if insideGVisor {
		if _, err := syscall.Read(s.release, make([]byte, 1)); err != nil {
			return err
		}
	}
	defer syscall.Close(s.proc)
	dir := itoa(s.command)
	err := errors.Join(
		writeTo(s.proc, dir+"/uid_map", user+" "+itoa(syscall.Geteuid())+" 1\n"),
		writeTo(s.proc, dir+"/gid_map", group+" "+itoa(syscall.Getegid())+" 1\n"),
	)
	if err != nil || !insideGVisor {
		return err
	}
	ignoreBackground()
	if group := int32(s.command); ioctl(0, syscall.TIOCSPGRP, unsafe.Pointer(&group)) != nil {
		s.terminal = -1
	}
	_, err = syscall.Write(s.release, []byte{1})
	return err
}

// foreground returns the guest's process group that a terminal's signals are for.
func (s *server) foreground() int {
	var group int32
	if ioctl(s.terminal, syscall.TIOCGPGRP, unsafe.Pointer(&group)) != nil || group <= 1 {
		return s.command
	}
	return int(group)
}

// startEar forks the process that stands in the terminal's foreground in the
// guest's place, and tells provgate the number of each signal that it gets.
func (s *server) startEar() error {
	ear := &launcher{allSignals: 1<<64 - 1, ear: true}
	pid, errno := ear.fork()
	if errno != 0 {
		return errno
	}
	s.ear = int(pid)
	return syscall.Setpgid(s.ear, s.ear)
}

//go:nosplit
//go:norace
//go:nocheckptr
func (l *launcher) listen() {
	for {
		signal, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&l.allSignals)), 0, 0, 8, 0, 0)
		l.heard = byte(signal)
		if errno == 0 {
			_, _, _ = syscall.RawSyscall6(syscall.SYS_WRITE, launchFD, uintptr(unsafe.Pointer(&l.heard)), 1, 0, 0, 0)
		}
	}
}
