package ecosystem

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// A Need is how sure it is that a command uses a lockfile's packages. It is a guess from words, so it only ever
// decides what is left out of a run, and never what is let in.
type Need int

// The needs.
const (
	// Needed is so where the command names one of the ecosystem's programs, and where there is no command to go by.
	Needed Need = iota
	// Possible is so for a command that could start anything, such as make or a shell.
	Possible
	// Unneeded is so where the command names only other ecosystems' programs, or has a nearer lockfile.
	Unneeded
)

// Optional reports whether a command can run without l where nobody can be asked to approve it.
func (l *Lockfile) Optional() bool { return l.Declared || l.Tool != "" }

// Forgives reports whether a command goes on without l after err.
func (l *Lockfile) Forgives(err error) bool {
	switch {
	case l.Need == Unneeded, l.Spare, l.Aside && errors.Is(err, ErrUnusable):
		return true
	case problem.Refused(err):
		return false
	case l.Tool != "":
		return l.ToolIsInstalled()
	}
	return l.Declared && l.Need == Possible
}

// ToolIsInstalled reports whether some release of l's Tool is on PATH.
func (l *Lockfile) ToolIsInstalled() bool { return l.Ecosystem.Traits().InstalledTool(l.Tool) != "" }

// Words splits a command line, or a shell's script, into what may be the names of programs and files.
func Words(args ...string) []string {
	return strings.FieldsFunc(strings.Join(args, " "), func(r rune) bool { return strings.ContainsRune(" \t\r\n;&|()<>='\"`", r) })
}

// IsProgram reports whether a word names one of the ecosystem's Tools or Programs, with a version as in python3.12 or without.
func (t *Traits) IsProgram(word string) bool {
	name := strings.TrimRight(path.Base(word), "0123456789.")
	return slices.Contains(t.Tools, name) || slices.Contains(t.Programs, name)
}
