package mirror

import (
	"net/http"

	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/webhook"
)

func isReview(r *http.Request) bool {
	return r.URL.Path == webhook.Path || r.URL.Path == webhook.PinPath
}

// answerReview answers a Kubernetes API server. It does so under a broken trust repository too: a deletion must still pass.
func answerReview(m *server, e *exchange, r *http.Request, current *shelf) {
	outcome := m.webhook.Answer(e, r, webhook.Call{Repo: current.repo, Broken: current.broken, Anonymous: e.client == ""})
	m.stats.count("provgate_admission_reviews_total", "decision", outcome.Decision)
	e.ecosystem = oci.Name
	e.refusal = outcome.Reason
	e.private = true // the reason names a cluster's objects, which the page must not show to everybody
}
