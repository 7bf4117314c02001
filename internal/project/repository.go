package project

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
)

const maxGitFile = 1 << 20

// A repository is where a work tree's .git leads. That is the project's word, and may be anywhere.
type repository struct {
	workTree string
	// own has the index and HEAD. common has the rest, and differs from own for a linked work tree.
	own, common string
}

// repositoryOf follows a folder's .git as git does. The folders that it names need not exist.
func repositoryOf(workTree string) (r repository, found bool) {
	entry := filepath.Join(workTree, ".git")
	if !filetree.Exists(entry) {
		return r, false
	}
	r.workTree = workTree
	r.own, _ = follow(entry)
	if target, ok := strings.CutPrefix(pointerIn(r.own), "gitdir: "); ok {
		r.own, _ = follow(from(workTree, target))
	}
	r.common = r.own
	if target := pointerIn(r.own + "/commondir"); target != "" {
		r.common, _ = follow(from(r.own, target))
	}
	return r, true
}

// pointerIn reads a file that holds a path. It returns "" for one that cannot be read, which leads git nowhere either.
func pointerIn(file string) string {
	data, _ := ecosystem.ReadProjectFile(filepath.Dir(file), filepath.Base(file), maxGitFile)
	return strings.TrimRight(string(data), "\r\n")
}

// isLinked reports whether a repository outside the work tree confirms that this is one of its own.
// The files that say so count only where the work tree cannot have brought them along.
func (r repository) isLinked() bool {
	if filepath.Dir(r.own) != r.common+"/worktrees" || sandbox.Within(r.own, r.workTree) || sandbox.Within(r.workTree, r.own) {
		return false
	}
	isRepository := filetree.Exists(r.common+"/HEAD") && filetree.Exists(r.common+"/objects")
	return isRepository && resolve(r.own, pointerIn(r.own+"/gitdir")) == filepath.Join(r.workTree, ".git")
}

func isWorkTree(dir string) bool {
	if info, err := os.Lstat(filepath.Join(dir, ".git")); err != nil || info.IsDir() {
		return err == nil
	}
	r, found := repositoryOf(dir)
	return found && r.isLinked()
}

// What git needs of a repository, beside the work tree's own folder in it.
var repositoryParts = []string{"HEAD", "config", "info", "logs", "objects", "packed-refs", "refs", "reftable", "shallow"}

// SharedRepository returns the real paths outside the project that git needs, if the project is a linked work tree.
func (p Project) SharedRepository() []string {
	r, found := repositoryOf(p.Root)
	if !found || !r.isLinked() || p.HoldsHome(r.common) {
		return nil
	}
	if !sandbox.Within(p.Root, r.common) {
		return []string{r.common}
	}
	// A bare repository often holds its work trees. Whatever else lies beside them is not the project's.
	parts := []string{r.own}
	for _, name := range repositoryParts {
		part := filepath.Join(r.common, name)
		if resolve("/", part) == part && !sandbox.Within(p.Root, part) {
			parts = append(parts, part)
		}
	}
	return parts
}

// Repository reports whether the project is in git, and returns the address of its first remote unless that is a local folder.
// A .git that leads to somebody else's repository is refused.
func (p Project) Repository() (remote string, inGit bool, err error) {
	r, found := repositoryOf(p.Root)
	if !found {
		return "", false, nil
	}
	if inside := sandbox.Within(r.own, p.Root) && sandbox.Within(r.common, p.Root); !inside && !r.isLinked() {
		refusal := problem.Refuse("the repository %s: it lies elsewhere, and does not name this folder as its work tree", r.common)
		return "", false, refusal.Hint("if it is the one that you mean, name it: --source %s@HEAD", p.Root)
	}
	listed, _ := r.git(gitDeadline(), "config", "--local", "--null", "--get-regexp", `^remote\..*\.url$`) // there may be none
	first, _, _ := strings.Cut(listed, "\x00")
	_, address, _ := strings.Cut(first, "\n")
	if !strings.Contains(address, ":") || strings.HasPrefix(address, "file:") {
		address = ""
	}
	return address, true, nil
}
