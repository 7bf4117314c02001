package build

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// An Attempt is a quiet build of a stranger's commit, whose packages are checked as it asks for them.
type Attempt struct {
	Source Source
	// CheckOut fills an empty folder, and returns the commit's time.
	CheckOut func(dir string) (time.Time, error)
	// Recipe's command runs in that folder, and its outputs lie in $OUT.
	Recipe  policy.Recipe
	Checker *approve.Checker
	// Tools are approved toolchains, which take the place of the host's.
	Tools []session.Approval
	Limit time.Duration
}

// Attempted is what came of an Attempt. Its outputs last until it is discarded.
type Attempted struct {
	*job.Outcome
	Source *Source
	// Unmet says which runtimes the source asks for and did not get.
	Unmet []string
	w     *workshop
}

// Try runs an Attempt. A command that fails is no error.
func Try(ctx context.Context, s *session.Session, a Attempt) (_ *Attempted, err error) {
	w, err := newWorkshop(s)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			w.discard()
		}
	}()
	w.plan = plan{Recipe: a.Recipe, isDefault: true}
	w.source = &a.Source
	w.source.root = filepath.Join(w.root, "src")
	if err := errors.Join(os.Mkdir(w.source.root, 0o755), os.Mkdir(filepath.Join(w.root, "out"), 0o755)); err != nil {
		return nil, err
	}
	if w.source.time, err = a.CheckOut(w.source.root); err != nil {
		return nil, err
	}
	if w.source.Tree, err = treeDigest(w.source.root); err != nil {
		return nil, err
	}
	if !isPlain(w.in()) {
		return nil, problem.Fail("the source has no folder %s", w.source.Directory)
	}
	if err := level(w.root, w.source.time); err != nil {
		return nil, err
	}
	there := s.In(w.source.root, w.in())
	runtime := session.RuntimeFor(there, a.Checker.Ecosystem)
	there.Path = runtime.Path
	c := command{
		Root: w.root, Dir: w.source.root, Args: a.Recipe.Command, Env: append(w.variables(), runtime.Variables...),
		Approvals: a.Tools, Checker: a.Checker, Limit: a.Limit, Quiet: true,
	}
	if w.outcome, err = c.run(ctx, there); err != nil {
		return nil, err
	}
	return &Attempted{Outcome: w.outcome, Source: w.source, Unmet: runtime.Unmet, w: w}, nil
}

// Counterpart returns the path of what it has made in place of a named artifact.
func (a *Attempted) Counterpart(name string) (string, error) {
	if err := a.w.collect(); err != nil {
		return "", err
	}
	return a.w.counterpart(name)
}

// Product returns what a link says of a match.
func (a *Attempted) Product(name string, digests []manifest.Digest, verdict string) chain.Product {
	return a.w.product(name, digests, verdict)
}

// Discard removes its files.
func (a *Attempted) Discard() { a.w.discard() }
