package sigstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/memfile"
	"github.com/provgate/provgate/internal/problem"
)

const (
	programName = "provgate-sigstore"
	// After this long with no question the program ends, so that a long run does not keep its memory.
	idle = 30 * time.Second
)

// Carry has an executable answer, which is given by its bytes. Call it from init.
//
// The executable is started from memory. It has no path, so nobody can replace it, and it cannot be of another release.
func Carry(executable string) {
	answerer = (&child{executable: executable}).ask
}

// A child is the carried program. Each question has a socket of its own, which reaches the child over the control socket.
type child struct {
	executable string

	mu      sync.Mutex
	control *net.UnixConn
	timer   *time.Timer
}

// A request is a Question as it is sent. The content follows it, up to the end of the stream.
type request struct {
	Question
	HasContent bool
}

func (c *child) ask(ctx context.Context, q Question) (Answer, error) {
	conn, err := c.connect()
	if err != nil {
		return Answer{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	answer, err := exchange(conn, q)
	if err != nil && ctx.Err() != nil {
		return Answer{}, ctx.Err()
	}
	return answer, err
}

func exchange(conn *net.UnixConn, q Question) (answer Answer, err error) {
	encoded, err := json.Marshal(request{q, q.Content != nil})
	if err == nil {
		_, err = conn.Write(encoded)
	}
	// If the content cannot be read to its end, the answer is about a part of it, and is not looked at.
	if err == nil && q.Content != nil {
		_, err = io.Copy(conn, q.Content)
	}
	if err == nil {
		err = conn.CloseWrite()
	}
	if err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	if err != nil {
		return Answer{}, fmt.Errorf("%s gave no answer: %w", programName, err)
	}
	return answer, nil
}

// connect returns a socket for one question. It starts the child if none is listening.
func (c *child) connect() (*net.UnixConn, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.control != nil && c.hand(theirs) == nil {
		return ours, nil
	}
	if err = c.start(); err == nil {
		err = c.hand(theirs)
	}
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	return ours, nil
}

func (c *child) hand(socket *os.File) error {
	c.timer.Reset(idle)
	_, _, err := c.control.WriteMsgUnix([]byte{0}, unix.UnixRights(int(socket.Fd())), nil)
	return err
}

func (c *child) start() error {
	executable, err := memfile.Program(programName, strings.NewReader(c.executable))
	if err != nil {
		return cannotStart(err)
	}
	defer executable.Close()
	control, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: "/proc/self/fd/3", ExtraFiles: []*os.File{executable}, Args: []string{programName},
		Env: []string{}, Dir: "/", Stdin: theirs, Stderr: os.Stderr,
		// A Ctrl-C that is meant for a sandbox's command must not end it.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	started := make(chan error)
	go func() {
		// A sandbox's tracer waits for every child of its own thread, so this one must have another.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer control.Close()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // a question that it leaves open fails by itself
		}
	}()
	if err := <-started; err != nil {
		return cannotStart(err)
	}
	c.control = control
	c.timer = time.AfterFunc(idle, func() { _ = control.Close() })
	return nil
}

func cannotStart(err error) error {
	return problem.Fail("cannot start %s from memory: %w", programName, err).
		Hint("if this machine forbids that, as vm.memfd_noexec=2 does, build provgate with: go install ./cmd/provgate")
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	theirs = os.NewFile(uintptr(fds[1]), programName)
	if ours, err = connOf(fds[0]); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// connOf takes over a descriptor.
func connOf(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), programName)
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	local, isLocal := conn.(*net.UnixConn)
	if !isLocal {
		return nil, errors.Join(errors.New("not a Unix socket"), conn.Close())
	}
	return local, nil
}
