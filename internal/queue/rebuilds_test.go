package queue

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/manifest"
)

func TestMirrorTakesOnlyAVettedRebuildUnderItsOwnArtifact(t *testing.T) {
	dir := t.TempDir()
	artifact := manifest.Sum([]byte("artifact"))
	other := manifest.Sum([]byte("other"))
	server := httptest.NewServer(must(Open(dir)).Handler(takeAll, func(link []byte) []manifest.Digest {
		if string(link) == "forged" {
			return nil
		}
		return []manifest.Digest{artifact}
	}))
	defer server.Close()
	q := must(Open(server.URL))
	for link, digest := range map[string]manifest.Digest{"forged": artifact, "misfiled": other} {
		err := q.AddRebuild(t.Context(), []byte(link), []manifest.Digest{digest})
		if err == nil || !strings.Contains(err.Error(), http.StatusText(http.StatusBadRequest)) {
			t.Errorf("a %s link: got %v, want a bad request", link, err)
		}
	}
	if err := q.AddRebuild(t.Context(), []byte("signed"), []manifest.Digest{artifact}); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, rebuildName(artifact, []byte("named"))), []byte("swapped"), 0o644); err != nil {
		t.Fatal(err)
	}
	if links := must(q.Rebuilds(t.Context(), artifact)); len(links) != 1 || string(links[0]) != "signed" {
		t.Errorf("got %q, want only the signed link", links)
	}
	if entries := must(q.List(t.Context())); len(entries) > 0 {
		t.Errorf("a rebuild is listed as waiting, and would be removed: %v", entries)
	}
}
