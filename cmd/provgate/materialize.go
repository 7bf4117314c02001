package main

import (
	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/session"
)

func materializeCommand(a *app) *cobra.Command {
	var forEditor bool
	command := &cobra.Command{
		Use:   "materialize",
		Short: "Write a verified copy of the approved packages into the project",
		Long: `Write a verified copy of the approved packages into the project, in place of
what is installed there. Runs do not need it; editors and image builds do.`,
		Example: "  provgate materialize --for-editor",
		Args:    cobra.NoArgs,
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, _ []string) error {
			written, err := run.Materialize(cmd.Context(), s, forEditor)
			if err != nil {
				return err
			}
			return a.report("written", written, func() {
				for _, folder := range written {
					a.ui.Notice("wrote %s", s.Project.Relative(folder))
				}
			})
		}),
	}
	command.Flags().BoolVar(&forEditor, "for-editor", false, "write only types and package metadata, nothing that runs")
	return command
}
