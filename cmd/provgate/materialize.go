package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/session"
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
			err := eachTree(cmd.Context(), s, true, func(tree *run.Tree) error {
				if tree.Joined() {
					a.ui.Notice("the %s packages belong in no project folder; provgate store path says where they are", tree.Lock.Ecosystem.Name())
					return nil
				}
				folders, err := compose.Copy(tree.Snapshot, tree.Lock.Dir, forEditor)
				for _, folder := range folders {
					written = append(written, filepath.Join(tree.Lock.Dir, folder))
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

// eachTree calls use with each snapshot that a run would mount.
func eachTree(ctx context.Context, s *session.Session, rehash bool, use func(*run.Tree) error) error {
	return withTrees(ctx, s, rehash, func(trees run.Trees) error {
		for _, tree := range trees {
			if err := use(tree); err != nil {
				return err
			}
		}
		return nil
	})
}

func withTrees(ctx context.Context, s *session.Session, rehash bool, use func(run.Trees) error) error {
	profile, err := s.Policy.Profile(policy.DefaultProfile, s.Project.Root)
	if err != nil {
		return err
	}
	approvals, unrecorded, err := admit.Project(ctx, s, false)
	switch {
	case err != nil:
		return err
	case len(approvals) == 0 && len(unrecorded) > 0:
		return s.Unrecorded(unrecorded[0])
	case len(approvals) == 0:
		return s.NoLockfile()
	}
	trees, err := run.Prepare(ctx, s, approvals, profile, rehash)
	defer trees.Close() //nolint:staticcheck // those prepared before a failure are returned with it
	if err != nil {
		return err
	}
	return use(trees)
}
