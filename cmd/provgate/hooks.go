package main

import (
	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/session"
)

func hooksCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "hooks [flags] -- COMMAND...",
		Short: "Set up the git hooks that a command would, so that they run confined",
		Long:  "Set up the git hooks that a command would, so that they run confined. The command itself is not run.",
		Example: `  provgate hooks -- npm install
  provgate hooks -- uv run pre-commit install`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, args []string) error {
			hooks, err := run.RequireHooks(s, args)
			if err != nil {
				return err
			}
			return a.report("hooks", hooks, func() {})
		}),
	}
	command.Flags().SetInterspersed(false)
	return command
}
