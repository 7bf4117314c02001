package admit

import (
	"context"
	"errors"
	"fmt"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// errUnpinned is the error for a request that leaves versions open. Its tool would choose newer ones than are approved.
var errUnpinned = fmt.Errorf("%w the versions that it leaves open", approve.ErrUncovered)

// Covered returns the manifest of a lockfile that has no approval of its own, if all its packages stand in other approvals.
// It signs nothing and asks nothing. The error says why the lockfile is not covered. The lockfile belongs in dir.
func Covered(ctx context.Context, s *session.Session, lock ecosystem.Lockfile, dir string) (*manifest.Verified, error) {
	return cover(ctx, s, &reading{lock: lock}, dir, approve.Options{})
}

func cover(ctx context.Context, s *session.Session, read *reading, dir string, kind approve.Options) (*manifest.Verified, error) {
	lock := read.lock
	request, err := read.peek()
	if err != nil {
		return nil, err
	}
	if request.Unpinned {
		return nil, errUnpinned
	}
	place := lock
	place.Dir = dir
	kind.FilesDir = lock.Dir
	kind.OnlyReuses = true
	err = checkLocally(s, place, kind, func(checker *approve.Checker) error {
		read.shareHoldings(checker)
		err := coverWith(ctx, s, read, checker)
		// A search that has failed does not go back to the approvals that it could not read.
		if !errors.Is(err, approve.ErrUncovered) {
			read.holdings = nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	_, verified, err := s.Lookup(lock)
	if err == nil && verified.Summary().Count > 0 {
		s.UI.Notice("%s needs no signature: all its packages are approved already", s.Project.Relative(dir, lock.File))
	}
	return verified, err
}

// coverWith leaves the request to the approval that follows, if it is plain that there is no cover.
func coverWith(ctx context.Context, s *session.Session, read *reading, checker *approve.Checker) error {
	request, err := read.peek()
	if err != nil {
		return err
	}
	if err := approve.TryCover(ctx, checker, request); err != nil {
		return err
	}
	if request, err = read.take(); err != nil {
		return err
	}
	candidate, err := admission{session: s}.examine(ctx, checker, request)
	if err != nil {
		return err
	}
	return approve.KeepCover(checker, candidate.manifest)
}

// Coverable reports whether a lockfile that a lookup has failed for may rest on other approvals.
func Coverable(s *session.Session, lock ecosystem.Lockfile, lookup error) bool {
	pinsAll := lock.IsLockfile() && !lock.Declared && !lock.Ecosystem.Traits().Recorded
	return s.Repo != nil && s.Policy.Approval.Reuse.Packages && pinsAll && s.Unapproved(lookup)
}

// Lookup is the session's, and covers a lockfile if that takes none of the project's code.
// If it cannot, the error matches the lookup's, and is worded as the reason.
func Lookup(ctx context.Context, s *session.Session, lock ecosystem.Lockfile) (key string, verified *manifest.Verified, err error) {
	return lookUp(ctx, s, &reading{lock: lock}, approve.Options{RunsNoProjectCode: true})
}

func lookUp(ctx context.Context, s *session.Session, read *reading, kind approve.Options) (string, *manifest.Verified, error) {
	lock := read.lock
	key, verified, err := session.LookupWith(s, lock, func() (*ecosystem.Request, error) { return read.peekAndReadAhead(s) })
	if !Coverable(s, lock, err) {
		return key, verified, err
	}
	verified, reason := cover(ctx, s, read, lock.Dir, kind)
	if reason != nil {
		return key, nil, &Uncovered{Reason: reason, lookup: err}
	}
	return key, verified, nil
}

// Uncovered is the error for a lockfile that has no approval, and that others do not cover.
type Uncovered struct {
	// Reason matches [approve.ErrUncovered], is a refusal, or says that it could not be checked.
	Reason error
	lookup error
}

func (u *Uncovered) Error() string { return u.Reason.Error() }

// Unwrap leaves the reason out: whatever that is, approving the lockfile is the next step, and meets it again.
func (u *Uncovered) Unwrap() error { return u.lookup }

// ReasonUncovered returns why a lookup found no cover, or nil if it did not look for one.
func ReasonUncovered(lookup error) error {
	if uncovered, is := errors.AsType[*Uncovered](lookup); is {
		return uncovered.Reason
	}
	return nil
}

// CouldNotCover reports whether such a reason leaves it unknown whether the lockfile is covered.
func CouldNotCover(reason error) bool {
	return reason != nil && !problem.Refused(reason) && !errors.Is(reason, approve.ErrUncovered)
}

// Selected is the session's, after covering the project if that is what is selected.
func Selected(ctx context.Context, s *session.Session, everything bool, names []string) ([]string, error) {
	if !everything && len(names) == 0 {
		if err := CoverProject(ctx, s); err != nil {
			return nil, err
		}
	}
	return s.Selected(everything, names)
}

// FetchApprovals brings what a team has published on the project's lockfiles into the copy here, so that a status can
// be given offline. It reports no failure: whoever needs an approval meets the same one.
func FetchApprovals(ctx context.Context, s *session.Session) {
	s.CaughtUp = true // the caller has just refreshed
	_ = CoverProject(ctx, s)
}

// CoverProject covers those of the project's lockfiles that it can, for a command that goes on to look their keys up.
func CoverProject(ctx context.Context, s *session.Session) error {
	lockfiles, _ := s.AllLockfiles() // whoever looks the keys up meets the same error
	for _, lock := range lockfiles {
		_, _, err := Lookup(ctx, s, lock)
		if reason := ReasonUncovered(err); CouldNotCover(reason) && !lock.Forgives(reason) {
			return reason
		}
	}
	return nil
}
