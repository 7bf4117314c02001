package mirror

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

const (
	// A holder rewrites its lease every heartbeat. One that stays the same for leaseLife has lost its holder. So no two clocks are compared.
	heartbeat = time.Second
	leaseLife = 6 * heartbeat
	// leasePatience bounds the wait, since whoever can write to the store can hold a lease for ever.
	leasePatience = 2 * time.Minute
	leasePoll     = 50 * time.Millisecond
	// noteTimeout bounds one read or write of a lease or a first-seen time, and maxNote its size in bytes.
	noteTimeout = 10 * time.Second
	maxNote     = 1 << 10
)

var isQueueID = text.Pattern(`^[0-9a-f]{32}$`)

// notePath spreads notes over folders, since a folder takes one writer at a time.
func notePath(kind, subject string) string {
	name := manifest.Sum([]byte(subject)).Hex()
	return "mirror/" + kind + ".v1/" + name[:2] + "/" + name
}

// readNote leaves into as it is if the file is garbage, and then returns a tag that replaces it.
func readNote(ctx context.Context, notes objects.Store, path string, into any) (objects.Tag, error) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	raw, tag, err := objects.Read(ctx, notes, path, maxNote)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return objects.Absent, nil
	case problem.Refused(err):
		return objects.Any, nil // it is too large to be a note
	case err == nil:
		_ = json.Unmarshal(raw, into) // garbage counts as no note
	}
	return tag, err
}

func writeNote(ctx context.Context, notes objects.Store, path string, note any, expected objects.Tag) error {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	raw, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return objects.Write(ctx, notes, path, raw, expected)
}

// A leaseNote is the stored form of a lease.
type leaseNote struct {
	// Holder is empty once the work is over. Beat makes each rewriting differ.
	Holder string `json:"holder,omitzero"`
	Beat   int    `json:"beat,omitzero"`
	// Proposal is the id under which the artifact was last queued with the mirror's signature.
	Proposal string `json:"proposal,omitzero"`
}

// A lease lets one replica at a time work on an artifact. It only saves work: without it two replicas sign the same facts with the
// same key. So a store that fails or lies makes the mirror go on without one.
type lease struct {
	leaseNote
	// inherited says that somebody may have worked on the artifact before, and published it.
	inherited bool
	// published says that its holder has, or may have.
	published bool

	notes objects.Store
	path  string
	// stop ends the heartbeat and waits for that. It is nil if the lease is not held.
	stop func()
}

// takeLease waits for any other holder to finish or to die. It fails only if ctx ends.
func takeLease(ctx context.Context, notes objects.Store, key string, stats *stats) (*lease, error) {
	l := &lease{notes: notes, path: notePath("leases", key)}
	var last leaseNote
	changed := time.Now()
	for until := changed.Add(leasePatience); time.Now().Before(until); {
		var found leaseNote
		tag, err := readNote(ctx, notes, l.path, &found)
		l.inherited = l.inherited || tag != objects.Absent
		if found != last {
			last = found
			changed = time.Now()
		}
		if err == nil && (found.Holder == "" || time.Since(changed) > leaseLife) {
			if err = l.take(ctx, found, tag); err == nil {
				return l, nil
			}
		}
		if err != nil && !errors.Is(err, objects.ErrConflict) {
			break
		}
		select {
		case <-time.After(leasePoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	stats.count("provgate_store_errors_total", "kind", "lease")
	return l, ctx.Err()
}

func (l *lease) take(ctx context.Context, found leaseNote, tag objects.Tag) error {
	l.leaseNote = leaseNote{Holder: rand.Text()}
	if isQueueID().MatchString(found.Proposal) {
		l.Proposal = found.Proposal
	}
	if err := writeNote(ctx, l.notes, l.path, l.leaseNote, tag); err != nil {
		return err
	}
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go func(beating leaseNote) {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-time.After(heartbeat):
				beating.Beat++
				l.rewrite(ctx, beating.Holder, beating)
			}
		}
	}(l.leaseNote)
	l.stop = func() {
		close(stopping)
		<-stopped
	}
	return nil
}

// rewrite leaves a lease alone that another replica has taken over.
func (l *lease) rewrite(ctx context.Context, holder string, next leaseNote) {
	var found leaseNote
	if tag, err := readNote(ctx, l.notes, l.path, &found); err == nil && found.Holder == holder {
		_ = writeNote(ctx, l.notes, l.path, next, tag) // at worst the others wait, and then take over
	}
}

// release leaves a note only if that tells other replicas of an approval or a proposal, so that a refused name leaves nothing.
func (l *lease) release(ctx context.Context) {
	if l.stop == nil {
		return
	}
	l.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTimeout)
	defer cancel()
	var found leaseNote
	_, err := readNote(ctx, l.notes, l.path, &found)
	spent := err == nil && found.Holder == l.Holder && !l.published && l.Proposal == ""
	if !spent || objects.Delete(ctx, l.notes, l.path) != nil {
		l.rewrite(ctx, l.Holder, leaseNote{Proposal: l.Proposal})
	}
}

// peekLease returns a lease that is not held, for work that needs none.
func peekLease(ctx context.Context, notes objects.Store, key string) *lease {
	var found leaseNote
	tag, err := readNote(ctx, notes, notePath("leases", key), &found)
	l := &lease{inherited: err == nil && tag != objects.Absent}
	if isQueueID().MatchString(found.Proposal) {
		l.Proposal = found.Proposal
	}
	return l
}
