package shim

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

// ErrNotInstalled means that the user has no program of a shim's name.
var ErrNotInstalled = errors.New("command not found; provgate's shim is the only program of that name on PATH")

// Passing reports whether a command has a verb that runs outside the sandbox. It may do so only if the call has no misfit.
func Passing(args []string) (call ecosystem.Call, found bool) {
	for _, form := range TraitsOf(args[0]).Shims.Passes {
		if call, found = form.Read(args); found {
			break
		}
	}
	return call, found
}

// EmptyFolder makes a folder for Outside. Tools look for settings in each folder above theirs, so it lies in no project.
func EmptyFolder(s *session.Session) (dir string, discard func(), err error) {
	if !s.Project.Holds(s.Dirs.Throwaway()) {
		return s.Throwaway()
	}
	return "", nil, problem.Refuse("to start your own tool in %s: it would read the project that this lies in", s.Dirs.Throwaway()).
		Hint("keep provgate's state outside your projects")
}

// Outside runs the user's own tool unconfined in dir, with their environment and logins, and returns its exit status.
func Outside(ctx context.Context, dir string, args []string) (int, error) {
	// The session has taken the projects' folders off PATH. A program that would only download the tool does not count.
	if TraitsOf(args[0]).InstalledTool(args[0]) == "" {
		return 0, problem.Fail("%s: %w", args[0], ErrNotInstalled)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return 0, err
	}
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
