package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
)

// What the page reads of the queue, which anybody may fill.
const (
	maxWaiting  = 2000    // entries, the newest
	maxLabelled = 4 << 20 // bytes of a proposal whose name is read
	boardFor    = time.Second
	boardWait   = 5 * time.Second
	boardReads  = 8 // at a time
)

// A board is the queue as the page shows it. All visitors share one reading, and each entry is read once.
type board struct {
	mu   sync.Mutex
	read time.Time
	// entries are newest first.
	entries []queue.Entry
	older   int
	labels  map[string]label // by id
	err     error
}

// A label is what an entry says of itself. A stranger wrote it.
type label struct {
	what, client string
}

type pageQueue struct {
	Rows       []pageWaiting
	Older      int
	Unreadable bool
}

type pageWaiting struct {
	Added           time.Time
	What, State, ID string
}

// show names an entry only to a client with a token that may read the queue, unless a client without a token asked for it.
func (b *board) show(ctx context.Context, waiting *queue.Queue, e *exchange, wanted search) *pageQueue {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.read) > boardFor {
		b.err = b.refresh(ctx, waiting)
		b.read = time.Now()
	}
	shown := &pageQueue{Older: b.older, Unreadable: b.err != nil}
	for _, entry := range b.entries {
		said, isRead := b.labels[entry.ID]
		row := pageWaiting{Added: entry.Added, ID: entry.ID, What: said.what, State: "asked for"}
		switch {
		case !isRead:
			row.What = "(not read yet)"
		case (e.client == "" || !e.may(scopeAsk)) && (!entry.IsRequest || said.client != ""):
			row.What = "(shown to a token that may ask)"
		case said.client != "":
			row.State += " by " + said.client
		}
		if !entry.IsRequest {
			row.State = "proposed, " + text.Count(len(entry.Links), "signature")
		}
		if wanted.finds(row.What, row.State, row.ID) {
			shown.Rows = append(shown.Rows, row)
		}
	}
	return shown
}

// refresh leaves for the next visit what it has no time to read.
func (b *board) refresh(ctx context.Context, waiting *queue.Queue) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), boardWait)
	defer cancel()
	entries, err := waiting.List(ctx)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry queue.Entry) bool { return entry.Size == 0 })
	slices.Reverse(entries)
	b.entries = slices.Clone(entries[:min(len(entries), maxWaiting)])
	b.older = len(entries) - len(b.entries)
	labels := make([]label, len(b.entries))
	var reading errgroup.Group
	reading.SetLimit(boardReads)
	for i, entry := range b.entries {
		if labels[i] = b.labels[entry.ID]; labels[i].what == "" && ctx.Err() == nil {
			reading.Go(func() (err error) {
				labels[i], err = readLabel(ctx, waiting, entry)
				return err
			})
		}
	}
	_ = reading.Wait() // an entry that could not be read has no label
	b.labels = map[string]label{}
	for i, entry := range b.entries {
		if labels[i].what != "" {
			b.labels[entry.ID] = labels[i]
		}
	}
	return nil
}

func readLabel(ctx context.Context, waiting *queue.Queue, entry queue.Entry) (said label, err error) {
	switch {
	case entry.IsRequest:
		var request queue.Request
		request, err = waiting.Request(ctx, entry.ID)
		said = label{fmt.Sprintf("%.300s", request.PURL), fmt.Sprintf("%.100s", request.Client)}
	case entry.Size > maxLabelled:
		said.what = "(too large to read here)"
	default:
		var raw []byte
		raw, err = waiting.Proposal(ctx, entry.ID)
		said.what = nameOfProposal(raw)
	}
	if errors.Is(err, queue.ErrGarbage) {
		return label{what: notAProposal}, nil
	}
	if err != nil {
		return label{}, err
	}
	return said, nil
}

const notAProposal = "(neither a request nor a proposal)"

func nameOfProposal(raw []byte) string {
	proposed, err := trust.Proposed(raw)
	switch {
	case err != nil:
		return notAProposal
	case proposed == nil:
		return "revocations"
	}
	return fmt.Sprintf("%.200s (%.20s, %s)", proposed.Name, proposed.Ecosystem, text.Count(len(proposed.Packages), "artifact"))
}
