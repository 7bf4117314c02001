package tufrepo_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
	"github.com/provgate/provgate/tufrepo"
)

// approved returns a repository with one manifest, as provgate approve would leave it.
func approved(t *testing.T) (dir string) {
	dir = filepath.Join(t.TempDir(), "trust")
	repo, err := trust.Create(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := repo.Approve(&manifest.Manifest{Key: "npm-00", Ecosystem: "npm", Expires: time.Now().Add(time.Hour)}); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestOpenDefaultFindsTheUsersRepository(t *testing.T) {
	t.Setenv("PROVGATE_HOME", filepath.Dir(approved(t)))
	repo, err := tufrepo.OpenDefault()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := repo.Manifest("npm-00"); err != nil {
		t.Error(err)
	}
	if _, err := repo.Manifest("npm-ff"); !errors.Is(err, tufrepo.ErrNotFound) {
		t.Errorf("a missing manifest: %v", err)
	}
}

func TestFollowTakesOnlyTheRootThatItIsTold(t *testing.T) {
	location := filepath.Join(approved(t), "repository")
	root, err := os.ReadFile(filepath.Join(location, "metadata", "1.root.json"))
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(t.TempDir(), "team")
	if _, err := tufrepo.Follow(dir, location, manifest.Sum([]byte("another root"))); !errors.Is(err, manifest.ErrRefused) {
		t.Errorf("another root: %v", err)
	}
	repo, err := tufrepo.Follow(dir, location, manifest.Sum(root))
	if err != nil {
		t.Fatal(err)
	}
	if keys, err := repo.Keys(); err != nil || !slices.Equal(keys, []string{"npm-00"}) {
		t.Errorf("keys: %v, %v", keys, err)
	}
}
