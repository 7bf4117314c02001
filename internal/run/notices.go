package run

import (
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

// noticePassedTools comes before the command, since the tool on PATH may also install the packages.
func noticePassedTools(s *session.Session, passed []ecosystem.Lockfile) {
	for _, lock := range passed {
		if lock.Tool != "" && lock.Need != ecosystem.Unneeded && lock.ToolIsInstalled() {
			s.UI.Notice("%s asks for %s, which is not approved, so the %s on PATH is used; to approve it, run with --approve",
				s.Project.Relative(lock.Dir, lock.File), lock.Release(), lock.Tool)
		}
	}
}

// noticeMissing names the packages that a command may have missed.
func noticeMissing(s *session.Session, found admit.Approvals, outcome *job.Outcome) {
	failed := (outcome.Failed() && !outcome.Explained()) || outcome.NotStarted != nil
	for _, lock := range found.Passed {
		file := s.Project.Relative(lock.Dir, lock.File)
		hasOthers := slices.ContainsFunc(found.Approved, func(a session.Approval) bool { return a.Ecosystem == lock.Ecosystem && a.Tool == "" })
		switch {
		case lock.Tool != "" && lock.Need != ecosystem.Unneeded && failed && !lock.ToolIsInstalled():
			s.UI.Notice("%s needs %s, which is not approved; to approve it, run with --approve", file, lock.Release())
		case lock.Tool != "":
		case lock.Need != ecosystem.Unneeded && failed:
			s.UI.Notice("no packages were mounted for %s, which has no lockfile; to resolve and approve them, run with --approve", file)
		case lock.Need == ecosystem.Unneeded && started(outcome.Log, lock.Ecosystem) && (failed || !hasOthers):
			s.UI.Notice("left out %s, since the command does not name it or its tools; to approve it: provgate approve", file)
		}
	}
	if failed {
		noticeUnlocked(s, found.Approved)
	}
}

// started reports whether a run has started one of an ecosystem's programs.
func started(log *runlog.Run, eco ecosystem.Ecosystem) bool {
	return slices.ContainsFunc(log.Processes, func(p *runlog.Process) bool { return eco.Traits().IsProgram(p.Command[0]) })
}

// noticeUnlocked names a likely cause of a failure, which a warm run does not look for.
func noticeUnlocked(s *session.Session, approvals []session.Approval) {
	for _, folder := range s.Project.Search(s.Dirs.Lookups(), true) {
		if !slices.Contains(s.Folders, folder) && !sandbox.Within(s.Project.Dir, filepath.Join(s.Project.Root, folder)) {
			s.UI.Notice("%s has a new lockfile, which the next run will use", folder)
		}
	}
	for _, a := range approvals {
		if a.File == "" || a.Aside {
			continue
		}
		if request, err := a.Request(); err == nil && len(request.Unlocked) > 0 {
			s.UI.Notice("%s", request.Unlocked[0])
		}
	}
}
