package main

import (
	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

func (a *app) approveCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:     "approve [flags]",
		Short:   "Check the project's packages and sign their manifest",
		Example: `  provgate approve`,
		Args:    cobra.NoArgs,
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, _ []string) error {
			approvals, err := s.Approvals(cmd.Context(), yes)
			if err != nil {
				return err
			}
			if len(approvals) == 0 {
				return noLockfile(s)
			}
			return a.reportApprovals(approvals)
		}),
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking; every check still applies")
	return command
}

func noLockfile(s *session.Session) error {
	return problem.Fail("there is no lockfile in %s", s.Project.Dir).Hint("to write and approve one: provgate approve -- npm install")
}

func (a *app) reportApprovals(approvals []session.Approval) error {
	type entry struct {
		Name     string          `json:"name"`
		Key      string          `json:"key"`
		Manifest manifest.Digest `json:"manifest"`
		Packages int             `json:"packages"`
		Change   *approve.Change `json:"change,omitzero"`
	}
	var entries []entry
	for _, approval := range approvals {
		summary := approval.Manifest.Summary()
		entries = append(entries, entry{summary.Name, summary.Key, approval.Manifest.Digest(), summary.Count, approval.Change})
	}
	return a.report("approvals", entries, func() {
		for _, e := range entries {
			if e.Change == nil {
				a.ui.Notice("%s was already approved (%s)", e.Name, text.Count(e.Packages, "package"))
			} else {
				a.ui.Notice("approved %s (%s)", e.Name, text.Count(e.Packages, "package"))
			}
		}
	})
}
