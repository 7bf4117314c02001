package mirror

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/trust"
)

// queueLocation returns where this mirror writes the queue, or "". A policy that names a mirror does not say where that keeps it.
func (m *server) queueLocation(signed *policy.Policy) string {
	switch {
	case m.Queue != "":
		return m.Queue
	case queue.AtMirror(signed.Queue):
		return ""
	case len(m.Manifests) > 0 && !m.Admit:
		return "" // it serves only those, so it has no use for requests
	}
	return signed.Queue
}

func (m *server) openQueue(signed *policy.Policy) (waiting *queue.Queue, err error) {
	if queue.AtMirror(m.Queue) {
		return nil, problem.Fail("--queue says where the mirror keeps the queue: a folder or s3://BUCKET/PREFIX").
			Hint("the mirror's own address belongs in the policy's queue block")
	}
	if location := m.queueLocation(signed); location != "" {
		waiting, err = queue.Open(location)
	}
	return waiting, err
}

// serveQueue is only for tokens that may ask, even to read: a proposal names private packages.
func (m *server) serveQueue(e *exchange, r *http.Request) {
	switch {
	case e.client == "":
		demandToken(e)
	case !e.may(scopeAsk):
		http.Error(e, "provgate: the queue takes a token with the scope ask", http.StatusForbidden)
	case r.Method == http.MethodGet || e.within(e.holder.asks):
		m.queueHandler.ServeHTTP(e, r)
	}
}

// publishEvery is how often the queue is looked at.
const publishEvery = 2 * time.Second

// publishQueued publishes what has enough signatures, if the online key is at hand. The keeper of a queue also tidies it without one.
func (d *desk) publishQueued(ctx context.Context) {
	var publisher admit.Publisher
	var reported string
	for tick := time.Tick(publishEvery); ctx.Err() == nil; <-tick {
		current := d.server.shelf.Load()
		if current.queue == nil || d.template.Offline || (d.server.Queue == "" && !trust.PowersOf(current.repo).Publishes) {
			continue
		}
		publisher.Queue = current.queue
		err := d.publishFrom(ctx, &publisher, current.repo)
		if err == nil || errors.Is(err, trust.ErrNoKey) || ctx.Err() != nil {
			reported = ""
		} else if err.Error() != reported {
			d.template.UI.Notice("warning: nothing is published from the queue: %v", err)
			reported = err.Error()
		}
	}
}

func (d *desk) publishFrom(ctx context.Context, publisher *admit.Publisher, repo *trust.Repository) error {
	s, err := d.sessionAt(repo, nil)
	if err != nil {
		return err
	}
	outcome, err := publisher.Publish(ctx, s)
	for _, published := range outcome.Published {
		d.server.stats.count("provgate_queue_published_total", "kind", published.Kind)
	}
	if len(outcome.Published) > 0 {
		_ = d.server.renew((*trust.Repository).Refresh) // watch meets the same failure, and reports it
	}
	return err
}
