// Package review tells a person what a project's lockfiles ask for that is not approved, or that another commit lacks.
//
// [Project] makes the checks of an approval and returns what they found, and [Markdown] words that for a pull request.
// It needs no key and signs nothing, so it can run where a stranger's branch is checked out.
package review

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
)

// Options say what to compare with, and whom to contact.
type Options struct {
	// Base is a git ref, or empty.
	Base string
	// Consent lets the addresses be contacted that belong to none of the user's sources.
	Consent bool
}

// A Report is the review of all of a project's lockfiles.
type Report struct {
	// Base is the commit that they were compared with, if any.
	Base      string     `json:"base,omitzero"`
	Lockfiles []Lockfile `json:"lockfiles"`
}

// The states of a lockfile.
const (
	Approved   = "approved"
	Unapproved = "unapproved"
	Refused    = "refused"
	// Unchecked and Deleted are those of a lockfile that has a reason in place of a review.
	Unchecked = "unchecked"
	Deleted   = "deleted"
)

// A Lockfile is the review of one.
type Lockfile struct {
	Path  string `json:"path"`
	State string `json:"state"`
	// Reason says why there is no review of it.
	Reason string `json:"reason,omitzero"`
	// Refusals are those that are no one package's.
	Refusals []string       `json:"refusals,omitempty"`
	Change   approve.Change `json:"change"`
}

// Project reviews each lockfile of the session's project.
func Project(ctx context.Context, s *session.Session, o Options) (report Report, err error) {
	work, discard, err := s.Throwaway()
	if err != nil {
		return report, err
	}
	defer discard()
	if s.Repo == nil {
		// The checks need a repository to ask. An empty one that is thrown away leaves the user's own uncreated.
		err = s.Adopt(trust.Create(filepath.Join(work, "trust")))
	} else {
		err = s.CatchUp()
	}
	if err != nil {
		return report, err
	}
	var leftOut []ecosystem.Lockfile
	leaveOut := func(lock ecosystem.Lockfile, err error) bool {
		if !s.LeaveOut(lock, err) {
			return false
		}
		leftOut = append(leftOut, lock)
		report.Lockfiles = append(report.Lockfiles, Lockfile{Path: pathOf(s, lock), State: Unchecked, Reason: err.Error()})
		return true
	}
	lockfiles, err := session.ReadLockfiles(s, leaveOut)
	if err != nil {
		return report, err
	}
	var then *past
	if o.Base != "" {
		if then, err = readPast(s, o.Base, filepath.Join(work, "base"), lockfiles); err != nil {
			return report, err
		}
		report.Base = then.commit
		unseen, err := then.unseen(s, lockfiles, leftOut)
		if err != nil {
			return report, err
		}
		report.Lockfiles = append(report.Lockfiles, unseen...)
	}
	for _, lock := range lockfiles {
		reviewed, err := reviewOne(ctx, s, lock, then, o.Consent)
		if err == nil {
			report.Lockfiles = append(report.Lockfiles, reviewed)
		} else if !leaveOut(lock, err) {
			return report, err
		}
	}
	if len(report.Lockfiles) == 0 {
		return report, s.Project.NoLockfile()
	}
	// What was reviewed comes first.
	hasReason := func(l Lockfile) int { return min(len(l.Reason), 1) }
	slices.SortStableFunc(report.Lockfiles, func(a, b Lockfile) int { return hasReason(a) - hasReason(b) })
	return report, nil
}

func pathOf(s *session.Session, lock ecosystem.Lockfile) string {
	if lock.Tool != "" {
		return s.Project.Relative(lock.Dir, lock.File) + " (" + lock.Release() + ")"
	}
	return s.Project.Relative(lock.Dir, lock.File)
}

func reviewOne(ctx context.Context, s *session.Session, lock ecosystem.Lockfile, then *past, consent bool) (Lockfile, error) {
	reviewed := Lockfile{Path: pathOf(s, lock), State: Unapproved}
	key, verified, lookup := admit.Lookup(ctx, s, lock)
	switch {
	case lookup == nil:
		reviewed.State = Approved
		reviewed.Change = approve.Change{Name: verified.Summary().Name, Packages: verified.Summary().Count}
	case !s.Unapproved(lookup) && !problem.Refused(lookup):
		return reviewed, lookup
	}
	base, notes, same := then.of(s, lock, key)
	switch {
	case lookup == nil && (then == nil || same):
		return reviewed, nil
	case lock.Ecosystem.Traits().Recorded && lock.Tool == "":
		reviewed.Change.Notes = []string{"only a recorded command tells which packages it needs, so they are shown when that is approved"}
	default:
		var err error
		reviewed.Change, reviewed.Refusals, err = admit.Survey(ctx, s, lock, base, consent)
		if problem.Refused(err) {
			reviewed.Refusals = []string{err.Error()}
		} else if err != nil {
			return reviewed, err
		}
		reviewed.Change.Notes = append(reviewed.Change.Notes, notes...)
	}
	refused := len(reviewed.Refusals) > 0
	for _, r := range reviewed.Change.Review {
		refused = refused || r.Refusal != ""
	}
	if lookup != nil && !s.Unapproved(lookup) && !refused {
		reviewed.Refusals = []string{lookup.Error()} // such as the revocation of its manifest
		refused = true
	}
	if refused {
		reviewed.State = Refused
	}
	return reviewed, nil
}
