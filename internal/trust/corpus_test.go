//go:build corpus

package trust

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/testenv"
	"github.com/provgate/provgate/manifest"
)

// The repository has no layout or policy, so it is followed as far as TUF goes: from its pinned root to a delegated target.
func TestCorpusTUF(t *testing.T) {
	testenv.Corpus(t, "tuf")
	location := filepath.Join(os.Getenv("PROVGATE_CORPUS"), "tuf/conformance/tuf-on-ci-0.11")
	root := manifest.Sum(must(os.ReadFile(filepath.Join(location, "metadata/1.root.json"))))
	h := &folder{dir: t.TempDir(), team: &followed{location, root}, remote: must(objects.Open(location))}
	if err := h.pin(); err != nil {
		t.Fatal(err)
	}
	s := newState(h, time.Date(2025, 2, 9, 9, 17, 23, 0, time.UTC))
	s.fresh = true
	if err := s.loadRoot(must(s.readMetadata(versioned(1, metadata.ROOT)))); err != nil {
		t.Fatal(err)
	}
	if err := s.loadSnapshot(seen{}); err != nil {
		t.Fatal(err)
	}
	if got := must(s.target("delegatedrole", "delegatedrole/artifact")); len(got) == 0 {
		t.Fatal("the target is empty")
	}
	if _, err := Follow(filepath.Join(t.TempDir(), "team"), location, root, Options{}); err == nil || !strings.Contains(err.Error(), "a valid TUF repository, but not one of provgate's") {
		t.Fatal(err)
	}
}
