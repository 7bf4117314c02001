package upstream

import (
	"context"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/problem"
)

const gitTimeout = 10 * time.Minute

// Commit passes the files of git+URL#COMMIT to consume, as a tar archive below
// package/. It uses the user's git and its credentials. Nothing is checked out,
// so no hook or filter of the repository runs.
func (c *Client) Commit(ctx context.Context, address string, limit int64, consume func(io.Reader) error) error {
	repository, commit, _ := strings.Cut(strings.TrimPrefix(address, "git+"), "#")
	return c.archive(ctx, repository, commit, "https:http:ssh:git", limit, consume)
}

// Revision is Commit for what a user has named, which may be a folder, and a tag or a branch.
func (c *Client) Revision(ctx context.Context, repository, revision string, limit int64, consume func(io.Reader) error) error {
	return c.archive(ctx, repository, revision, "https:http:ssh:git:file", limit, consume)
}

func (c *Client) archive(ctx context.Context, repository, commit, protocols string, limit int64, consume func(io.Reader) error) error {
	// git would take these for an option or a refspec.
	if commit == "" || strings.ContainsAny(commit[:1], "-+^") || strings.ContainsAny(commit, ":*") {
		return problem.Fail("%q is no commit, tag or branch", commit)
	}
	if c.offline && !filepath.IsAbs(repository) && !strings.HasPrefix(repository, "file:") {
		return offline(shown(repository))
	}
	dir, err := os.MkdirTemp("", "provgate-git-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	git := &bareGit{dir: dir, protocols: protocols}
	failed := func(err error) error {
		if problem.Refused(err) {
			return err
		}
		complaint := strings.TrimSpace(git.complaint.String())
		return problem.Fail("git could not fetch commit %.12s of %s (%w): %s", commit, shown(repository), err, complaint)
	}
	if err := git.create(ctx); err != nil {
		return failed(err)
	}
	var fetched string
	for _, remote := range remotes(repository) {
		if fetched, err = git.fetchFollowing(ctx, remote, commit); err == nil || problem.Refused(err) {
			break
		}
	}
	if err != nil {
		return failed(err)
	}

	archive := git.command(ctx, "archive", "--format=tar", "--prefix=package/", fetched+"^{commit}")
	reader, writer := io.Pipe()
	archive.Stdout = writer
	go func() {
		if err := archive.Run(); err != nil {
			writer.CloseWithError(failed(err))
		}
		_ = writer.Close()
	}()
	defer reader.Close()
	return consumeAtMost(limit, shown(repository), reader, consume)
}

// remotes tries https before ssh: npm writes ssh addresses for public repositories too.
func remotes(repository string) []string {
	if u, err := url.Parse(repository); err == nil && u.Scheme == "ssh" && u.Port() == "" {
		return []string{"https://" + u.Host + u.Path, repository}
	}
	return []string{repository}
}

// shown returns an address for a message, without its password or its user name, which is often a token.
func shown(repository string) string {
	if u, err := url.Parse(repository); err == nil && u.User != nil {
		u.User = nil
		return u.String()
	}
	return repository
}
