package run

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
)

// Installed returns the snapshots that a run would mount, for use outside a sandbox. The caller closes them.
func Installed(ctx context.Context, s *session.Session, rehash bool) (compose.Trees, error) {
	profile, err := s.Policy.Profile(policy.DefaultProfile, s.Project.Root)
	if err != nil {
		return nil, err
	}
	approvals, err := Approve(ctx, s, admit.Wish{})
	if err != nil && (len(approvals) == 0 || !errors.Is(err, project.ErrUnrecorded)) {
		return nil, err
	}
	trees, err := prepare.Trees(ctx, s, approvals, prepare.Options{Profile: profile, Rehash: rehash})
	return trees.WithoutTools(), err
}

// Approve has all the project's lockfiles approved. If one of them takes a recording, it still returns the others.
func Approve(ctx context.Context, s *session.Session, wish admit.Wish) ([]session.Approval, error) {
	s.UseProjectRuntimes(wish.Consent)
	found, err := approveLockfiles(ctx, s, wish)
	switch {
	case err != nil:
		return nil, err
	case len(found.Unrecorded) > 0:
		return found.Approved, s.Project.Unrecorded(found.Unrecorded[0])
	case len(found.Approved) == 0:
		return nil, s.Project.NoLockfile()
	}
	noticePassedTools(s, found.Passed)
	return found.Approved, nil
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
