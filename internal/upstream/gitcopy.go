package upstream

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// A Copy is a bare repository in a folder, from which a sandbox may fetch. Nothing that it asks for reaches the original.
type Copy struct {
	dir  string
	from Repository
}

// Mirror copies a repository's branches and tags into an empty folder, with the user's git and its credentials.
func (c *Client) Mirror(ctx context.Context, repository Repository, dir string) (*Copy, error) {
	if c.offline {
		return nil, offline(shown(string(repository)))
	}
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	git := &bareGit{dir: dir, protocols: remoteProtocols}
	err := git.contact(ctx, repository, func(remote string) error { return git.mirror(ctx, remote) })
	if err != nil {
		return nil, git.explain(err, "%s", shown(string(repository)))
	}
	return &Copy{dir, repository}, nil
}

// Has reports whether a revision is a branch, a tag or a commit of the copy.
func (c *Copy) Has(ctx context.Context, revision string) bool {
	git := &bareGit{dir: c.dir}
	// git also reads ANYTHING-gCOMMIT as a commit, which could carry any text.
	isCommit := regexp.MustCompile(`^([0-9a-f]{7,40}|HEAD)$`).MatchString(revision)
	if isCommit && git.command(ctx, "cat-file", "-e", revision+"^{commit}").Run() == nil {
		return true
	}
	listed, _ := git.command(ctx, "for-each-ref", "--format=%(refname) %(refname:lstrip=2)").Output() // then it has none
	return slices.Contains(strings.Fields(string(listed)), revision)
}

// Submodules returns the repositories that the submodules of its branches and tags come from.
func (c *Copy) Submodules(ctx context.Context) (repositories []Repository) {
	git := &bareGit{dir: c.dir}
	files, _ := git.command(ctx, "for-each-ref", "--format=%(objectname):.gitmodules").Output() // then it has none
	lookup := git.command(ctx, "cat-file", "--batch-check=%(objectname)")
	lookup.Stdin = strings.NewReader(string(files))
	found, _ := lookup.Output()
	for _, blob := range slices.Compact(slices.Sorted(strings.Lines(string(found)))) {
		if strings.Contains(blob, ":") {
			continue // it is missing there
		}
		for _, address := range git.submoduleAddresses(ctx, strings.TrimSpace(blob)) {
			if repository := c.from.submodule(address); repository.IsRemote() {
				repositories = append(repositories, repository)
			}
		}
	}
	slices.Sort(repositories)
	repositories = slices.Compact(repositories)
	return repositories[:min(len(repositories), mostSubmodules)]
}

// Advertise writes the copy's branches and tags, as a web server does before a fetch.
func (c *Copy) Advertise(ctx context.Context, to io.Writer) error {
	const service = "# service=git-upload-pack\n"
	if _, err := fmt.Fprintf(to, "%04x%s0000", 4+len(service), service); err != nil {
		return err
	}
	return c.uploadPack(ctx, nil, to, "--advertise-refs")
}

// Upload answers one request of a fetch.
func (c *Copy) Upload(ctx context.Context, request io.Reader, to io.Writer) error {
	return c.uploadPack(ctx, request, to)
}

// uploadPack runs without the user's settings, which could name a hook, and may contact nobody.
func (c *Copy) uploadPack(ctx context.Context, request io.Reader, to io.Writer, options ...string) error {
	args := []string{"-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack", "--strict", "--stateless-rpc"}
	git := &bareGit{dir: c.dir, impersonal: true}
	upload := git.command(ctx, slices.Concat(args, options, []string{c.dir})...)
	upload.Stdin = request
	upload.Stdout = to
	return upload.Run()
}
