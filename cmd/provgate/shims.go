package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/shim"
)

// statusNotFound is a shell's for a command that does not exist.
const statusNotFound = 127

// asShim runs a tool's command line. No word of it is a flag of provgate's.
func asShim(a *app, args []string) int {
	a.dir = "."
	status, err := run.Shimmed(context.Background(), a.options(), args, a.usersPath)
	if err == nil {
		return status
	}
	a.ui.Error(err)
	switch {
	case errors.Is(err, shim.ErrNotInstalled):
		return statusNotFound
	case problem.Refused(err):
		return problem.StatusRefused
	}
	return problem.StatusFailed
}

func shimsCommand(a *app) *cobra.Command {
	return group("shims", "Have the usual commands run confined, with no prefix", shimsInstall(a), shimsRemove(a),
		shimsStatus(a), shimsPath(a))
}

func shimsInstall(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "install",
		Short:   "Make the shims, and have bash, zsh and fish put them first on PATH",
		Example: "  provgate shims install",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			change, err := shim.Install()
			return reportShims(a, change, err, func() { say("the shims are in %s; start a new shell to use them", change.Folder) })
		},
	}
}

func shimsRemove(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "remove",
		Short:   "Take the shims away, and leave the shells' files as they were",
		Example: "  provgate shims remove",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			change, err := shim.Remove()
			return reportShims(a, change, err, func() {
				say("the shims are gone; start a new shell")
				if len(change.Kept) > 0 {
					say("these stay in %s, which a new shell does not have on PATH: %s", change.Folder, strings.Join(change.Kept, ", "))
				}
			})
		},
	}
}

// reportShims names the files that were edited, also if others could not be.
func reportShims(a *app, change shim.Change, err error, plain func()) error {
	for _, file := range change.Edited {
		a.ui.Notice("edited %s", file)
	}
	if err != nil {
		return err
	}
	return a.report("shimmed", change, plain)
}

func shimsStatus(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Say whether the shims come first on PATH; exit with 125 if they do not",
		Example: "  provgate shims status",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			status, err := shim.Inspect(a.usersPath)
			if err != nil {
				return err
			}
			err = a.report("shims", status, func() {
				showFindings([]sandbox.Finding{status.Finding()})
				for _, file := range status.Files {
					say("         set up in %s", file)
				}
			})
			if err == nil && !status.First {
				return exitStatus(problem.StatusFailed)
			}
			return err
		},
	}
}

func shimsPath(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "path",
		Short:   "Make the shims and print their folder; edit no shell's file",
		Example: `  export PATH="$(provgate shims path):$PATH"`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			folder, err := shim.Link()
			if err != nil {
				return err
			}
			return a.report("path", folder, func() { fmt.Println(folder) })
		},
	}
}
