// Package build makes artifacts from a clean copy of their source, signs their
// provenance, rebuilds them, and verifies what builders and rebuilders have signed.
//
// A build is a job with no network, on the files that git tracks. A rebuild takes its recipe from the provenance and
// goes the same way, so that two honest runs give the same bytes and a difference means something.
package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// Options are what build and rebuild share.
type Options struct {
	// Source is a folder or URL@COMMIT.
	Source  string
	Consent bool
	// Version is provgate's own.
	Version string
	// Ran hears how the command ended.
	Ran func(*job.Outcome)
}

// hints are what an artifact says of the build that made it. They are not trusted: none can choose a folder, a command or a package.
type hints struct {
	file, name, dir string
	time            time.Time
	python          map[string]string
}

// A workshop is one build. Its root is /build inside, with the folders src, out and tools.
type workshop struct {
	session *session.Session
	Options
	root      string
	discard   func()
	source    *Source
	hints     hints
	plan      plan
	inputs    []resource
	approvals []session.Approval
	outcome   *job.Outcome
	image     oci.Reference
	// outputs maps each one's name to its path.
	outputs map[string]string
}

func newWorkshop(s *session.Session) (*workshop, error) {
	syscall.Umask(0o022) // the sandbox inherits it
	work, discard, err := s.Throwaway()
	if err != nil {
		return nil, err
	}
	root, err := filepath.EvalSymlinks(work)
	if err != nil {
		discard()
		return nil, err
	}
	return &workshop{session: s, root: root, discard: discard}, nil
}

// build returns a workshop whose outputs last until it is discarded.
func build(ctx context.Context, s *session.Session, o Options, h hints) (*workshop, error) {
	w, err := newWorkshop(s)
	if err != nil {
		return nil, err
	}
	w.Options = o
	w.hints = h
	if err = w.prepare(ctx); err == nil {
		err = w.run(ctx)
	}
	if err != nil {
		w.discard()
		return nil, err
	}
	return w, nil
}

func (w *workshop) variables() []string {
	variables := []string{fmt.Sprint("SOURCE_DATE_EPOCH=", w.source.time.Unix())}
	if w.plan.isDefault {
		variables = append(variables, "OUT="+buildRoot+"/out")
	}
	return variables
}

func (w *workshop) in(elem ...string) string {
	return filepath.Join(append([]string{w.source.root, w.source.Directory}, elem...)...)
}

func (w *workshop) prepare(ctx context.Context) (err error) {
	h := w.hints
	if w.source, err = fetchSource(ctx, w.session, cmp.Or(w.Source, w.session.Project.Dir), filepath.Join(w.root, "src")); err != nil {
		return err
	}
	if w.source.Tree, err = treeDigest(w.source.root); err != nil {
		return err
	}
	if !filepath.IsLocal(w.source.Directory) || !isPlain(w.in()) {
		return problem.Fail("the source has no folder %s", w.source.Directory).Hint("a build takes the last commit")
	}
	if h.dir != "" && filepath.Clean(h.dir) != w.source.Directory {
		w.session.UI.Notice("the artifact says that it is built in %s; if that is so, name it: --source DIR/%[1]s, or URL@COMMIT#%[1]s", h.dir)
	}
	if !h.time.IsZero() {
		w.source.time = h.time
	}
	if w.plan, err = readPlan(w.in(), h.name, w.session.Policy.Limits.Document); err != nil {
		return err
	}
	w.plan.Requires = pinned(w.plan.Requires, h.python)
	if err := w.addInputs(); err != nil {
		return err
	}
	// An artifact that was committed must not pass for one that was built.
	if err := w.eachOutput(func(_, path string) error { return os.Remove(path) }); err != nil {
		return err
	}
	if err := w.approve(ctx); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(filepath.Join(w.root, "out"), 0o755), level(w.root, w.source.time))
}

// isPlain reports whether a path exists and has no link in it.
func isPlain(path string) bool {
	real, err := filepath.EvalSymlinks(path)
	return err == nil && real == path
}

func (w *workshop) approve(ctx context.Context) error {
	var places []*session.Session
	if w.plan.ownPackages {
		places = append(places, w.session.In(w.source.root, w.in()))
	}
	tools := filepath.Join(w.root, "tools")
	if len(w.plan.Requires) > 0 {
		if err := errors.Join(os.Mkdir(tools, 0o755),
			os.WriteFile(tools+"/requirements.txt", []byte(strings.Join(w.plan.Requires, "\n")+"\n"), 0o644)); err != nil {
			return err
		}
		places = append(places, w.session.In(tools, tools))
	}
	for _, place := range places {
		place.Repo = w.session.Repo // an earlier place may have been approved just now
		lockfiles, err := place.Lockfiles()
		if err != nil {
			return err
		}
		// What a build gets must follow from its source, and a resolution does not.
		lockfiles = slices.DeleteFunc(lockfiles, func(lock ecosystem.Lockfile) bool { return lock.Optional() })
		found, err := admit.Project(ctx, place, lockfiles, admit.Wish{Consent: w.Consent})
		if problem.Refused(err) && !w.Consent {
			return problem.Refuse("the packages that the build needs: %s", strings.TrimPrefix(err.Error(), "refused ")).
				Hint("to approve them unasked, add --approve")
		} else if err != nil {
			return err
		}
		w.session.Repo = place.Repo
		w.approvals = append(w.approvals, found.Approved...)
	}
	return nil
}

func (w *workshop) run(ctx context.Context) (err error) {
	var image *manifest.Verified
	if w.plan.Image != "" {
		// Pinned first, so that the provenance names the digest that ran.
		image, err = admit.ApprovedImage(ctx, w.session, w.plan.Image, w.Consent)
		if err != nil {
			return err
		}
		packages, err := image.Packages()
		if err != nil {
			return err
		}
		w.image = oci.Reference{Repository: packages[0].Name, Digest: packages[0].Digest}
	}
	c := command{Root: w.root, Dir: w.in(), Args: w.plan.Command, Env: w.variables(), Approvals: w.approvals, Image: image}
	for _, name := range w.plan.Inputs {
		c.ReadOnly = append(c.ReadOnly, w.in(name))
	}
	if w.outcome, err = c.run(ctx, w.session); err != nil {
		return err
	}
	switch w.Ran(w.outcome); w.outcome.Status {
	case 0:
		return w.collect()
	case problem.StatusRefused:
		return problem.Refuse("what the build asked for").Hint("to see what ran: provgate log %s", w.outcome.Log.ID)
	}
	return problem.Fail("the build failed with status %d", w.outcome.Status).Hint("to see what ran: provgate log %s", w.outcome.Log.ID)
}
