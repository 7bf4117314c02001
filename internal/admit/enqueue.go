package admit

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
)

// Queued is the error of what waits in the queue. It wraps a [*trust.Pending].
type Queued struct {
	// IDs and Names have an element for each proposal.
	IDs, Names []string
	pending    *trust.Pending
}

func (q *Queued) Error() string {
	return strings.Join(q.Names, " and ") + " for now: " + q.pending.Error() + ", and waits in the queue as " + strings.Join(q.IDs, " and ")
}

func (q *Queued) Unwrap() error { return q.pending }

func (q *Queued) refusal() error {
	refusal := problem.Refuse("%w", q)
	if q.pending.Missing > 0 {
		return refusal.Hint("an approver runs: %s", problem.Command(append([]string{"trust", "sign"}, q.IDs...)...))
	}
	return refusal.Hint("unless a job or a mirror does it, whoever has the online key runs: provgate trust publish")
}

func waitsAs(id, name string, pending *trust.Pending) error {
	return (&Queued{IDs: []string{id}, Names: []string{name}, pending: pending}).refusal()
}

// Together makes one error of the proposals that wait for signatures, so that an approver has one command to run.
func Together(proposed problem.List) error {
	var merged Queued
	var others problem.List
	for _, err := range proposed {
		one, waits := errors.AsType[*Queued](err)
		if !waits || one.pending.Missing == 0 {
			others = append(others, err)
			continue
		}
		merged.IDs = append(merged.IDs, one.IDs...)
		merged.Names = append(merged.Names, one.Names...)
		if merged.pending == nil || one.pending.Missing > merged.pending.Missing {
			merged.pending = one.pending
		}
	}
	if merged.pending != nil {
		others = append(others, merged.refusal())
	}
	return others.Err()
}

// enqueue puts a pending change in the queue, unless the same waits there already. c is nil for revocations.
// It returns nil if the user's signature was the last that the earlier proposal needed, and that has been published.
func enqueue(ctx context.Context, s *session.Session, name string, pending *trust.Pending, c *Candidate) error {
	q, err := OpenQueue(s)
	if err != nil {
		return err
	}
	bare, links, err := trust.Unlink(pending.Proposal)
	if err != nil {
		return err
	}
	own := envelope{Proposal: bare}
	if c != nil {
		for _, pkg := range rebuiltIn(&c.manifest) {
			ShareRebuilds(ctx, s, pkg.Digest)
		}
	}
	if c != nil && c.isOfCheckout() && pending.Missing > 0 {
		if own.Parcel, err = pack(s, c.lock, &c.manifest); err != nil {
			s.UI.Notice("approvers must sign %s in a checkout of this branch: %v", name, err)
		}
	}
	encoded, err := json.Marshal(own)
	if err != nil {
		return err
	}
	twin, err := findTwin(ctx, s, q, own, int64(len(encoded)), c)
	switch {
	case err != nil:
		return err
	case twin != nil && len(links) > 0:
		return countersignQueued(ctx, s, q, twin)
	case twin != nil:
		return waitsAs(twin.ID, name, &trust.Pending{Proposal: twin.assessment.Proposal, Missing: twin.Missing})
	}
	id, err := q.Add(ctx, encoded, links...)
	if err != nil {
		return err
	}
	return waitsAs(id, name, pending)
}

// findTwin returns the waiting proposal that says what the user's own does, if there is one. Of several, it has the most signatures.
func findTwin(ctx context.Context, s *session.Session, q *queue.Queue, own envelope, size int64, c *Candidate) (twin *queued, err error) {
	assessed, err := trust.Assess(s.Repo, own.Proposal, nil)
	if err != nil {
		return nil, err
	}
	entries, err := q.List(ctx)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e queue.Entry) bool { return e.IsRequest || e.Size < size/2 || e.Size > size*2 })
	found, _, err := survey(ctx, s.Repo, q, entries)
	for _, other := range found {
		// Anybody can file a signed manifest again with other files, so of two that have come as far, the user's own files decide.
		better := twin == nil || other.Missing < twin.Missing || (other.Missing == twin.Missing && !reflect.DeepEqual(twin.parcel, own.Parcel))
		if other.spent || other.assessment.Obstacle != nil || !better {
			continue
		}
		sameRevocations := c == nil && other.Kind == KindRevocations &&
			slices.Equal(other.assessment.Adds, assessed.Adds) && slices.Equal(other.assessment.Lifts, assessed.Lifts)
		if sameRevocations || (c != nil && c.isProposedIn(ctx, s, other, own.Parcel)) {
			twin = other
		} else if c == nil && other.Kind == KindRevocations {
			s.UI.Notice("warning: %q waits too, and only the earlier can be published; give this command again after that", other.Name)
		}
	}
	return twin, err
}

// isProposedIn makes the comparison that trust sign does, so the candidate's signer may sign that proposal in its place.
func (c *Candidate) isProposedIn(ctx context.Context, s *session.Session, other *queued, carried *parcel) bool {
	if other.key != c.manifest.Key {
		return false
	}
	proposed := other.assessment.Manifest
	// A stranger could file the same manifest first, in a way that leaves approvers no files or no time to sign it.
	signable := len(other.Signers) > 0 || (reflect.DeepEqual(other.parcel, carried) && time.Since(proposed.Created) < proposalLife/2)
	found := *c
	if found.unnamed {
		found.manifest.Name = proposed.Name
	}
	return signable && checkDates(s.Policy, proposed, time.Now()) == nil && found.compare(ctx, s.Policy, proposed) == nil
}

// countersignQueued signs a proposal that this machine has confirmed. It publishes it if it can, and else queues the signature.
func countersignQueued(ctx context.Context, s *session.Session, q *queue.Queue, confirmed *queued) error {
	err := s.Adopt(s.Repo.Countersign(confirmed.assessment.Proposal))
	pending, isPending := errors.AsType[*trust.Pending](err)
	if err == nil && q.Removes() {
		_ = q.Remove(ctx, confirmed.entry) // it is no longer listed, and trust publish tries again
	}
	if !isPending {
		return err
	}
	_, links, err := trust.Unlink(pending.Proposal)
	if err != nil {
		return err
	}
	if err := q.AddLinks(ctx, confirmed.ID, links...); err != nil {
		return err
	}
	return waitsAs(confirmed.ID, confirmed.Name, pending)
}
