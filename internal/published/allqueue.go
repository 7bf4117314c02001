package published

import (
	"context"
	"sync/atomic"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/verify"
)

// A teamQueue is a survey's way to the team's queue. No verdict depends on that, so a failure is kept for the end.
// After one the queue is left alone, or each package would wait for it in turn.
type teamQueue struct {
	failure atomic.Pointer[error]
	unsent  atomic.Int64
}

// count is Count. Without the queue, it goes by what this machine has.
func (q *teamQueue) count(ctx context.Context, t *task, demand policy.RebuildDemand) (Tally, error) {
	var failure error
	if q.failure.Load() == nil {
		var tally Tally
		if tally, failure = Count(ctx, t.session, t.Package, demand); failure == nil {
			return tally, nil
		}
	}
	tally, err := Count(ctx, t.session, t.Package, policy.RebuildDemand{}) // with no demand, no queue is asked
	tally.Demand = demand
	if err != nil {
		return tally, err
	}
	q.failure.CompareAndSwap(nil, &failure)
	return tally, ctx.Err()
}

// send shares the links of a match, and reports whether any stays behind.
func (q *teamQueue) send(ctx context.Context, t *task) (unsent bool) {
	if q.failure.Load() == nil {
		err := admit.SendRebuilds(ctx, t.session, t.Digest)
		if err == nil {
			return false
		}
		q.failure.CompareAndSwap(nil, &err)
	}
	if links, err := verify.KeptLinks(t.session, t.Digest); err == nil && len(links) == 0 {
		return false
	}
	q.unsent.Add(1)
	return true
}

// err says what was left undone, or returns nil.
func (q *teamQueue) err() error {
	failure := q.failure.Load()
	if failure == nil {
		return nil
	}
	undone := "colleagues' rebuilds were not counted"
	if unsent := int(q.unsent.Load()); unsent > 0 {
		undone = text.Count(unsent, "signed rebuild") + " could not be sent to the team"
	}
	return problem.Fail("%s: %w", undone, *failure).Hint("the verdicts are kept; once the queue answers: provgate rebuild --all")
}
