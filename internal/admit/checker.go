package admit

import (
	"context"
	"errors"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// NewChecker returns the approval checks for a lockfile, which need not exist yet. Its files are those in filesDir.
func NewChecker(s *session.Session, lock ecosystem.Lockfile, filesDir string) (*approve.Checker, error) {
	return newChecker(s, lock, approve.Options{FilesDir: filesDir})
}

// Preview compares a lockfile's request with its last approval, and sends no name anywhere.
func Preview(s *session.Session, lock ecosystem.Lockfile, request *ecosystem.Request) (change approve.Change, err error) {
	err = checkLocally(s, lock, approve.Options{FilesDir: lock.Dir}, func(checker *approve.Checker) error {
		change, err = checker.Preview(request)
		return err
	})
	return change, err
}

// checkLocally runs checks that contact nobody. Only if they fail does it ask whether the user's registry is a mirror,
// and if so runs them again with the mirror's sources.
func checkLocally(s *session.Session, lock ecosystem.Lockfile, kind approve.Options, check func(*approve.Checker) error) error {
	under := func(config *ecosystem.Config, err error) error {
		if err != nil {
			return err
		}
		kind.Config = config
		checker, err := newChecker(s, lock, kind)
		if err != nil {
			return err
		}
		return check(checker)
	}
	refusal := under(s.Sources.ForPreview(lock.Ecosystem, lock.Dir))
	if !problem.Refused(refusal) && !errors.Is(refusal, approve.ErrUncovered) {
		return refusal
	}
	behind, err := s.Sources.ForApproval(lock.Ecosystem, lock.Dir)
	if err == nil && len(behind.Mirrors) == len(kind.Config.Mirrors) {
		return refusal
	}
	return under(behind, err)
}

// SuspectChecker returns the checks for an analysis. They know the project, so that its private names stay private.
func SuspectChecker(s *session.Session, eco ecosystem.Ecosystem) (*approve.Checker, error) {
	return newChecker(s, ecosystem.Lockfile{Ecosystem: eco, Dir: s.Project.Dir}, approve.Options{FilesDir: s.Project.Dir, Suspect: true})
}

// RemakingChecker returns the checks for the dependencies of a published artifact's build.
func RemakingChecker(s *session.Session, eco ecosystem.Ecosystem, remade *approve.Remade) (*approve.Checker, error) {
	return newChecker(s, ecosystem.Lockfile{Ecosystem: eco, Dir: s.Project.Dir}, approve.Options{FilesDir: s.Project.Dir, Remade: remade})
}

// newChecker takes from kind what sets this checker apart.
func newChecker(s *session.Session, lock ecosystem.Lockfile, kind approve.Options) (*approve.Checker, error) {
	o := kind
	if o.Config == nil {
		var err error
		if o.Config, err = s.Sources.ForApproval(lock.Ecosystem, lock.Dir); err != nil {
			return nil, err
		}
	}
	if !s.Offline && strings.HasPrefix(o.Config.User[ecosystem.EveryName], "https:") {
		upstream.LoadRoots()
	}
	o.Feed = session.Feed(s)
	if o.OnlyReuses {
		o.Feed = session.FeedAtHand(s)
	}
	o.Repo = s.Repo
	o.Policy = s.Policy
	o.Store = s.Store
	o.Offline = s.Offline
	o.Ecosystem = lock.Ecosystem
	o.Dir = lock.Dir
	o.Lockfile = lock.File
	o.HistoryDir = s.Dirs.History()
	o.CacheDir = s.Dirs.Indexes(lock.Ecosystem.Name())
	o.Rebuilds = func(ctx context.Context, pkg manifest.Package) ([]manifest.Evidence, error) {
		if o.Suspect || o.Remade != nil { // these approve nothing, so the queue is not asked
			return withKeptRebuilds(s, pkg)
		}
		return Rebuilds(ctx, s, pkg, policy.RebuildDemandOf(s.Policy, pkg.PURL))
	}
	return approve.New(o)
}
