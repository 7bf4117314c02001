package job

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// repositories gives a gate the commits of a job's approved packages and, in a recording, the repositories that Gate.Git names.
type repositories struct {
	*supply

	busy sync.Mutex
	// mirrored and restored go by the key of a repository.
	mirrored map[string]mirrored
	restored map[string]*upstream.Copy
	work     string
	discard  func()
}

type mirrored struct {
	copy *upstream.Copy
	err  error
}

func newRepositories(from *supply) *repositories {
	return &repositories{supply: from, mirrored: map[string]mirrored{}, restored: map[string]*upstream.Copy{}}
}

// An approvedCommit is one that an approved package was made of.
type approvedCommit struct {
	upstream.CheckedOut
	approval session.Approval
	pkg      manifest.Package
}

// Open implements gate.Repositories.
func (r *repositories) Open(ctx context.Context, repository upstream.Repository) (*upstream.Copy, []string, error) {
	r.busy.Lock()
	defer r.busy.Unlock()
	whole, failure := r.mirror(ctx, repository)
	if failure == nil {
		return whole, nil, nil
	}
	// What is approved also stands in for a repository that cannot be reached now.
	commits, err := r.approved(repository)
	if err != nil {
		return nil, nil, err
	}
	if len(commits) == 0 {
		return nil, nil, r.explain(repository, failure)
	}
	var purls []string
	for _, commit := range commits {
		if err := r.mayHandOut(commit.approval.Manifest, commit.pkg); err != nil {
			return nil, nil, err
		}
		purls = append(purls, commit.pkg.PURL)
	}
	restored, err := r.restore(ctx, repository, commits)
	return restored, purls, err
}

func (r *repositories) explain(repository upstream.Repository, failure error) error {
	if !errors.Is(failure, gate.ErrUnknownRepository) || r.spec.Gate.Recorded == nil {
		return failure
	}
	return problem.Refuse("the repository %s: neither the project's files nor the command as typed name it", repository.Key()).
		Hint("if a dependency needs it, name it in the project too, or write the lockfile outside and run: provgate approve")
}

func (r *repositories) approved(repository upstream.Repository) (commits []approvedCommit, err error) {
	key := repository.Key()
	for _, approval := range r.approvals() {
		packages, err := approval.Manifest.Packages()
		if err != nil {
			return nil, err
		}
		for _, pkg := range packages {
			if !fetch.FromGit(pkg) {
				continue
			}
			checkout := upstream.ParseCheckout(pkg.Listing)
			if checkout == nil {
				_, id, _ := strings.Cut(pkg.URL, "#")
				checkout = upstream.Checkout{{Repository: upstream.RepositoryOf(pkg.URL), ID: id}}
			}
			for _, part := range checkout {
				if key != "" && part.Repository.Key() == key {
					commits = append(commits, approvedCommit{part, approval, pkg})
				}
			}
		}
	}
	return commits, nil
}

func (r *repositories) restore(ctx context.Context, repository upstream.Repository, commits []approvedCommit) (*upstream.Copy, error) {
	if restored := r.restored[repository.Key()]; restored != nil {
		return restored, nil
	}
	dir, err := r.newFolder()
	if err != nil {
		return nil, err
	}
	restored, err := upstream.EmptyCopy(dir)
	if err != nil {
		return nil, err
	}
	for _, commit := range commits {
		if commit.Object == nil {
			return nil, problem.Fail("%s: an older provgate approved it, and did not keep what git needs", commit.pkg).
				Hint("it is mounted already; an installer gets it once the lockfile has changed and is approved again")
		}
		archive, err := r.archive(ctx, commit)
		if err != nil {
			return nil, err
		}
		err = restored.Restore(archive, upstream.ParseCheckout(commit.pkg.Listing), commit.CheckedOut)
		_ = archive.Close()
		if err != nil {
			return nil, fetch.About(commit.pkg, err)
		}
	}
	r.restored[repository.Key()] = restored
	return restored, nil
}

func (r *repositories) archive(ctx context.Context, commit approvedCommit) (*os.File, error) {
	fetcher, err := r.session.Sources.Packages(commit.approval.Ecosystem, commit.approval.Dir)
	if err != nil {
		return nil, err
	}
	return fetcher.Open(ctx, commit.approval.Manifest, commit.pkg)
}

// mirror copies a repository that is named, at the address that was agreed to and not at the one that the sandbox gives.
func (r *repositories) mirror(ctx context.Context, asked upstream.Repository) (*upstream.Copy, error) {
	same := func(other upstream.Repository) bool { return other.Key() == asked.Key() }
	if at := slices.IndexFunc(r.spec.Gate.Git.Repositories, same); at >= 0 {
		r.mirrorOnce(ctx, r.spec.Gate.Git.Repositories[at])
	}
	if found, known := r.mirrored[asked.Key()]; known {
		return found.copy, found.err
	}
	for key, super := range r.mirrored {
		if super.err != nil {
			continue
		}
		submodules := super.copy.Submodules(ctx)
		if !slices.ContainsFunc(submodules, same) {
			continue
		}
		if !r.spec.Gate.Git.Submodules {
			return nil, problem.Refuse("the repository %s: it is a submodule of %s, and you have not agreed to contact it", asked.Key(), key).
				Hint("to agree to contact submodules, add --yes")
		}
		// All are fetched, or the sandbox could spell a message by its choice among them.
		for _, submodule := range submodules {
			r.session.UI.Notice("contacting %s, a submodule of %s", submodule.Key(), key)
			r.mirrorOnce(ctx, submodule)
		}
		found := r.mirrored[asked.Key()]
		return found.copy, found.err
	}
	return nil, gate.ErrUnknownRepository
}

func (r *repositories) mirrorOnce(ctx context.Context, repository upstream.Repository) {
	if _, known := r.mirrored[repository.Key()]; known {
		return
	}
	var result mirrored
	var dir string
	if dir, result.err = r.newFolder(); result.err == nil {
		result.copy, result.err = r.session.Sources.Downloads().Client.Mirror(ctx, repository, dir)
	}
	r.mirrored[repository.Key()] = result
}

// Hosted implements gate.Repositories.
func (r *repositories) Hosted(ctx context.Context, file upstream.HostedFile, address string) (string, io.ReadSeeker, error) {
	r.busy.Lock()
	defer r.busy.Unlock()
	commits, err := r.approved(file.Repository)
	if err != nil {
		return "", nil, err
	}
	for _, commit := range commits {
		if !file.Archive || commit.Path != "" || commit.ID != file.Revision {
			continue
		}
		if err := r.mayHandOut(commit.approval.Manifest, commit.pkg); err != nil {
			return "", nil, err
		}
		archive, err := r.archive(ctx, commit)
		return commit.pkg.PURL, archive, err
	}
	whole, err := r.mirror(ctx, file.Repository)
	switch {
	case err != nil && len(commits) > 0:
		return "", nil, gate.ErrAbsent
	case err != nil:
		return "", nil, r.explain(file.Repository, err)
	case file.Revision != "" && !whole.Has(ctx, file.Revision):
		return "", nil, gate.ErrAbsent
	}
	content, err := r.relay(ctx, file, address)
	return "", bytes.NewReader(content), err
}

// relay asks the service itself, with no login. Tools write its answer into their lockfiles: whether a repository is public, and a digest.
func (r *repositories) relay(ctx context.Context, file upstream.HostedFile, address string) ([]byte, error) {
	if file.Resolves {
		return nil, gate.ErrAbsent // git tells the same
	}
	request := upstream.Request{URL: address, Limit: r.session.Policy.Limits.Artifact, Accept: "*/*", ByAddress: true}
	content, err := r.session.Sources.Downloads().Client.Bytes(ctx, request)
	if errors.Is(err, upstream.ErrNotFound) || errors.Is(err, upstream.ErrDenied) {
		return nil, gate.ErrAbsent
	}
	return content, err
}

func (r *repositories) newFolder() (_ string, err error) {
	if r.discard == nil {
		if r.work, r.discard, err = r.session.Throwaway(); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(r.work, "git-")
}

// Close implements gate.Repositories.
func (r *repositories) Close() {
	r.busy.Lock()
	defer r.busy.Unlock()
	if r.discard != nil {
		r.discard()
	}
}
