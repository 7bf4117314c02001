package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/sandbox/pid1"
)

var relayedSignals = []os.Signal{
	unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH,
}

// Run starts the command, relays its terminal and signals, and returns when no process is left.
func (s *Sandbox) Run() (result Result, err error) {
	signals := make(chan os.Signal, 16)
	for _, relayed := range relayedSignals {
		if !signal.Ignored(relayed) { // as under nohup
			signal.Notify(signals, relayed)
		}
	}
	defer func() { go signal.Stop(signals) }() // it waits for another thread at each signal

	term, err := openTerminal(s)
	if err != nil {
		return Result{}, err
	}
	ended := false
	defer func() {
		term.close(ended)
		result.Output = s.tail.bytes()
	}()
	finishOutput, err := followOutput(s)
	if err != nil {
		return Result{}, err
	}
	stopWatching, err := watch(s)
	if err != nil {
		return Result{}, err
	}
	defer stopWatching()
	start := s.start
	if s.spec.Runsc != nil {
		start = s.gVisor.start
	}
	events, finish, err := start(term)
	if err != nil {
		return Result{}, err
	}
	askedToStop := false
	for {
		select {
		case received := <-signals:
			askedToStop = askedToStop || received == unix.SIGTSTP
			s.relay(received.(syscall.Signal), term)
		case do := <-s.pauses:
			term.pause(do)
			for _, received := range dropKeys(signals) {
				s.relay(received.(syscall.Signal), term)
			}
		case event, alive := <-events:
			if !alive {
				return Result{}, errors.New("the sandbox's first process was killed")
			}
			number, _ := strconv.Atoi(event[1])
			if ended = event[0] == pid1.Exited; ended {
				finish()
				finishOutput()
				errno, _ := strconv.Atoi(event[2])
				return s.result(number, syscall.Errno(errno))
			}
			// With no terminal and no shell asking, nobody would ever continue provgate.
			if term != nil || askedToStop {
				askedToStop = false
				s.followStop(syscall.Signal(number), term)
			}
		}
	}
}

// receiveEvents yields events up to the last, or up to one that is malformed.
func receiveEvents(socket int) <-chan []string {
	events := make(chan []string, 1)
	go func() {
		defer close(events)
		for {
			event, _, err := pid1.Receive(socket)
			if err != nil || len(event) < 2 || (event[0] == pid1.Exited && len(event) < 3) {
				return
			}
			events <- event
			if event[0] == pid1.Exited {
				return
			}
		}
	}()
	return events
}

// start forks the command, and lets it go once it is traced. The function it
// returns waits until the chain has heard the last of it.
func (s *Sandbox) start(term *terminal) (events <-chan []string, traced func(), err error) {
	allowed := allowedCalls(s.spec.Syscalls)
	if _, err := s.request(pid1.Launch, s.spec.Dir, string(compileFilter(s.spec, allowed)), ""); err != nil {
		return nil, nil, err
	}
	pid, err := commandPID(s.launch)
	if err != nil {
		return nil, nil, fmt.Errorf("starting the command: %w", err)
	}
	traced = func() {}
	if s.spec.Chain != nil {
		t := newTracer(s, pid, allowed)
		s.trace <- t
		if err := <-t.seized; err != nil {
			return nil, nil, lacking(tracing(err))
		}
		traced = t.finish
	}
	term.attach()
	_, err = unix.Write(s.launch, []byte{1})
	return receiveEvents(s.events), traced, err
}

// commandPID returns the command's PID as the host sees it. The kernel attaches that to its first message.
func commandPID(launch int) (int, error) {
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	_, size, _, _, err := unix.Recvmsg(launch, make([]byte, 1), control, 0)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return 0, errors.New("it ended before it could be traced")
	}
	credentials, err := unix.ParseUnixCredentials(&messages[0])
	if err != nil {
		return 0, err
	}
	return int(credentials.Pid), nil
}

func (s *Sandbox) result(status int, errno syscall.Errno) (Result, error) {
	result := Result{Status: status}
	select {
	case reason := <-s.ended:
		var limit limitReached
		if !errors.As(reason, &limit) {
			return result, reason
		}
		result.Limit = string(limit)
	default:
	}
	switch {
	case errno != 0 && status == 125:
		return result, fmt.Errorf("confining the command: %w", errno)
	case errno != 0:
		result.NotStarted = errno
	}
	return result, nil
}

// relay passes a signal on. Those that a terminal sends go to the whole job.
func (s *Sandbox) relay(received syscall.Signal, term *terminal) {
	to := "group"
	switch received {
	case unix.SIGWINCH:
		term.resize()
		return
	case unix.SIGCONT:
		term.attach()
	case unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2:
		to = "process"
	}
	if g := s.gVisor.guest.Load(); g != nil {
		g.signal(received, to)
		return
	}
	_, _ = s.request(pid1.Signal, strconv.Itoa(int(received)), to) // it may have just ended
}

// followStop stops provgate because its command has, so that the user's shell sees a stopped job.
func (s *Sandbox) followStop(cause syscall.Signal, term *terminal) {
	if term != nil && !term.attached() && (cause == unix.SIGTTIN || cause == unix.SIGTTOU) {
		term.wanted = true
		if term.attach() {
			s.relay(unix.SIGCONT, term)
			return
		}
	} else {
		cause = unix.SIGTSTP // unlike SIGSTOP, it is discarded where there is no job control
	}
	// In raw mode, Ctrl-Z reached only the sandbox, so the rest of our own job is still running.
	wholeJob := term.attached()
	term.detach()
	stopSelf(cause, wholeJob)
	s.relay(unix.SIGCONT, term)
}
