package admit

import (
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

// NewChecker returns the approval checks for a lockfile, which need not exist yet. Its files are those in filesDir.
func NewChecker(s *session.Session, lock ecosystem.Lockfile, filesDir string) (*approve.Checker, error) {
	return newChecker(s, lock, approve.Options{FilesDir: filesDir})
}

// Preview compares a lockfile's request with its last approval, and sends no name anywhere.
// Only before it refuses does it ask whether the user's registry is a mirror.
func Preview(s *session.Session, lock ecosystem.Lockfile, request *ecosystem.Request) (approve.Change, error) {
	preview := func(config *ecosystem.Config) (approve.Change, error) {
		checker, err := newChecker(s, lock, approve.Options{FilesDir: lock.Dir, Config: config})
		if err != nil {
			return approve.Change{}, err
		}
		return checker.Preview(request)
	}
	config, err := s.Sources.ForPreview(lock.Ecosystem, lock.Dir)
	if err != nil {
		return approve.Change{}, err
	}
	change, err := preview(config)
	if problem.Refused(err) {
		return preview(nil)
	}
	return change, err
}

// SuspectChecker returns the checks for an analysis. They know the project, so that its private names stay private.
func SuspectChecker(s *session.Session, eco ecosystem.Ecosystem) (*approve.Checker, error) {
	return newChecker(s, ecosystem.Lockfile{Ecosystem: eco, Dir: s.Project.Dir}, approve.Options{FilesDir: s.Project.Dir, Suspect: true})
}

// newChecker takes from kind what sets this checker apart.
func newChecker(s *session.Session, lock ecosystem.Lockfile, kind approve.Options) (*approve.Checker, error) {
	config := kind.Config
	if config == nil {
		var err error
		if config, err = s.Sources.ForApproval(lock.Ecosystem, lock.Dir); err != nil {
			return nil, err
		}
	}
	return approve.New(approve.Options{
		Repo: s.Repo, Policy: s.Policy, Store: s.Store, Ecosystem: lock.Ecosystem, Config: config,
		FilesDir: kind.FilesDir, Suspect: kind.Suspect, OnlyReuses: kind.OnlyReuses,
		Dir: lock.Dir, Lockfile: lock.File, Offline: s.Offline, Feed: session.Feed(s),
		HistoryDir: s.Dirs.History(), CacheDir: s.Dirs.Indexes(lock.Ecosystem.Name()),
		Rebuilds: func(digest manifest.Digest) ([]manifest.Evidence, error) { return verify.Rebuilds(s, digest) },
	})
}
