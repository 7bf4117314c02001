package admit

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/trust"
)

func TestRevocationsAreReadPastTheBudget(t *testing.T) {
	repo, err := trust.Create(filepath.Join(t.TempDir(), "trust"))
	if err != nil {
		t.Fatal(err)
	}
	bare, _, err := trust.Unlink([]byte(`{"role": "unsigned", "revocations": "{}", "version": 1}`))
	if err != nil {
		t.Fatal(err)
	}
	encoded, _ := json.Marshal(envelope{Proposal: bare})
	q, _ := queue.Open(t.TempDir())
	id, err := q.Add(t.Context(), encoded)
	if err != nil {
		t.Fatal(err)
	}
	// Its links make it the dearest.
	entries := []queue.Entry{{ID: id, Size: int64(len(encoded)), Links: make([]string, queue.MaxLinks)}}
	for i := range 70 {
		entries = append(entries, queue.Entry{ID: fmt.Sprintf("1%031x", i), Size: 3_900_000})
	}
	found, unread, err := survey(t.Context(), repo, q, entries)
	if err != nil || unread != 2 || !slices.ContainsFunc(found, func(one *queued) bool { return one.ID == id }) {
		t.Errorf("%d were read and %d were not: %v", len(found), unread, err)
	}
	if _, err := Vet(repo, encoded, nil); err == nil {
		t.Error("a mirror takes revocations that nobody has signed")
	}
}
