// Package admit is the one way to an approver's signature.
//
// A [Request] says what somebody wants approved, and states no fact. [Build] establishes the facts and
// returns a [Candidate], which is the only thing that [Sign] takes. [Approve] does both, and asks the user between them.
//
// A proposal from a colleague is only another way to make a request. [Countersign] works out which request it
// stands for, builds that manifest again, and signs only if the two are the same. So a key never signs a fact that
// its holder's own provgate has not established, and no kind of manifest has a second, weaker check.
//
// To add a kind of manifest, write a Request for it, and add its key to requestOf.
package admit

import (
	"context"
	"errors"
	"time"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// A Request is what somebody wants approved.
type Request interface {
	// establish returns the manifest without its dates.
	establish(context.Context, admission) (*Candidate, error)
}

// An admission holds the circumstances of one request.
type admission struct {
	session *session.Session
	// consent says that the user has agreed beforehand, with --yes or --approve.
	consent bool
	// proposed is when a colleague made the proposal, and zero for the user's own request.
	proposed time.Time
	// carried has the files that came with the proposal, if any did.
	carried *parcel
}

// A Candidate is a manifest that has passed every check, and awaits consent.
type Candidate struct {
	// Change is what to show before asking.
	Change   approve.Change
	manifest manifest.Manifest
	// checker is nil unless the packages come from an ecosystem.
	checker *approve.Checker
	// locked has the aliases and the SHA-1 that the lockfile itself gives each purl.
	locked map[string]manifest.Package
	// unnamed says that no file names the project, so the manifest is called after its folder.
	unnamed bool
	// scripted has the purls whose install scripts a run would leave out, unless they are allowed.
	scripted []string
	// lock is what it was read from, if that is a file of the project.
	lock ecosystem.Lockfile
}

// Manifest returns what would be signed.
func (c *Candidate) Manifest() manifest.Manifest { return c.manifest }

// Build establishes the facts of a request. With consent, it contacts the request's addresses unasked.
func Build(ctx context.Context, s *session.Session, request Request, consent bool) (*Candidate, error) {
	return admission{session: s, consent: consent}.build(ctx, request)
}

func (a admission) build(ctx context.Context, request Request) (*Candidate, error) {
	candidate, err := request.establish(ctx, a)
	if err != nil {
		return nil, err
	}
	candidate.manifest.Created = time.Now().UTC()
	candidate.manifest.Expires = expiry(a.session.Policy, candidate.manifest.Created)
	return candidate, nil
}

func expiry(signed *policy.Policy, created time.Time) time.Time {
	return created.Add(signed.Approval.ValidFor).Truncate(time.Second)
}

// Sign signs and publishes a candidate to which the user has agreed.
// In a team it may only write a proposal, and [Proposed] then reports the error.
func Sign(s *session.Session, c *Candidate) error {
	if err := propose(s, c.manifest.Name, s.Adopt(s.Repo.Approve(&c.manifest)), c); err != nil {
		return err
	}
	if c.checker == nil {
		return nil
	}
	return c.checker.NoteApproved(c.manifest.Key)
}

// Approve builds a request's manifest, shows what it changes, and signs it given consent.
func Approve(ctx context.Context, s *session.Session, request Request, consent bool) (approval session.Approval, err error) {
	candidate, err := Build(ctx, s, request, consent)
	if err != nil {
		return approval, err
	}
	if err := askAbout(s, []*Candidate{candidate}, consent); err != nil {
		return approval, err
	}
	if err := Sign(s, candidate); err != nil {
		return approval, err
	}
	approval.Change = &candidate.Change
	approval.Manifest, err = s.Repo.Manifest(candidate.manifest.Key)
	return approval, err
}

// SignAll is Sign for several candidates. Where one is only proposed, so are the others.
func SignAll(s *session.Session, candidates []*Candidate) error {
	var proposed problem.List
	for _, candidate := range candidates {
		if err := Sign(s, candidate); Proposed(err) {
			proposed = append(proposed, err)
		} else if err != nil {
			return err
		}
	}
	return Together(proposed)
}

// needsApproval reports whether to approve what a lookup has failed for.
// With consent that includes a manifest that today's policy refuses, since its sources may have the evidence by now.
func needsApproval(s *session.Session, key string, lookup error, consent bool) bool {
	if s.Unapproved(lookup) {
		return true
	}
	if !consent || key == "" || !problem.Refused(lookup) || errors.Is(lookup, policy.ErrRevoked) {
		return false
	}
	_, err := s.Repo.Approved(key)
	return err == nil
}
