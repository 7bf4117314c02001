package project

import (
	"context"
	"os"
	"os/exec"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/sandbox"
)

// An OwnRepository lies in the project, or names it as one of its work trees. So provgate may write to it.
type OwnRepository struct {
	WorkTree string
	// Own has the index and HEAD. Common has the rest, and differs from Own for a linked work tree.
	Own, Common string
}

// OwnRepository finds the project's.
func (p Project) OwnRepository() (_ OwnRepository, found bool) {
	r, found := repositoryOf(p.Root)
	inside := sandbox.Within(r.own, p.Root) && sandbox.Within(r.common, p.Root) && r.own != p.Root
	if !found || !filetree.IsFolder(r.own) || (!inside && p.SharedRepository() == nil) {
		return OwnRepository{}, false
	}
	return OwnRepository{r.workTree, r.own, r.common}, true
}

// Command prepares the host's git so that it starts no fsmonitor, no hook and no transport, and sees each object as it is.
func (r OwnRepository) Command(ctx context.Context, args ...string) *exec.Cmd {
	options := []string{"--git-dir", r.Own, "--work-tree", r.WorkTree, "-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull}
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	cmd.Dir = r.WorkTree
	cmd.Env = append(gitEnvironment(), "PATH="+os.Getenv("PATH"), "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1")
	return cmd
}
