package admit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// crowd is how many links that do not count a proposal may have, before they are removed to make room for those that do.
// A few are left alone: their signer may have become an approver a moment ago.
const crowd = queue.MaxLinks / 10

// A Publisher publishes from a queue. One goroutine may call it every few seconds: while nothing changes, it only lists the queue.
type Publisher struct {
	Queue *queue.Queue
	// seen stands for the queue and the repository as they were when there was last nothing more to do.
	seen manifest.Digest
}

// An Outcome says what has become of a queue's entries. The State of each that was skipped or removed says why.
type Outcome struct {
	Published, Skipped, Removed []Waiting
	// Unread counts those that were past the limit of what is read.
	Unread int
}

// Publish publishes in one step all that has enough signatures or, given ids, only those. It removes what is of no more use.
// It does that without the online key too, and then fails with trust.ErrNoKey if there is something to publish.
func (p *Publisher) Publish(ctx context.Context, s *session.Session, ids ...string) (outcome Outcome, err error) {
	entries, err := p.entries(ctx, ids)
	if err != nil {
		return outcome, err
	}
	// Entries also grow too old.
	state := manifest.Sum(fmt.Append(nil, entries, s.Repo.Version(), time.Now().Truncate(time.Hour)))
	if state == p.seen || len(entries) == 0 {
		return outcome, nil
	}
	// Nothing is removed on the word of a copy that may be stale.
	if err := s.Adopt(s.Repo.Update()); err != nil {
		return outcome, err
	}
	found, unread, err := survey(ctx, s.Repo, p.Queue, entries)
	if err != nil {
		return outcome, err
	}
	outcome.Unread = unread
	published, err := publishReady(s, found)
	for _, one := range found {
		switch {
		case published[one]:
			outcome.Published = append(outcome.Published, one.Waiting)
		case one.spent:
			outcome.Removed = append(outcome.Removed, one.Waiting)
		default:
			outcome.Skipped = append(outcome.Skipped, one.Waiting)
		}
	}
	if !p.tidy(ctx, s, found) {
		outcome.Removed = nil
	}
	if err == nil || errors.Is(err, trust.ErrNoKey) {
		p.seen = state
	}
	return outcome, err
}

func (p *Publisher) entries(ctx context.Context, ids []string) (entries []queue.Entry, err error) {
	if len(ids) == 0 {
		return p.Queue.List(ctx)
	}
	for _, id := range ids {
		entry, err := p.Queue.Find(ctx, id)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// publishReady marks what it has published as spent, and the requests that this answers.
func publishReady(s *session.Session, found []*queued) (published map[*queued]bool, err error) {
	var ready []*queued
	var proposals [][]byte
	for _, one := range found {
		if one.ready() {
			ready = append(ready, one)
			proposals = append(proposals, one.assessment.Proposal)
		}
	}
	if len(ready) == 0 {
		return nil, nil
	}
	repo, failures, err := trust.PublishEach(s.Repo, proposals)
	if err := s.Adopt(repo, err); err != nil {
		return nil, err
	}
	published = map[*queued]bool{}
	keys := map[string]bool{}
	for i, one := range ready {
		if failures[i] != nil {
			one.State = fmt.Sprint(failures[i])
			continue
		}
		published[one.spend("published")] = true
		keys[one.key] = true
	}
	for _, one := range found {
		if one.Kind == KindRequest && keys[one.key] {
			one.spend("it has been approved")
		}
	}
	return published, nil
}

// tidy reports whether all that is spent has gone. What stays is not listed, and does no harm.
func (p *Publisher) tidy(ctx context.Context, s *session.Session, found []*queued) bool {
	if !p.Queue.Removes() {
		return false
	}
	var failures problem.List
	for _, one := range found {
		var err error
		// A listing may have caught the links of a proposal that was just being added, and missed the proposal.
		arriving := one.entry.Size == 0 && time.Since(one.entry.Added).Abs() < time.Minute
		if one.spent && !arriving {
			err = p.Queue.Remove(ctx, one.entry)
		} else if len(one.useless) > crowd {
			err = p.Queue.RemoveLinks(ctx, one.ID, one.useless...)
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) > 0 {
		s.UI.Notice("warning: not all that is done with could be removed: %v", failures.Err())
	}
	return len(failures) == 0
}
