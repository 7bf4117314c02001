package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// The states of a lockfile.
const (
	Approved   = "approved"
	Unapproved = "unapproved"
	Refused    = "refused"
	// Unknown means that the answer lies in something that has not been fetched.
	Unknown = "unknown"
)

// A LockfileStatus says whether a lockfile would run.
type LockfileStatus struct {
	Path  string `json:"path"`
	Key   string `json:"key"`
	State string `json:"state"`

	Packages  int             `json:"packages"`
	Manifest  manifest.Digest `json:"manifest,omitzero"`
	Approvers []string        `json:"approvers,omitempty"`
	// ApprovedBy has the same people, as they are shown.
	ApprovedBy []trust.Approver `json:"approvedBy,omitempty"`
	// CoveredBy has the keys of the approvals that its packages stand in, if it has none of its own.
	CoveredBy []string       `json:"coveredBy,omitempty"`
	Expires   time.Time      `json:"expires,omitzero"`
	Evidence  map[string]int `json:"evidence,omitempty"`
	// SkippedScripts lists the purls whose install scripts do not run. The project's own need no grant.
	SkippedScripts []string `json:"skippedScripts,omitempty"`

	Change *approve.Change `json:"change,omitzero"`
	Reason string          `json:"reason,omitzero"`
	// Problem is nil only if the state is Approved.
	Problem error `json:"-"`
}

var errUntold = errors.New("other approvals may cover it")

// Status reports on each of the project's lockfiles. It signs nothing, and an offline session contacts nobody.
func Status(ctx context.Context, s *session.Session) (statuses []LockfileStatus, err error) {
	lockfiles, err := s.AllLockfiles()
	if err != nil {
		return nil, err
	}
	for _, lock := range lockfiles {
		status := LockfileStatus{Path: s.Project.Relative(lock.Dir, cmp.Or(lock.File, lock.Ecosystem.Name()+" packages")), State: Approved}
		var verified *manifest.Verified
		switch status.Key, verified, err = admit.Lookup(ctx, s, lock); {
		case err == nil:
			err = describeApproved(s, &status, lock, verified)
		case admit.CouldNotCover(admit.ReasonUncovered(err)):
			err = fmt.Errorf("%w: %w", errUntold, admit.ReasonUncovered(err))
		case errors.Is(admit.ReasonUncovered(err), policy.ErrRevoked):
			err = admit.ReasonUncovered(err)
		case errors.Is(err, trust.ErrNotFound):
			err = describeUnapproved(s, &status, lock)
		}
		switch {
		case err == nil:
		case problem.Refused(err):
			status.State = Refused
			status.Reason = err.Error()
			status.Problem = err
		case errors.Is(err, trust.ErrUnreachable) && lock.File == "":
			continue // nothing in the project suggests that such packages were ever recorded
		case errors.Is(err, trust.ErrUnreachable):
			status.State = Unknown
			status.Problem = problem.Fail("%s: what the team says of it has not been fetched", status.Path).Hint(trust.RefreshHint)
			status.Reason = status.Problem.Error()
		case errors.Is(err, errUntold):
			status.State = Unknown
			status.Problem = problem.Fail("%s: %w", status.Path, err).Hint("to find out: provgate approve")
			status.Reason = status.Problem.Error()
		case s.LeaveOut(lock, err):
			continue
		default:
			return nil, err
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

func describeApproved(s *session.Session, status *LockfileStatus, lock ecosystem.Lockfile, verified *manifest.Verified) error {
	packages, err := verified.Packages()
	status.Packages = verified.Summary().Count
	status.Manifest = verified.Digest()
	status.Approvers = verified.Approvers()
	status.ApprovedBy = trust.IdentifyAll(s.Repo, status.Approvers)
	if cover, covered := trust.CoverOf(s.Repo, status.Key); covered {
		status.CoveredBy = slices.Sorted(maps.Keys(cover.Holders))
	}
	status.Expires = verified.Summary().Expires
	status.Evidence = approve.CountEvidence(packages)
	if _, has := lock.Ecosystem.(ecosystem.Scripts); has && lock.Tool == "" {
		_, status.SkippedScripts = s.Policy.SortScripts(verified.Summary().Scripted)
	}
	return err
}

func describeUnapproved(s *session.Session, status *LockfileStatus, lock ecosystem.Lockfile) error {
	request, err := lock.Request()
	if err != nil {
		return err
	}
	var packages []manifest.Package
	for _, pin := range request.Pins {
		packages = append(packages, pin.Package)
	}
	status.State = Unapproved
	status.Packages = approve.CountEvidence(packages)[manifest.Pinned]
	if lock.Ecosystem.Traits().Recorded {
		status.Problem = s.Project.Unrecorded(lock)
		return nil
	}
	status.Problem = problem.Refuse("%s: it is not approved", status.Path).Hint("to review it: provgate approve")
	if s.Repo == nil {
		return nil
	}
	if s.Repo.Team() {
		status.Problem = problem.Refuse("%s: the team had not approved it when it was last asked", status.Path).
			Hint(trust.RefreshHint).Hint("to review it: provgate approve")
	}
	change, err := admit.Preview(s, lock, request)
	if err == nil {
		status.Change = &change
	}
	if errors.Is(err, trust.ErrUnreachable) {
		return nil // a comparison takes all the team's approvals, and the verdict stands without one
	}
	return err
}
