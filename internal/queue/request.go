package queue

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/problem"
)

// MaxRequests is how many requests [Queue.Requests] returns.
const MaxRequests = 1000

// requestMark starts the id of every request, so that nobody can file a request under a proposal's id.
const requestMark = "00000000"

// A Request is a release that a mirror's client asked for. Anybody may have written each field.
type Request struct {
	PURL   string    `json:"purl"`
	Client string    `json:"client"`
	Asked  time.Time `json:"asked"`
}

// ID depends on the purl alone, so a release is one entry however many ask for it.
func (r Request) ID() string { return (requestMark + ID([]byte(r.PURL)))[:IDLength] }

func isRequestID(id string) bool { return strings.HasPrefix(id, requestMark) }

func parseRequest(raw []byte) (request Request, err error) {
	if json.Unmarshal(raw, &request) != nil || !strings.HasPrefix(request.PURL, "pkg:") {
		return request, ErrGarbage
	}
	return request, nil
}

// Ask stores a request, unless its release has been asked for already, and returns its id.
func (q *Queue) Ask(ctx context.Context, request Request) (string, error) {
	encoded, err := json.Marshal(request)
	if err != nil || !matches(request.ID()+requestSuffix, encoded) {
		return "", problem.Fail("%q cannot be asked for: it is no purl", request.PURL)
	}
	asked, err := q.files(ctx, requestMark)
	if err != nil {
		return "", err
	}
	// They must leave room for proposals.
	if len(asked) >= fullFiles/2 {
		return "", problem.Fail("the queue is full: it has %d requests", len(asked))
	}
	return request.ID(), q.put(ctx, request.ID()+requestSuffix, encoded)
}

// Request returns the request that an id stands for.
func (q *Queue) Request(ctx context.Context, id string) (Request, error) {
	raw, err := q.read(ctx, id+requestSuffix)
	if err != nil {
		return Request{}, err
	}
	return parseRequest(raw)
}

// Requests returns the oldest requests.
func (q *Queue) Requests(ctx context.Context) (requests []Request, err error) {
	entries, err := q.list(ctx, requestMark)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries[:min(len(entries), MaxRequests)] {
		request, err := q.Request(ctx, entry.ID)
		if errors.Is(err, ErrGarbage) {
			continue
		} else if err != nil {
			return nil, err
		}
		requests = append(requests, request)
	}
	return requests, nil
}
