//go:build linux

// Package pid1 is the first process of a sandbox: provgate's own binary, started
// again in new namespaces. It builds the root, starts the command and reaps.
// It decides nothing and holds no secret.
//
// It runs from an init function and never returns. Go initialises a package as
// soon as its imports allow, so importing only syscall and errors skips the
// start-up cost of every other library in the binary. A test guards the list.
package pid1

import (
	"errors"
	"syscall"
	"unsafe"
)

func init() {
	if ids, marked := syscall.Getenv(Marker); marked && syscall.Getpid() == 1 {
		serve(ids)
		syscall.Exit(0)
	}
	if _, marked := syscall.Getenv(GuestMarker); marked && syscall.Getpid() == 1 {
		serveGuest()
		syscall.Exit(0)
	}
}

type server struct {
	control, events, launching int

	root     int // of the sandbox, while it is being built
	covers   int // how many have been placed
	writable []string
	parent   folder
	ruleset  int
	terminal int
	layer    int
	args     []string
	env      []string
	launcher *launcher
	command  int

	// The rest is for gVisor.
	nested  uintptr // the namespaces that the command gets to itself
	proc    int     // where its IDs are written
	runsc   int     // the binary, or 0
	ear     int
	release int // the other end of launching, which a guest holds itself
}

// A failure is a system call's error with what was being done.
type failure struct {
	doing string
	err   error
}

func (f failure) Error() string { return f.doing + ": " + f.err.Error() }

func (f failure) Unwrap() error { return f.err }

func while(doing string, err error) error {
	if err == nil {
		return nil
	}
	return failure{doing, err}
}

// serve answers requests until provgate goes away. Returning ends every process in the sandbox.
func serve(ids string) {
	s := &server{control: controlFD, events: eventFD, launching: launchFD, terminal: -1}
	inside, _, err := Receive(controlFD)
	if err != nil {
		return
	}
	failed := mapIDs(inside, ids)
	if failed == nil {
		failed = s.makeRoot()
	}
	if failed = while("making the sandbox's root", failed); failed == nil {
		_, err := call(sysCloseRange, controlFD, 1<<32-1, closeRangeCloexec)
		failed = errors.Join(shield(), while("closing descriptors", err))
	}
	s.answerAll(failed)
}

// answerAll answers every request with failed, once there is a failure to set up.
func (s *server) answerAll(failed error) {
	for {
		request, given, err := Receive(s.control)
		if err != nil {
			return
		}
		if setup := s.setup(request[0], given); setup != nil {
			if failed == nil {
				failed = setup(request[1:])
			}
			continue
		}
		s.parent.forget() // once the command runs, it can move any folder
		attached := -1
		err = failed
		if err == nil {
			attached, err = s.answer(request[0], request[1:], given)
		}
		reply := []string{"0", ""}
		if err != nil {
			errno := syscall.EINVAL
			errors.As(err, &errno)
			reply = []string{itoa(int(errno)), err.Error()}
			attached = -1
		}
		if Send(s.control, Append(nil, reply...), attached) != nil {
			return
		}
		if attached >= 0 && request[0] != NewLayer {
			_ = syscall.Close(attached)
		}
	}
}

func (s *server) setup(request string, given int) func([]string) error {
	switch request {
	case Bind, InPlace, Fresh, File, Cover, Symlink:
		return func(args []string) error { return while("mounting "+args[0], s.place(request, args[0], args[1:])) }
	case Several:
		return func(args []string) error { return placeSeveral(s, args[0]) }
	case Arg:
		return func(args []string) error { s.args = args; return nil }
	case GVisor:
		return func([]string) error { return while("preparing for runsc", s.hostGVisor(given)) }
	case Env:
		return func(args []string) error { s.env = args; return nil }
	}
	return nil
}

func (s *server) answer(request string, args []string, given int) (attached int, err error) {
	switch request {
	case Enter:
		return -1, s.enter(args[0], atoi(args[1]))
	case Terminal:
		attached, err = s.openTerminal(args)
		return attached, while("opening a terminal", err)
	case Launch:
		return -1, s.launch(args[0], args[1], args[2])
	case Map:
		return -1, while("mapping the command's user", s.mapCommand(args[0], args[1]))
	case Stream:
		defer syscall.Close(given)
		return -1, syscall.Dup3(given, atoi(args[0]), 0)
	case Socket:
		return syscall.Socket(atoi(args[0]), atoi(args[1])|syscall.SOCK_CLOEXEC, atoi(args[2]))
	case NewLayer:
		s.layer, err = newFilesystem("tmpfs", Writable, []string{"mode=755"})
		return s.layer, err
	case AddLayer:
		return -1, while("mounting "+args[0], s.attach(s.layer, args[0]))
	case Detach:
		return clone(atWorkingDir, args[0], args[1])
	case Attach:
		return -1, s.attach(given, args[0])
	case Signal:
		if args[1] == "foreground" {
			return -1, syscall.Kill(-s.foreground(), syscall.Signal(atoi(args[0])))
		}
		if args[1] == "group" {
			return -1, syscall.Kill(-s.command, syscall.Signal(atoi(args[0])))
		}
		return -1, syscall.Kill(s.command, syscall.Signal(atoi(args[0])))
	case Foreground:
		group := int32(s.command)
		if s.ear != 0 {
			group = int32(s.ear)
		}
		return -1, ioctl(s.terminal, syscall.TIOCSPGRP, unsafe.Pointer(&group))
	case KillAll:
		return -1, syscall.Kill(-1, syscall.SIGKILL)
	}
	return -1, errors.New("unknown request " + request)
}

// mapIDs gives the user and group, which are "UID:GID" outside, their numbers inside.
func mapIDs(inside []string, outside string) error {
	user, group, _ := cut(outside, ':', false)
	for _, file := range [][2]string{{"uid_map", inside[0] + " " + user + " 1"}, {"setgroups", "deny"},
		{"gid_map", inside[1] + " " + group + " 1"}} {
		if err := writeTo(atWorkingDir, "/proc/self/"+file[0], file[1]); err != nil {
			return err
		}
	}
	return nil
}

func writeTo(dir int, name, content string) error {
	fd, err := syscall.Openat(dir, name, syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	_, err = syscall.Write(fd, []byte(content))
	return err
}

// shield puts this process out of the command's reach.
func shield() error {
	// The first process of a namespace does not receive signals that it has no
	// handler for, and Go installs one for nearly all. SIGURG is its scheduler's.
	var defaultAction [4]uintptr
	for signal := uintptr(1); signal <= 64; signal++ {
		if signal != uintptr(syscall.SIGURG) {
			_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
		}
	}
	// Go raised the limit on open files, and puts it back only for an exec, even one that fails.
	_ = syscall.Exec("/", nil, nil)

	_, err := call(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0)
	return while("shielding the sandbox's first process", err)
}

// openTerminal makes a private terminal this session's, and returns its master.
func (s *server) openTerminal(replace []string) (master int, err error) {
	if master, err = syscall.Open("/dev/pts/ptmx", syscall.O_RDWR|syscall.O_NOCTTY|syscall.O_CLOEXEC, 0); err != nil {
		return -1, err
	}
	var unlocked int32
	if err := ioctl(master, syscall.TIOCSPTLCK, unsafe.Pointer(&unlocked)); err != nil {
		return -1, err
	}
	// The first terminal that a session's leader opens becomes the controlling one.
	if s.terminal, err = syscall.Open("/dev/pts/0", syscall.O_RDWR|syscall.O_CLOEXEC, 0); err != nil {
		return -1, err
	}
	for _, fd := range replace {
		if err := syscall.Dup3(s.terminal, atoi(fd), 0); err != nil {
			return -1, err
		}
	}
	ignoreBackground()
	return master, nil
}

// Handing the terminal over from the background would otherwise restart for ever.
func ignoreBackground() {
	ignore := [4]uintptr{1}
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(syscall.SIGTTOU), uintptr(unsafe.Pointer(&ignore)), 0, 8, 0, 0)
}

// reap reports the command's stops and, once nothing else is left alive, its end.
func (s *server) reap() {
	status := 0
	for {
		var state syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &state, syscall.WUNTRACED|syscall.WALL, nil)
		if errors.Is(err, syscall.ECHILD) {
			break
		}
		switch {
		case pid != s.command:
		case state.Stopped():
			_ = Send(s.events, Append(nil, Stopped, itoa(int(state.StopSignal()))), -1)
		default:
			status = state.ExitStatus()
			if state.Signaled() {
				status = 128 + int(state.Signal())
			}
			_ = syscall.Kill(-1, syscall.SIGKILL)
		}
	}
	for _, fd := range []int{0, 1, 2, s.terminal} {
		_ = syscall.Close(fd)
	}
	_ = Send(s.events, Append(nil, Exited, itoa(status), itoa(int(*s.launcher.failure))), -1)
}
