// Package webhook answers a Kubernetes API server that asks whether an object's images may run.
//
// [New] returns a [Webhook], whose [Webhook.Answer] takes one AdmissionReview. An image passes if provgate image verify would
// pass it. At [PinPath] each tag is replaced by the digest that passed. At [Path] a tag is refused, since it could move before the pull.
//
// Whoever can create a pod chooses the image's name. So only a registry that the policy names is contacted, and the size, number
// and time of requests are bounded.
package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
)

// Where the validating and the mutating webhook answer.
const (
	Path    = "/admission"
	PinPath = "/admission/pin"
)

const (
	// maxBody holds an object and its old state, each of which an API server limits to 3 MiB.
	maxBody = 7 << 20

	// These are the API server's default and its limit.
	usualTimeout   = 10 * time.Second
	longestTimeout = 30 * time.Second
)

// A Webhook remembers its verdicts. Its methods may be called concurrently.
type Webhook struct {
	auditOnly bool
	room      *room
	judges    *judges
}

// New returns a webhook that reaches registries as the session does. With auditOnly it admits everything, unchanged.
func New(s *session.Session, auditOnly bool) *Webhook {
	return &Webhook{auditOnly: auditOnly, room: &room{held: map[string]int{}}, judges: newJudges(s)}
}

// A Call is what the server knows of a request, beside its content.
type Call struct {
	// Repo is the trust repository's current state, unless Broken says why that cannot be used.
	Repo   *trust.Repository
	Broken error
	// Anonymous says that the caller has shown no token.
	Anonymous bool
}

// An Outcome is what to log and to count.
type Outcome struct {
	// Decision is admitted, pinned, refused, unchecked, audited or unread.
	Decision string
	// Reason has all of the objections, including what the caller was not told.
	Reason error
}

// Answer serves a request for Path or PinPath.
func (h *Webhook) Answer(w http.ResponseWriter, r *http.Request, call Call) Outcome {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return unread(w, http.StatusMethodNotAllowed, errors.New("this takes an AdmissionReview, by POST"))
	}
	if r.ContentLength > maxBody {
		return unread(w, http.StatusRequestEntityTooLarge, errTooLarge)
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience(r))
	defer cancel()
	share := h.room.shareFor(r)
	defer share.release()
	body, err := share.readBody(w)
	switch {
	case errors.Is(err, errNoRoom):
		return unread(w, http.StatusServiceUnavailable, err)
	case err != nil:
		return unread(w, http.StatusBadRequest, err)
	case len(body) > maxBody:
		return unread(w, http.StatusRequestEntityTooLarge, errTooLarge)
	}
	asked, err := parseRequest(body)
	if err != nil {
		return unread(w, http.StatusBadRequest, err)
	}
	answer, outcome := h.decide(ctx, asked, r.URL.Path == PinPath, call)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review{APIVersion: apiVersion, Kind: reviewKind, Response: answer}) // a caller that left needs no answer
	return outcome
}

var errTooLarge = fmt.Errorf("a review may take at most %d MiB", maxBody>>20)

// patience is most of the time for which the API server says that it will wait, so that it hears a reason and not a timeout.
func patience(r *http.Request) time.Duration {
	timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil || timeout <= 0 {
		timeout = usualTimeout
	}
	// The API server rounds its time up to whole seconds.
	timeout = min(timeout, longestTimeout)
	return max(timeout-1500*time.Millisecond, timeout/2)
}

// unread answers a request whose id is not known. The webhook's failurePolicy then decides.
func unread(w http.ResponseWriter, status int, reason error) Outcome {
	http.Error(w, "provgate: "+reason.Error(), status)
	return Outcome{"unread", reason}
}
