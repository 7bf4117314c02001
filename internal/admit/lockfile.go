package admit

import (
	"context"
	"slices"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// A Lockfile asks for the packages that a lockfile pins.
type Lockfile struct {
	ecosystem.Lockfile
	// Checker may have admitted packages already, while a command wrote the lockfile. If it is nil, a new one is made.
	Checker *approve.Checker
	// Notes are shown with the change.
	Notes []string
}

func (l Lockfile) establish(ctx context.Context, a admission) (*Candidate, error) {
	request, err := l.Request()
	if err != nil {
		return nil, err
	}
	request.Notes = append(request.Notes, l.Notes...)
	if l.Checker == nil {
		if l.Checker, err = a.checker(l.Lockfile, l.Dir); err != nil {
			return nil, err
		}
	}
	return a.review(ctx, l.Checker, request)
}

// checker lets a signer's resolver choose only among the releases that the proposer's could.
func (a admission) checker(lock ecosystem.Lockfile, filesDir string) (*approve.Checker, error) {
	checker, err := NewChecker(a.session, lock, filesDir)
	if err != nil {
		return nil, err
	}
	checker.AsOf = a.proposed
	return checker, nil
}

// review puts the packages of an ecosystem through every check.
func (a admission) review(ctx context.Context, checker *approve.Checker, request *ecosystem.Request) (*Candidate, error) {
	if err := a.askAboutAddresses(checker, request); err != nil {
		return nil, err
	}
	locked := map[string]manifest.Package{}
	for _, pin := range request.Pins {
		locked[pin.PURL] = manifest.Package{Aliases: slices.Clone(pin.Aliases), SHA1: pin.SHA1}
	}
	hold, err := a.session.Store.Hold()
	if err != nil {
		return nil, err
	}
	defer hold.Close()
	report, finish := a.session.UI.Progress("checking")
	defer finish()
	if err := checker.Check(ctx, request, request.Pins, report); err != nil {
		return nil, err
	}
	checked := len(request.Pins)
	if err := complete(a.session, checker, request); err != nil {
		return nil, err
	}
	if err := checker.Check(ctx, request, request.Pins[checked:], report); err != nil {
		return nil, err
	}
	found, change, err := checker.Conclude(request)
	if err != nil {
		return nil, err
	}
	return &Candidate{Change: change, manifest: found, checker: checker, locked: locked, unnamed: request.Unnamed}, nil
}

// Project returns a verified manifest for each of the project's lockfiles. One that is not approved yet is approved if
// consent is given here or on the terminal. Those that only a recorded command can approve are returned as unrecorded.
func Project(ctx context.Context, s *session.Session, consent bool) ([]session.Approval, []ecosystem.Lockfile, error) {
	lockfiles, err := s.Lockfiles()
	if err != nil {
		return nil, nil, err
	}
	var approvals []session.Approval
	var unrecorded []ecosystem.Lockfile
	var proposed problem.List
	for _, lock := range lockfiles {
		key, verified, err := s.Lookup(lock)
		approval := session.Approval{Manifest: verified}
		if needsApproval(s, key, err, consent) {
			if lock.Ecosystem.Traits().Recorded {
				unrecorded = append(unrecorded, lock)
				continue
			}
			approval, err = approveLockfile(ctx, s, lock, consent)
		}
		approval.Lockfile = lock
		switch {
		case err == nil:
			approvals = append(approvals, approval)
		case Proposed(err):
			proposed = append(proposed, err)
		case !s.LeaveOut(lock, err):
			return nil, nil, err
		}
	}
	return approvals, unrecorded, proposed.Err()
}

func approveLockfile(ctx context.Context, s *session.Session, lock ecosystem.Lockfile, consent bool) (session.Approval, error) {
	file := s.Project.Relative(lock.Dir, lock.File)
	// A comparison would fetch all that the team has approved.
	if !consent && s.Repo.Team() && (s.Hurried || !s.UI.Interactive()) {
		return session.Approval{}, problem.Refuse("%s: the team has not approved it", file).
			Hint("to approve or propose it: provgate approve; without a terminal, add --yes")
	}
	// Where nobody can be asked, nothing is downloaded.
	if !consent && !s.UI.Interactive() {
		if err := preview(s, lock); err != nil {
			return session.Approval{}, err
		}
		return session.Approval{}, problem.Refuse("%s: it is not approved", file).
			Hint("to review it: provgate approve; to approve it unasked: provgate approve --yes, or run with --approve")
	}
	approval, err := Approve(ctx, s, Lockfile{Lockfile: lock}, consent)
	if err == nil {
		_, _, err = s.Lookup(lock) // which leaves a shortcut for the next run
	}
	return approval, err
}

// preview shows what approving a lockfile would change, as far as that is known without contacting anybody.
func preview(s *session.Session, lock ecosystem.Lockfile) error {
	request, err := lock.Request()
	if err != nil {
		return err
	}
	change, err := Preview(s, lock, request)
	if err == nil && (change.Packages > 0 || request.Rounds == nil) {
		s.UI.ShowChange(change)
	}
	return err
}
