package sandbox

import (
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A hold is the tracer's grip on a program that has started, and has yet to run an instruction.
type hold struct {
	tracer *tracer
	task   *task
}

// ExitWith sets the status of a program that Chain.Exec skips.
func (p Program) ExitWith(status int) { p.hold.task.skipStatus = status }

// Say writes to the program's standard error, while Chain.Exec holds it.
func (p Program) Say(message string) {
	borrowed, err := borrow(p.PID, 2)
	if err != nil {
		return
	}
	written := make(chan struct{})
	go func() {
		stream := os.NewFile(uintptr(borrowed), "errors")
		_, _ = stream.WriteString(message)
		_ = stream.Close()
		close(written)
	}()
	// A pipe may be full, and its reader waiting for the tracer.
	select {
	case <-written:
	case <-time.After(100 * time.Millisecond):
	}
}

// Freeze stops every thread of the sandbox and cuts it off from the terminal, until do returns. Only Chain.Exec may call it.
// A signal would not serve: shells would take their jobs for stopped, and any process could continue the others.
func (p Program) Freeze(do func()) {
	t := p.hold.tracer
	for tid := range t.tasks {
		if tid != p.PID {
			_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0) // it stays stopped until the tracer goes on, or it has just ended
		}
	}
	done := make(chan struct{})
	t.sandbox.pauses <- func() {
		defer close(done)
		do()
	}
	<-done
}

// pause gives the user's terminal back to provgate while do runs.
func (t *terminal) pause(do func()) {
	if t == nil {
		do()
		return
	}
	time.Sleep(20 * time.Millisecond) // what was printed last is still on its way, and would come after the answer
	t.screen.Lock()
	defer t.screen.Unlock()
	t.detach()
	defer t.attach()
	do()
}

// A screen is the user's terminal as the sandbox writes to it. Whoever holds its lock has it to themselves.
type screen struct {
	sync.Mutex
	to io.Writer
}

func (s *screen) Write(printed []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.to.Write(printed)
}

// dropKeys discards the signals of the keys that were meant for provgate's question, and returns the others.
func dropKeys(signals <-chan os.Signal) (others []os.Signal) {
	for len(signals) > 0 {
		if received := <-signals; received != unix.SIGINT && received != unix.SIGQUIT && received != unix.SIGTSTP {
			others = append(others, received)
		}
	}
	return others
}

// plainScreen undoes what could hide or disguise text. It ends an unfinished sequence, leaves the alternate screen, and
// resets margins, character sets, attributes and default colours. Then it turns off the reports that count as input.
const plainScreen = "\x18\x1b\\" + "\x1b[?1047l\x1b[?2026l" + "\x1b[!p\x1b(B\x0f\x1b[0m\x1b[?7h\x1b[?25h\x1b]110\a\x1b]111\a" +
	"\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?2004l" + "\r\x1b[J"

// ResetScreen prepares the terminal for provgate's own words, after a sandbox has written to it.
func ResetScreen() {
	if os.Getenv("TERM") != "dumb" {
		_, _ = os.Stderr.WriteString(plainScreen)
	}
}

// WithFreshInput calls ask once the keys are discarded that a sandbox may have prompted, or have had the terminal send.
// Meanwhile Ctrl-C ends the line, and so is an answer.
func WithFreshInput(ask func()) {
	const input, reaction = 0, 400 * time.Millisecond
	saved, err := unix.IoctlGetTermios(input, unix.TCGETS)
	if err != nil {
		return
	}
	asking := *saved
	asking.Cc[unix.VEOL] = asking.Cc[unix.VINTR]
	asking.Lflag &^= unix.ISIG
	time.Sleep(reaction)
	if unix.IoctlSetTermios(input, unix.TCSETSF, &asking) == nil {
		ask()
		_ = unix.IoctlSetTermios(input, unix.TCSETS, saved)
	}
}
