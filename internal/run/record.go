package run

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

// RecordOptions are the arguments of provgate approve -- COMMAND.
type RecordOptions struct {
	Args []string
	// Manifest, if set, is the name to approve what was fetched under. Otherwise the lockfiles are approved.
	Manifest string
	Consent  bool
	Stdout   *os.File
	// Ran hears how the command ended, before anything is asked.
	Ran func(*Outcome)
}

// A recording is a command running on a copy of the project, with a gate that approves as it goes.
type recording struct {
	*session.Session
	RecordOptions
	copy     project.Project
	catalogs map[ecosystem.Ecosystem]*recorder
}

// Record runs a command with no grants on a throwaway copy of the project, and
// approves what it locked or fetched. If the command fails, nothing is approved.
func Record(ctx context.Context, s *session.Session, o RecordOptions) (*Outcome, []session.Approval, error) {
	if s.Project.HoldsHome(s.Project.Root) && o.Manifest == "" {
		return nil, nil, problem.Fail("%s is no project folder", s.Project.Root).Hint("change to a project's folder, or name one with -C")
	}
	work, discard, err := throwaway(s)
	if err != nil {
		return nil, nil, err
	}
	defer discard()
	r := &recording{Session: s, RecordOptions: o, catalogs: map[ecosystem.Ecosystem]*recorder{}}
	r.copy.Root = filepath.Join(work, "copy", filepath.Base(s.Project.Root))
	r.copy.Dir = r.inCopy(s.Project.Dir)
	if err := r.copyProject(); err != nil {
		return nil, nil, err
	}
	declared, err := readDeclaring(r.copy.Root, s.Policy.Limits.Document)
	if err != nil {
		return nil, nil, err
	}
	outcome, err := r.run(ctx)
	if err != nil {
		return nil, nil, err
	}
	if o.Ran(outcome); outcome.Status != 0 {
		return outcome, nil, nil
	}
	if o.Manifest != "" {
		approval, err := r.approveFetched(ctx)
		return outcome, []session.Approval{approval}, err
	}
	approvals, err := r.approveLockfiles(ctx, declared)
	return outcome, approvals, err
}

func (r *recording) inCopy(path string) string {
	return filepath.Join(r.copy.Root, r.Project.Relative(path))
}

func (r *recording) copyProject() error {
	if err := os.MkdirAll(r.copy.Root, 0o755); err != nil || r.Project.HoldsHome(r.Project.Root) {
		return err // a tool can be recorded from anywhere, in an empty folder
	}
	var state []fs.FileInfo
	for _, dir := range []string{r.Dirs.Data, r.Dirs.Cache, r.Dirs.State} {
		if info, err := os.Stat(dir); err == nil {
			state = append(state, info)
		}
	}
	return filetree.Copy(r.copy.Root, r.Project.Root, func(_ string, entry fs.DirEntry) bool {
		info, err := entry.Info()
		return err != nil || slices.Contains(neverCopied, entry.Name()) ||
			slices.ContainsFunc(state, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) })
	})
}

func (r *recording) run(ctx context.Context) (*Outcome, error) {
	j := grantlessJob(r.Session, "recording", r.copy.Root, sandbox.Stdio{os.Stdin, r.Stdout, os.Stderr})
	defer j.box.Close()
	j.args, j.noScripts = r.Args, true

	// With what is already approved in place, the package manager asks only about what changes.
	// A lockfile that is broken or refused is what the command may be about to mend.
	lockfiles, _ := r.Lockfiles()
	for _, lock := range lockfiles {
		_, verified, err := r.Lookup(lock)
		if err != nil || r.Manifest != "" {
			continue
		}
		a := session.Approval{Lockfile: lock, Manifest: verified}
		snapshot, err := r.Snapshot(ctx, a, nil, false)
		if err != nil {
			return nil, err
		}
		defer snapshot.Close()
		j.approvals, j.trees = append(j.approvals, a), append(j.trees, &Tree{Snapshot: snapshot, eco: a.Ecosystem, dir: a.Dir})
	}
	for _, eco := range all.Ecosystems {
		dir := r.Project.Dir
		for _, lock := range lockfiles {
			if lock.Ecosystem == eco {
				dir = lock.Dir
			}
		}
		checker, err := r.Checker(eco, dir, r.inCopy(dir))
		if err != nil {
			return nil, err
		}
		r.catalogs[eco] = newRecorder(checker)
	}
	j.catalog = func(eco ecosystem.Ecosystem, approved gate.Catalog) gate.Catalog {
		r.catalogs[eco].Catalog = approved
		return r.catalogs[eco]
	}
	j.explain = func(ask ecosystem.Ask) error {
		for _, catalog := range r.catalogs {
			if reason := catalog.explain(ask); reason != nil {
				return reason
			}
		}
		return nil
	}
	return j.execute()
}

func (r *recording) approveFetched(ctx context.Context) (session.Approval, error) {
	for _, eco := range all.Ecosystems {
		catalog := r.catalogs[eco]
		if request := catalog.checker.Recorded(r.Manifest, catalog.consulted()); len(request.Pins) > 0 {
			request.Notes = catalog.heldBack()
			return r.Decide(ctx, catalog.checker, request, r.Consent)
		}
	}
	return session.Approval{}, problem.Fail("the command fetched no package, so there is nothing to approve")
}

func (r *recording) approveLockfiles(ctx context.Context, before declaring) (approvals []session.Approval, err error) {
	if !linkFree(r.copy.Root, r.Project.Relative(r.Project.Dir)) {
		return nil, errors.New("the command replaced the folder it was started in")
	}
	lockfiles, err := r.copy.Lockfiles(r.Policy.Limits.Document)
	if err != nil {
		return nil, err
	}
	if len(lockfiles) == 0 {
		return nil, problem.Fail("the command left no lockfile in or above the current folder").Hint("for a project in another folder, use -C").
			Hint("to approve what it fetches under a name: provgate approve --manifest NAME -- COMMAND")
	}
	after, err := readDeclaring(r.copy.Root, r.Policy.Limits.Document)
	if err != nil {
		return nil, err
	}
	notes := after.describeChanges(before)
	for _, lock := range lockfiles {
		request, err := lock.Ecosystem.Read(lock)
		if err != nil {
			return nil, err
		}
		catalog, dir := r.catalogs[lock.Ecosystem], filepath.Join(r.Project.Root, r.copy.Relative(lock.Dir))
		checker := catalog.checker
		if checker.Dir != dir {
			if checker, err = r.Checker(lock.Ecosystem, dir, lock.Dir); err != nil {
				return nil, err
			}
		}
		request.Notes, notes = slices.Concat(request.Notes, catalog.heldBack(), catalog.unlocked(request), notes), nil
		approval, err := r.Decide(ctx, checker, request, r.Consent)
		if err != nil {
			return nil, err
		}
		approvals = append(approvals, approval)
	}
	return approvals, after.writeChanges(r.Project.Root, before)
}
