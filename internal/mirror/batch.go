package mirror

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/provgate/provgate/internal/trust"
)

// linger is how long a commit waits for the artifacts that are still being checked.
const linger = 300 * time.Millisecond

// A batch publishes many admissions in one commit. A client asks for a dozen artifacts at a time, and a commit costs about the same
// for all of them as for one.
type batch struct {
	server *server
	// expected counts the checks that are under way.
	expected atomic.Int64
	// committing is held by whoever gathers and publishes a round.
	committing sync.Mutex

	mu   sync.Mutex
	open *round
}

// A round is the proposals of one commit. Its results are set before done is closed.
type round struct {
	proposals [][]byte
	failures  []error
	err       error
	done      chan struct{}
}

// expect announces a proposal that may follow. The caller calls arrived when it knows.
func (b *batch) expect() (arrived func()) {
	b.expected.Add(1)
	return func() { b.expected.Add(-1) }
}

// publish returns when the proposal is published and on the shelf. The first to join a round commits it.
func (b *batch) publish(proposal []byte) error {
	b.mu.Lock()
	if b.open == nil {
		b.open = &round{done: make(chan struct{})}
	}
	joined := b.open
	place := len(joined.proposals)
	joined.proposals = append(joined.proposals, proposal)
	b.mu.Unlock()
	if place == 0 {
		b.commit(joined)
	}
	<-joined.done
	if joined.err != nil {
		return joined.err
	}
	return joined.failures[place]
}

func (b *batch) commit(r *round) {
	defer close(r.done)
	b.committing.Lock()
	defer b.committing.Unlock()
	for until := time.Now().Add(linger); b.expected.Load() > 0 && time.Now().Before(until); {
		time.Sleep(linger / 60)
	}
	b.mu.Lock()
	b.open = nil
	b.mu.Unlock()
	var published *trust.Repository
	published, r.failures, r.err = trust.PublishEach(b.server.shelf.Load().repo, r.proposals)
	if r.err != nil {
		b.server.stats.count("provgate_admitting_commits_total", "result", "failed")
		return
	}
	b.server.stats.count("provgate_admitting_commits_total", "result", "published")
	// The copy here may have moved on since, and the shelf must never go back.
	r.err = b.server.renew(func(*trust.Repository) (*trust.Repository, error) { return published.Refresh() })
}
