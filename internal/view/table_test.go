package view

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/provgate/provgate/internal/project"
)

func TestLinkToTheHomeIsNotShown(t *testing.T) {
	home, _ := filepath.EvalSymlinks(t.TempDir())
	if err := os.Symlink(home, home+"/.rustup"); err != nil {
		t.Fatal(err)
	}
	planned := table{project: project.Project{Home: home, Root: home + "/app"}}
	if planned.showReadOnly(home+"/.rustup") || len(planned.mounts) > 0 {
		t.Fatal(planned.mounts)
	}
}
