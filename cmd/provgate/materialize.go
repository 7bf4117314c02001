package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/materialize"
)

func (a *app) materializeCommand() *cobra.Command {
	var forEditor bool
	command := &cobra.Command{
		Use:   "materialize",
		Short: "Write a verified copy of the approved packages into the project",
		Long: `Write a verified copy of the approved packages into the project, in place of
what is installed there. Runs do not need it; editors and image builds do.`,
		Example: "  provgate materialize --for-editor",
		Args:    cobra.NoArgs,
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, _ []string) error {
			var written []string
			err := eachTree(cmd.Context(), s, true, func(approval session.Approval, tree *run.Tree) error {
				folders, err := materialize.Copy(tree.Snapshot, approval.Dir, forEditor)
				for _, folder := range folders {
					written = append(written, filepath.Join(approval.Dir, folder))
				}
				for _, skipped := range tree.Skipped() {
					a.ui.Notice("%v", skipped)
				}
				return err
			})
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

// eachTree calls use with the snapshot of each of the project's lockfiles.
func eachTree(ctx context.Context, s *session.Session, rehash bool, use func(session.Approval, *run.Tree) error) error {
	profile, err := s.Policy.Profile(policy.DefaultProfile, s.Project.Root)
	if err != nil {
		return err
	}
	approvals, err := s.Approvals(ctx, false)
	if err != nil {
		return err
	}
	if len(approvals) == 0 {
		return s.NoLockfile()
	}
	for _, approval := range approvals {
		tree, err := run.Prepare(ctx, s, approval, profile, rehash)
		if err != nil {
			return err
		}
		err = use(approval, tree)
		if _ = tree.Close(); err != nil {
			return err
		}
	}
	return nil
}
