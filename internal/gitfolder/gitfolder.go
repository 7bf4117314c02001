// Package gitfolder lets a sandboxed command commit, without letting it write to the project's repository.
//
// [Run] gives a job a git folder of its own, filled from the project's. When the job has ended, a second one with no
// grants reports what that folder holds. The host's git checks the report as it would a stranger's push, and carries
// branches, tags, the stash and the index over. It never opens a folder that a command could write to.
package gitfolder

import (
	"errors"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

// Run is job.Run, with a git folder of the job's own if its profile grants one.
func Run(s *session.Session, spec job.Spec) (*job.Outcome, error) {
	if !spec.Profile.Grants(policy.Git, policy.Branches) || !opens(s, spec.Profile, "") || opens(s, spec.Profile, ".git") {
		return job.Run(s, spec)
	}
	repository, found := s.Project.OwnRepository()
	if !found {
		return job.Run(s, spec)
	}
	f, err := open(s, spec.Profile, repository)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return job.Run(s, spec)
	case errors.Is(err, errUnmerged):
		s.UI.Notice(".git is read-only in this run: %v", err)
		return job.Run(s, spec)
	case err != nil:
		return nil, err
	}
	defer f.lock.Close()
	spec.Sees.OwnGit = true
	spec.Sees.Mounts = slices.Concat(spec.Sees.Mounts, f.mounts())
	spec.Planned = f.settle
	outcome, runErr := job.Run(s, spec)
	err = f.finish()
	if errors.Is(err, errUnfinished) {
		s.UI.Notice("%v; the next run under profile %q goes on with it, and your repository gets its commits then", err, spec.Profile.Name)
		return outcome, runErr
	}
	if err != nil {
		err = f.notCarried(err)
	}
	return outcome, errors.Join(runErr, err)
}

// opens reports whether a profile names a path of the project as writable.
func opens(s *session.Session, profile policy.Profile, name string) bool {
	return slices.ContainsFunc(profile.Filesystem, func(grant policy.PathGrant) bool {
		return grant.Write && policy.Expand(grant.Path, s.Project.Root, s.Project.Home) == filepath.Join(s.Project.Root, name)
	})
}

// hostObjects is where a sandbox finds the objects of the project's repository.
const hostObjects = "/run/git/objects"

// Submodules and other work trees keep their data in these parts of a git folder.
var borrowedParts = []string{"modules", "worktrees"}

// mounts put the folder in the place of the project's own, so that the paths which git gives to a hook hold inside too.
func (f *folder) mounts() []sandbox.Mount {
	mounts := []sandbox.Mount{{Source: f.git(), Target: f.host.Own, Writable: true, Guarded: true}, f.objects()}
	for _, name := range borrowedParts {
		if part := filepath.Join(f.host.Own, name); isRealFolder(part) {
			mounts = append(mounts, sandbox.Mount{Source: part, Target: part})
		}
	}
	if entry := f.host.WorkTree + "/.git"; isRealFile(entry) {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Cover, Target: entry, Source: "gitdir: " + f.host.Own + "\n", Guarded: true})
	}
	return mounts
}

func (f *folder) objects() sandbox.Mount {
	return sandbox.Mount{Source: f.host.Common + "/objects", Target: hostObjects}
}
