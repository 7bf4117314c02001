package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

// mostShown is how many problems or packages are listed before the rest are counted.
const mostShown = 10

// ui sets provgate's voice. All of it goes to standard error, with outside text escaped.
type ui struct{ mu sync.Mutex }

func (u *ui) line(format string, args ...any) {
	u.mu.Lock()
	defer u.mu.Unlock()
	fmt.Fprintln(os.Stderr, text.Line(fmt.Sprintf(format, args...)))
}

// Notice implements session.UI.
func (u *ui) Notice(format string, args ...any) { u.line("provgate: "+format, args...) }

// Error prints each problem with its hints.
func (u *ui) Error(err error) {
	problems := problem.List{err}
	errors.As(err, &problems)
	var said []string
	for _, p := range problems[:min(len(problems), mostShown)] {
		u.Notice("error: %s", text.Short(p.Error()))
		said = u.hintOnce(said, problem.Hints(p))
	}
	if len(problems) > mostShown {
		u.Notice("error: and %d more; --json lists them all", len(problems)-mostShown)
	}
	if grants := problem.Grants(problems); len(grants) > 1 {
		u.Notice("hint: to allow all %d: %s", len(grants), problem.Command(append([]string{"allow"}, grants...)...))
	}
}

// hintOnce prints the hints that have not been said, and adds them.
func (u *ui) hintOnce(said, hints []string) []string {
	for _, hint := range hints {
		if !slices.Contains(said, hint) {
			u.Notice("hint: %s", text.Short(hint))
			said = append(said, hint)
		}
	}
	return said
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Interactive implements session.UI.
func (*ui) Interactive() bool { return isTerminal(os.Stdin) && isTerminal(os.Stderr) }

// Confirm implements session.UI.
func (u *ui) Confirm(question string) bool { return session.IsYes(u.Ask(question + " [y/N]")) }

// Ask implements session.UI.
func (*ui) Ask(question string) string {
	fmt.Fprintf(os.Stderr, "%s ", question)
	// A terminal hands over one line a read, so what was typed ahead stays for the command.
	answer := make([]byte, 256)
	n, _ := os.Stdin.Read(answer)
	return strings.ToLower(strings.TrimSpace(string(answer[:n])))
}

// Progress implements session.UI. Quick work, and work in a pipe, shows nothing.
func (u *ui) Progress(label string) (report func(done, total int), finish func()) {
	const width, interval = 30, 100 * time.Millisecond
	next := time.Now().Add(2 * interval)
	drawn := false
	report = func(done, total int) {
		u.mu.Lock()
		defer u.mu.Unlock()
		if time.Now().Before(next) {
			return
		}
		next = time.Now().Add(interval)
		if isTerminal(os.Stderr) {
			filled := width * done / total
			fmt.Fprintf(os.Stderr, "\r%s %s%s %d/%d", label, strings.Repeat("█", filled), strings.Repeat("░", width-filled), done, total)
			drawn = true
		}
	}
	return report, func() {
		if drawn {
			fmt.Fprint(os.Stderr, "\r\x1b[K")
		}
	}
}
