// Package problem builds errors that say whether provgate refused or could not check, and what the user can do next.
//
// Use [Refuse] for what was checked and found unacceptable, and [Fail] for the rest; the two give different exit
// statuses. [Error.Hint] adds a next step, which survives wrapping and is printed on a line of its own.
package problem

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// An Error is an error with hints.
type Error struct {
	cause error
	hints []string
	grant string
}

// Refuse returns an error that matches manifest.ErrRefused and reads "refused ...".
func Refuse(format string, args ...any) *Error {
	return &Error{cause: fmt.Errorf("%w %w", manifest.ErrRefused, fmt.Errorf(format, args...))}
}

// Fail returns an error that means "could not check or could not start".
func Fail(format string, args ...any) *Error {
	return &Error{cause: fmt.Errorf(format, args...)}
}

// Hint adds a next step.
func (e *Error) Hint(format string, args ...any) *Error {
	e.hints = append(e.hints, fmt.Sprintf(format, args...))
	return e
}

// Allow adds the command that would lift the refusal.
func (e *Error) Allow(grant string) *Error {
	e.grant = grant
	return e.Hint("to allow it: %s", Command("allow", grant))
}

// Error cuts a long message short, since most quote outside text.
func (e *Error) Error() string { return text.Short(e.cause.Error()) }

func (e *Error) Unwrap() error { return e.cause }

// Command returns a provgate command line that is safe to paste into a shell.
func Command(args ...string) string {
	return "provgate " + shellescape.QuoteCommand(args)
}

// Refused reports whether err is a refusal.
func Refused(err error) bool { return errors.Is(err, manifest.ErrRefused) }

// Hints returns the hints of err and of the errors it wraps, innermost first.
func Hints(err error) []string {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return append(given(err), "make room on that disk, and try again; to empty provgate's caches: provgate store gc --unused-for 0s")
	}
	return given(err)
}

func given(err error) []string {
	var e *Error
	if !errors.As(err, &e) {
		return nil
	}
	return slices.Concat(given(e.cause), e.hints)
}

// Grants returns the distinct grants that would lift the refusals in a list.
func Grants(problems List) (grants []string) {
	for _, err := range problems {
		if e, ok := errors.AsType[*Error](err); ok && e.grant != "" && !slices.Contains(grants, e.grant) {
			grants = append(grants, e.grant)
		}
	}
	return grants
}

// A List is several independent problems, shown one after another.
type List []error

// Err returns nil for an empty list, and a single problem as itself.
func (l List) Err() error {
	switch len(l) {
	case 0:
		return nil
	case 1:
		return l[0]
	}
	return l
}

func (l List) Error() string { return fmt.Sprintf("%v (and %d more)", l[0], len(l)-1) }

func (l List) Unwrap() []error { return l }

// provgate's own exit statuses.
const (
	StatusRefused = 77
	StatusFailed  = 125 // could not check, or could not start
)
