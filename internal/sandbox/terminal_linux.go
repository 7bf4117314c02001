package sandbox

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/provgate/provgate/internal/sandbox/pid1"
)

// A terminal relays between the user's terminal and the sandbox's own, so that
// the command never holds the real one. A nil terminal does nothing.
//
// In a pipeline the keyboard may belong to another program, such as a pager. So
// there the command starts in the background of its terminal, and gets the
// keyboard only when the kernel stops it for wanting it.
type terminal struct {
	sandbox *Sandbox
	host    int
	master  *os.File
	screen  screen
	piped   bool // standard output goes elsewhere
	wanted  bool
	given   bool
	drained chan struct{}

	saved   *unix.Termios // set while attached
	release func()
}

func openTerminal(s *Sandbox) (*terminal, error) {
	request := []string{pid1.Terminal}
	var ttys []*os.File
	for fd, f := range s.stdio {
		if term.IsTerminal(int(f.Fd())) {
			request = append(request, strconv.Itoa(fd))
			ttys = append(ttys, f)
		}
	}
	if len(ttys) == 0 {
		return nil, nil
	}
	master, err := s.request(request...)
	if err != nil {
		return nil, err
	}
	t := &terminal{sandbox: s, host: int(ttys[0].Fd()), drained: make(chan struct{})}
	t.piped = !term.IsTerminal(int(s.stdio[1].Fd()))
	t.wanted = ttys[0] == s.stdio[0] && (!t.piped || s.spec.Runsc != nil) // gVisor is never stopped for wanting it
	// From the background, the settings would be those of the shell's line editor.
	if settings, err := unix.IoctlGetTermios(t.host, unix.TCGETS); err == nil && t.inForeground() {
		_ = unix.IoctlSetTermios(master, unix.TCSETS, settings) // the defaults work too
	}
	if err := unix.SetNonblock(master, true); err != nil {
		return nil, err
	}
	t.master = os.NewFile(uintptr(master), "terminal")
	t.resize()
	t.screen.to = ttys[len(ttys)-1]
	go func() {
		defer close(t.drained)
		_, _ = io.Copy(io.MultiWriter(&s.tail, &t.screen), t.master) // ends with EIO once the sandbox is empty
		_, _ = io.Copy(io.Discard, t.master)                         // the user's terminal may have gone first
	}()
	return t, nil
}

func (t *terminal) inForeground() bool {
	group, err := unix.IoctlGetUint32(t.host, unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}

func (t *terminal) attached() bool { return t != nil && t.saved != nil }

func (t *terminal) resize() {
	if t == nil {
		return
	}
	size, err := unix.IoctlGetWinsize(t.host, unix.TIOCGWINSZ)
	if raw, rawErr := t.master.SyscallConn(); err == nil && rawErr == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) })
	}
}

// attach hands the keyboard to the command, if it wants it and provgate has it.
func (t *terminal) attach() bool {
	if t == nil || t.attached() || !t.wanted || !t.inForeground() {
		return t.attached()
	}
	saved, err := unix.IoctlGetTermios(t.host, unix.TCGETS)
	if err != nil {
		return false
	}
	raw := *saved
	raw.Iflag &^= unix.BRKINT | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN] = 1
	raw.Cc[unix.VTIME] = 0
	if !t.piped { // the rest of a pipeline still writes bare newlines
		raw.Oflag &^= unix.OPOST
	}
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return false
	}
	_ = unix.IoctlSetTermios(t.host, unix.TCSETS, &raw)
	if !t.given { // later, a shell inside may have passed it on
		_, _ = t.sandbox.request(pid1.Foreground)
	}
	t.saved = saved
	t.given = true
	t.resize()

	// A plain blocking read would outlive the run and swallow the user's next line.
	_ = t.master.SetWriteDeadline(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.copyInput(wake)
	}()
	t.release = func() {
		wakeUp(wake)
		_ = t.master.SetWriteDeadline(time.Now())
		<-done
		_ = unix.Close(wake)
	}
	return true
}

func (t *terminal) copyInput(wake int) {
	buffer := make([]byte, 4096)
	for waitFor(t.host, unix.POLLIN, wake) {
		n, err := unix.Read(t.host, buffer)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
			continue
		}
		if err != nil || n == 0 {
			return
		}
		if _, err := t.master.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (t *terminal) detach() {
	if t.attached() {
		t.release()
		_ = unix.IoctlSetTermios(t.host, unix.TCSETS, t.saved)
		t.saved = nil
	}
}

// close waits for the last output if the sandbox has ended, and restores the user's terminal.
func (t *terminal) close(ended bool) {
	if t == nil {
		return
	}
	if ended {
		<-t.drained
	}
	t.detach()
	_ = t.master.Close()
}

// stopSelf stops this process as if it had no handler, and returns when it is
// continued. os/signal cannot give a signal its default action back.
func stopSelf(signal syscall.Signal, wholeJob bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	swap := func(action [4]uintptr) (old [4]uintptr) {
		const maskSize = 8
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal),
			uintptr(unsafe.Pointer(&action)), uintptr(unsafe.Pointer(&old)), maskSize, 0, 0)
		return old
	}
	const defaultAction, ignore = 0, 1
	defer swap(swap([4]uintptr{ignore}))
	if wholeJob {
		_ = unix.Kill(0, signal)
	}
	swap([4]uintptr{defaultAction})
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), signal)
}
