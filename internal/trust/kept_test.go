package trust

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
)

// The binary's clock cannot be set, so the later dates are tried here: past the timestamp's life, the roles' and the root's.
func TestKeptRepositoriesRenewThemselvesAtAnyDate(t *testing.T) {
	testenv.Slow(t)
	kept, _ := filepath.Glob("../../testdata/state/*/state/trust")
	if len(kept) == 0 {
		t.Fatal("no state is kept")
	}
	for _, original := range kept {
		for _, later := range []time.Duration{30 * day, 2 * sectionLife, 2 * rootLife, 10 * rootLife} {
			dir := t.TempDir()
			if err := os.CopyFS(dir, os.DirFS(original)); err != nil {
				t.Fatal(err)
			}
			r, err := openAt(dir, Options{Offline: true}, time.Now().Add(later))
			if err != nil {
				t.Fatalf("%s in %s: %v", original, later, err)
			}
			keys, err := r.Keys()
			if len(keys) < 2 {
				t.Fatalf("%s in %s: want a project's and a plugin's approval, got %v, %v", original, later, keys, err)
			}
			for key := range keys {
				if _, err := r.Manifest(key); err != nil {
					t.Errorf("%s in %s: %v", original, later, err)
				}
			}
		}
	}
}
