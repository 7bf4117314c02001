package run

import (
	"context"
	"path/filepath"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/session"
)

// Installed returns the snapshots that a run would mount, for use outside a sandbox. The caller closes them.
func Installed(ctx context.Context, s *session.Session, rehash bool) (compose.Trees, error) {
	profile, err := s.Policy.Profile(policy.DefaultProfile, s.Project.Root)
	if err != nil {
		return nil, err
	}
	approvals, unrecorded, err := admit.Project(ctx, s, false)
	switch {
	case err != nil:
		return nil, err
	case len(approvals) == 0 && len(unrecorded) > 0:
		return nil, s.Project.Unrecorded(unrecorded[0])
	case len(approvals) == 0:
		return nil, s.Project.NoLockfile()
	}
	return prepare.Trees(ctx, s, approvals, prepare.Options{Profile: profile, Rehash: rehash})
}

// Materialize copies those snapshots into the project, and returns the folders that it wrote.
func Materialize(ctx context.Context, s *session.Session, forEditor bool) (written []string, err error) {
	trees, err := Installed(ctx, s, true)
	if err != nil {
		return nil, err
	}
	defer trees.Close()
	for _, tree := range trees {
		if tree.Joined() {
			s.UI.Notice("the %s packages belong in no project folder; provgate store path says where they are", tree.Lock.Ecosystem.Name())
			continue
		}
		folders, err := compose.Copy(tree.Snapshot, tree.Lock.Dir, forEditor)
		if err != nil {
			return nil, err
		}
		for _, folder := range folders {
			written = append(written, filepath.Join(tree.Lock.Dir, folder))
		}
		for _, skipped := range tree.Skipped {
			s.UI.Notice("%v", skipped.Reason)
		}
	}
	return written, nil
}
