package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox/pid1"
)

// gVisor starts in well under a second, but a busy host may take far longer.
const guestPatience = time.Minute

// A gVisor runs a sandbox's command under runsc, which is itself inside that sandbox.
type gVisor struct {
	sandbox *Sandbox
	guest   atomic.Pointer[guest]
	memory  atomic.Pointer[os.File] // holds all the memory of gVisor's processes
	heard   *os.File                // the signals of the terminal
}

// A guest is the first process inside gVisor. It speaks as PID 1 does, but is not trusted.
type guest struct{ control, events *os.File }

var errRunsc = errors.New("runsc could not run the command")

// start is Sandbox.start for a command under gVisor.
func (v *gVisor) start(term *terminal) (events <-chan []string, finish func(), err error) {
	s := v.sandbox
	listener, err := s.Listen(netip.AddrPortFrom(netip.AddrFrom4(pid1.GuestAddress), pid1.GuestPort))
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if finish, err = shieldStreams(s); err != nil {
		return nil, nil, err
	}
	if err := v.startRunsc(term); err != nil {
		return nil, nil, runscFailed(err.Error())
	}
	host := receiveEvents(s.events)
	if events, err = v.runGuest(listener, host); err != nil {
		s.End(err) // unless a limit came first
		for range host {
		}
		ended := make(chan []string, 1)
		ended <- []string{pid1.Exited, strconv.Itoa(128 + int(unix.SIGKILL)), "0"}
		events = ended
	}
	return events, finish, nil
}

func (v *gVisor) startRunsc(term *terminal) error {
	s := v.sandbox
	if _, err := s.request(pid1.Launch, "/", string(runscFilter()), ""); err != nil {
		return err
	}
	if _, err := commandPID(s.launch); err != nil {
		return err
	}
	if _, err := s.request(pid1.Map, "0", "0"); err != nil {
		return err
	}
	heard, err := unix.FcntlInt(uintptr(s.launch), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	v.heard = os.NewFile(uintptr(heard), "signals")
	term.attach()
	_, err = unix.Write(s.launch, []byte{1})
	return err
}

// runGuest starts the command inside the gVisor that is booting, and returns its events in place of runsc's.
func (v *gVisor) runGuest(listener net.Listener, host <-chan []string) (<-chan []string, error) {
	connected := make(chan error, 1)
	g := &guest{}
	go func() { connected <- g.accept(listener) }()
	select {
	case err := <-connected:
		if err != nil {
			return nil, runscFailed(err.Error())
		}
	case event := <-host:
		return nil, runscEnded(event)
	}
	v.guest.Store(g)
	if err := v.launchGuest(g); err != nil {
		return nil, runscFailed(err.Error())
	}
	go v.relayKeyboard()

	events := make(chan []string)
	go func() {
		defer close(events)
		var last []string
		for event := range receiveEvents(int(g.events.Fd())) {
			if event[0] == pid1.Exited {
				last = event
				// All that the command wrote is on the host by now, and runsc is slow to tidy up.
				_, _ = v.sandbox.request(pid1.KillAll)
			} else {
				events <- event
			}
		}
		for event := range host {
			switch {
			case event[0] != pid1.Exited:
			case last != nil:
				events <- last
			default:
				v.sandbox.End(runscEnded(event)) // unless a limit came first
				events <- event
			}
		}
	}()
	return events, nil
}

func runscEnded(event []string) error {
	if event == nil || event[0] != pid1.Exited {
		return runscFailed("it was stopped or killed from outside")
	}
	if errno, _ := strconv.Atoi(event[2]); errno != 0 {
		return runscFailed(syscall.Errno(errno).Error())
	}
	return runscFailed("it ended with status " + event[1])
}

func runscFailed(why string) error {
	return problem.Fail("%w: %s", errRunsc, why).Hint("provgate doctor says whether this host can use it")
}

// accept takes the guest's two connections. The listener is gone before the command exists.
func (g *guest) accept(listener net.Listener) error {
	defer listener.Close()
	tcp := listener.(*net.TCPListener)
	_ = tcp.SetDeadline(time.Now().Add(guestPatience))
	for _, file := range []**os.File{&g.control, &g.events} {
		conn, err := tcp.AcceptTCP()
		if err != nil {
			return err
		}
		*file, err = conn.File()
		_ = conn.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *gVisor) launchGuest(g *guest) error {
	spec := v.sandbox.spec
	if spec.Memory > 0 {
		if err := v.openGuestMemory(); err != nil {
			return err
		}
	}
	filter := compileFilter(spec, allowedCalls(spec.Syscalls))
	password := ""
	if spec.FirstProgramOnly {
		secret := make([]byte, 8)
		_, _ = rand.Read(secret)
		filter = append(encode(execOnlyWith(secret)), filter...)
		password = string(secret)
	}
	batch := appendCommand(nil, spec)
	if _, err := ask(int(g.control.Fd()), batch, -1, pid1.Launch, spec.Dir, string(filter), password); err != nil {
		return err
	}
	_, err := ask(int(g.control.Fd()), nil, -1, pid1.Map, fmt.Sprint(spec.User.UID), fmt.Sprint(spec.User.GID))
	return err
}

// openGuestMemory finds gVisor's memory, which need not be mapped by any process of the host.
func (v *gVisor) openGuestMemory() error {
	descriptors, _ := filepath.Glob(procPath(v.sandbox.pid, "root/proc/[0-9]*/fd/*"))
	for _, name := range descriptors {
		if target, _ := os.Readlink(name); target == "/memfd:runsc-memory (deleted)" {
			if file, err := os.OpenFile(name, unix.O_PATH, 0); err == nil {
				v.memory.Store(file)
				return nil
			}
		}
	}
	return errors.New("its memory cannot be measured, so the memory limit would not hold")
}

// guestBytes is the memory that gVisor has handed out.
func (v *gVisor) guestBytes() int64 {
	if file := v.memory.Load(); file != nil {
		if info, err := file.Stat(); err == nil {
			return info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return 0
}

// signal does not wait for the reply, so that a guest cannot hold provgate up.
func (g *guest) signal(number syscall.Signal, to string) {
	message := pid1.Append(nil, pid1.Signal, strconv.Itoa(int(number)), to)
	if raw, err := g.control.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Sendto(int(fd), message, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, nil) })
	}
}

// relayKeyboard passes on the signals of the sandbox's terminal, which gVisor does not hear.
func (v *gVisor) relayKeyboard() {
	for heard := make([]byte, 1); ; {
		if n, _ := v.heard.Read(heard); n != 1 {
			return
		}
		v.guest.Load().signal(syscall.Signal(heard[0]), "foreground")
	}
}

func (v *gVisor) close() {
	_ = v.heard.Close()
	_ = v.memory.Load().Close() // either may be nil
	if g := v.guest.Load(); g != nil {
		_ = g.control.Close()
		_ = g.events.Close()
	}
}
