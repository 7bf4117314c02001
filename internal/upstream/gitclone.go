package upstream

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
)

// A Clone has a repository's branches and tags, to be searched for a commit. It may be used concurrently.
type Clone struct {
	dir string
	// From is the address that answered, after any redirect. It is empty for a folder on this machine.
	From Repository
	// hearsay says that the address was a stranger's word.
	hearsay bool
}

// Clone fetches a repository's branches and tags into an empty folder, and gives up once they take more than limit bytes.
// An address that is hearsay must be a public one, and gets none of the user's logins.
func (c *Client) Clone(ctx context.Context, repository Repository, hearsay bool, dir string, limit int64) (*Clone, error) {
	if c.offline {
		return nil, offline(shown(string(repository)))
	}
	ctx, stop := bounded(ctx, dir, limit)
	defer stop()
	clone := &Clone{dir: dir, hearsay: hearsay}
	git := clone.online()
	err := git.contact(ctx, repository, func(remote string) error {
		clone.From = Repository(remote)
		return git.mirror(ctx, remote)
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, git.explain(err, "%s", shown(string(repository)))
	}
	if sizeOf(dir) > limit {
		return nil, tooLarge("the repository", limit)
	}
	return clone, nil
}

func (c *Clone) online() *bareGit {
	return &bareGit{dir: c.dir, protocols: remoteProtocols, hearsay: c.hearsay, searched: true}
}

// local may contact nobody.
func (c *Clone) local() *bareGit { return &bareGit{dir: c.dir, impersonal: true, searched: true} }

// bounded returns a context that ends when git has had its time, or a folder has outgrown its limit.
func bounded(ctx context.Context, dir string, limit int64) (_ context.Context, stop func()) {
	ctx, stop = context.WithTimeout(ctx, gitTimeout)
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ctx.Err() == nil {
			time.Sleep(time.Second)
			if sizeOf(dir) > limit {
				cancel(tooLarge("the repository", limit))
			}
		}
	}()
	return ctx, stop
}

func sizeOf(dir string) (size int64) {
	// git moves its files about while it works, so some cannot be measured.
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil {
			size += info.Size()
		}
		return nil
	})
	return size
}

// Borrow makes a Clone in an empty folder from a checkout or a bare repository, whose objects it only reads.
func Borrow(ctx context.Context, repository, dir string) (*Clone, error) {
	theirs := &bareGit{dir: repository, impersonal: true}
	if filetree.Exists(repository + "/.git") {
		theirs.gitDir = repository + "/.git"
	}
	common, err := theirs.lines(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil || len(common) != 1 {
		return nil, problem.Fail("%s is no git repository", repository).Hint("name the top folder of a checkout, or a bare repository")
	}
	refs, err := theirs.lines(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags")
	if err != nil {
		return nil, theirs.explain(err, "the branches of %s", repository)
	}
	clone := &Clone{dir: dir}
	if err := clone.local().create(ctx); err != nil {
		return nil, err
	}
	files := map[string][]string{"objects/info/alternates": {common[0] + "/objects"}, "packed-refs": refs}
	files["HEAD"], _ = theirs.lines(ctx, "rev-parse", "--verify", "HEAD") // it may name a branch that is not there
	cut, _ := os.ReadFile(common[0] + "/shallow")                         // most have all their history
	files["shallow"] = strings.Fields(string(cut))
	return clone, writeLines(dir, files)
}

// writeLines writes those of the files that have any.
func writeLines(dir string, files map[string][]string) (err error) {
	for name, lines := range files {
		if len(lines) > 0 {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
		}
	}
	return err
}

// Tags returns their names.
func (c *Clone) Tags(ctx context.Context) ([]string, error) {
	return c.local().lines(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/tags")
}

// TagsAt returns the names of those that point at a commit.
func (c *Clone) TagsAt(ctx context.Context, commit string) ([]string, error) {
	return c.local().lines(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", "--points-at", commit, "refs/tags")
}

// Resolve returns the whole ID of a commit, tag or branch, or "" if the clone has none such.
func (c *Clone) Resolve(ctx context.Context, revision string) string {
	id, err := c.local().lines(ctx, "rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
	if err != nil || len(id) != 1 {
		return ""
	}
	return id[0]
}

// FetchStray asks for a commit that no branch or tag has. Many servers hand those out, even if they belong to a fork.
func (c *Clone) FetchStray(ctx context.Context, commit string, limit int64) {
	if c.From == "" {
		return
	}
	ctx, stop := bounded(ctx, c.dir, limit)
	defer stop()
	git := c.online()
	// Resolve tells whether it has come.
	_ = git.following(ctx, string(c.From), func(remote string) error {
		return git.command(ctx, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", remote, commit).Run()
	})
}

// Reaches reports whether a commit lies on one of the branches or tags.
func (c *Clone) Reaches(ctx context.Context, commit string) bool {
	beyond, err := c.local().lines(ctx, "rev-list", "--max-count=1", commit, "--not", "--branches", "--tags", "--")
	return err == nil && len(beyond) == 0
}

// Mentioning returns the commits that add or remove a text in files that match the patterns, the oldest first.
func (c *Clone) Mentioning(ctx context.Context, text string, patterns []string) []string {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	args := []string{"--glob-pathspecs", "log", "--all", "--reverse", "--no-textconv", "--no-renames", "--format=%H", "-S" + text, "--"}
	commits, _ := c.local().lines(ctx, slices.Concat(args, patterns)...) // a history with gaps gives what it has
	return commits
}
