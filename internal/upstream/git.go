package upstream

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/problem"
)

const (
	gitTimeout      = 10 * time.Minute
	remoteProtocols = "https:http:ssh:git"
)

// A Checkout says which commits an archive was made of. With it, git's objects can be made again from the archive.
// The first is the repository's own, and the others are its submodules, at any depth.
type Checkout []CheckedOut

// A CheckedOut is one commit in an archive.
type CheckedOut struct {
	// Path is the folder of a submodule.
	Path string `json:"path,omitempty"`
	ID   string `json:"id"`
	// Repository and Object, which is the commit as git stores it, are empty for a submodule that was left out.
	Repository Repository `json:"repository,omitempty"`
	Object     []byte     `json:"object,omitempty"`
	// Tag is the annotated tag by whose ID a lockfile names the commit, as some of pnpm's do.
	Tag []byte `json:"tag,omitempty"`
}

// ParseCheckout reads what String wrote. It returns nil for anything else.
func ParseCheckout(listing string) (checkout Checkout) {
	if json.Unmarshal([]byte(listing), &checkout) != nil {
		return nil
	}
	return checkout
}

// HasSubmodules reports whether the archive has the files of any.
func (c Checkout) HasSubmodules() bool {
	return slices.ContainsFunc(c, func(part CheckedOut) bool { return part.Path != "" && part.Repository != "" })
}

func (c Checkout) String() string {
	encoded, _ := json.Marshal(c) // strings and bytes always encode
	return string(encoded)
}

// Commit passes the files of git+URL#COMMIT to consume, as a tar archive below
// package/. It uses the user's git and its credentials. Nothing is checked out,
// so no hook or filter of the repository runs. With no submodules, their folders stay empty.
func (c *Client) Commit(
	ctx context.Context, address string, submodules Submodules, limits ArchiveLimits, consume func(io.Reader) error,
) (Checkout, error) {
	_, commit, _ := strings.Cut(address, "#")
	work := &checkingOut{protocols: remoteProtocols, submodules: submodules, tally: tally{limits: limits}}
	return c.archive(ctx, work, RepositoryOf(address), commit, consume)
}

// Revision is Commit for what a user has named, which may be a folder, and a tag or a branch.
func (c *Client) Revision(ctx context.Context, repository, revision string, limits ArchiveLimits, consume func(io.Reader) error) error {
	work := &checkingOut{protocols: remoteProtocols + ":file", tally: tally{limits: limits}}
	_, err := c.archive(ctx, work, Repository(repository), revision, consume)
	return err
}

// checkingOut fetches a commit and its submodules, each into a repository of its own below dir.
type checkingOut struct {
	dir, protocols string
	submodules     Submodules
	checkout       Checkout
	tally          tally
	// fetched has the repository of each Path that is not left out.
	fetched map[string]*bareGit
}

func (c *Client) archive(
	ctx context.Context, work *checkingOut, repository Repository, commit string, consume func(io.Reader) error,
) (_ Checkout, err error) {
	// git would take these for an option or a refspec.
	if commit == "" || strings.ContainsAny(commit[:1], "-+^") || strings.ContainsAny(commit, ":*") {
		return nil, problem.Fail("%q is no commit, tag or branch", commit)
	}
	if c.offline && !filepath.IsAbs(string(repository)) && !strings.HasPrefix(string(repository), "file:") {
		return nil, offline(shown(string(repository)))
	}
	if work.dir, err = os.MkdirTemp("", "provgate-git-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(work.dir)
	limit := work.tally.limits.Fetched
	ctx, stop := bounded(ctx, work.dir, limit)
	defer stop()
	work.fetched = map[string]*bareGit{}
	if err := work.add(ctx, "", repository, commit); err != nil {
		if outgrown := context.Cause(ctx); problem.Refused(outgrown) {
			return nil, outgrown
		}
		return nil, err
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(work.write(ctx, writer)) }()
	defer reader.Close()
	return work.checkout, consumeAtMost(limit, shown(string(repository)), reader, consume)
}

func (c *checkingOut) add(ctx context.Context, folder string, repository Repository, commit string) error {
	dir, err := os.MkdirTemp(c.dir, "")
	if err != nil {
		return err
	}
	git := &bareGit{dir: dir, protocols: c.protocols}
	own, err := git.fetchCommit(ctx, repository, commit)
	if err != nil {
		return git.explain(err, "commit %.12s of %s", commit, shown(string(repository)))
	}
	if err := c.tally.fetch(sizeOf(dir)); err != nil {
		return err
	}
	own.Path = folder
	c.checkout = append(c.checkout, own)
	c.fetched[folder] = git
	return c.addSubmodules(ctx, git, own)
}

// write joins the archives as git makes them. So that of a lone commit is git's own, byte for byte.
func (c *checkingOut) write(ctx context.Context, to io.Writer) error {
	left := len(c.fetched)
	for _, part := range c.checkout {
		git := c.fetched[part.Path]
		if git == nil {
			continue
		}
		left--
		pass := func(packed io.Reader) error {
			if left > 0 {
				return copyEntries(to, packed)
			}
			_, err := io.Copy(to, packed)
			return err
		}
		if err := git.stream(ctx, pass, "archive", "--format=tar", "--prefix="+archiveTop+folderPrefix(part.Path), part.ID); err != nil {
			return git.explain(err, "the files of commit %.12s", part.ID)
		}
	}
	return nil
}

const archiveTop = "package/"

func folderPrefix(folder string) string { return strings.TrimPrefix(folder+"/", "/") }

// copyEntries copies a tar archive without the blocks that end it.
func copyEntries(to io.Writer, from io.Reader) error {
	const ending = 2 * 512
	entries := tar.NewReader(io.TeeReader(from, &lagging{to: to, lag: ending}))
	for {
		if _, err := entries.Next(); errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, from)
			return err
		} else if err != nil {
			return err
		}
	}
}

// lagging never passes on the last bytes that it was given.
type lagging struct {
	to   io.Writer
	lag  int
	held []byte
}

func (l *lagging) Write(p []byte) (int, error) {
	l.held = append(l.held, p...)
	ready := max(len(l.held)-l.lag, 0)
	if ready == 0 {
		return len(p), nil
	}
	_, err := l.to.Write(l.held[:ready])
	l.held = l.held[ready:]
	return len(p), err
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
