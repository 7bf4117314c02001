package mirror

import (
	"net/http"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
)

// queueLocation returns where this mirror writes the queue, or "". A policy that names a mirror does not say where that keeps it.
func (m *server) queueLocation(signed *policy.Policy) string {
	switch {
	case m.Queue != "":
		return m.Queue
	case queue.AtMirror(signed.Queue):
		return ""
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

// serveQueue is only for clients that may ask, even to read: a proposal names private packages.
func (m *server) serveQueue(e *exchange, r *http.Request) {
	switch {
	case !e.may(scopeAsk) && e.client == "":
		demandToken(e)
	case !e.may(scopeAsk):
		http.Error(e, "provgate: the queue takes a token with the scope ask", http.StatusForbidden)
	case r.Method == http.MethodGet || e.within(e.holder.asks):
		m.queueHandler.ServeHTTP(e, r)
	}
}
