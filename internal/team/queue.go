package team

import (
	"context"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

// currentQueue refreshes first, since the policy may have gained a queue, and the team an approver.
func currentQueue(s *session.Session) (*queue.Queue, error) {
	if err := s.CatchUp(); err != nil {
		return nil, err
	}
	return admit.OpenQueue(s)
}

// Pending lists what waits in the team's queue, and counts what was past the limit of what is read.
func Pending(ctx context.Context, s *session.Session) (waiting []admit.Waiting, unread int, err error) {
	q, err := currentQueue(s)
	if err != nil {
		return nil, 0, err
	}
	return admit.Pending(ctx, s, q)
}

// PublishQueue publishes all in the team's queue that has enough signatures. Given ids, it fails unless each of those has.
func PublishQueue(ctx context.Context, s *session.Session, ids []string) (admit.Outcome, error) {
	q, err := currentQueue(s)
	if err != nil {
		return admit.Outcome{}, err
	}
	outcome, err := (&admit.Publisher{Queue: q}).Publish(ctx, s, ids...)
	if left := len(ids) - len(outcome.Published); err == nil && left > 0 {
		err = problem.Refuse("to publish %s of those", text.Count(left, "proposal"))
	}
	return outcome, err
}
