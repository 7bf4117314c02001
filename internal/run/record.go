package run

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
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
	work      string
	discard   func()
	copy      project.Project
	recorders map[ecosystem.Ecosystem]*recorder
}

func newRecording(s *session.Session, o RecordOptions) (r *recording, err error) {
	if s.Project.HoldsHome(s.Project.Root) && o.Manifest == "" {
		return nil, problem.Fail("%s is no project folder", s.Project.Root).Hint("change to a project's folder, or name one with -C")
	}
	r = &recording{Session: s, RecordOptions: o, recorders: map[ecosystem.Ecosystem]*recorder{}}
	if r.work, r.discard, err = Throwaway(s); err != nil {
		return nil, err
	}
	r.copy.Root = filepath.Join(r.work, "copy", filepath.Base(s.Project.Root))
	r.copy.Dir = r.inCopy(s.Project.Dir)
	// A tool can be recorded from anywhere, in an empty folder.
	if err = os.MkdirAll(r.copy.Root, 0o755); err == nil && !s.Project.HoldsHome(s.Project.Root) {
		err = copyProject(s, r.copy.Root, s.Project.Root)
	}
	if err != nil {
		r.discard()
	}
	return r, err
}

// Record runs a command with no grants on a throwaway copy of the project, and
// approves what it locked or fetched. If the command fails, nothing is approved.
func Record(ctx context.Context, s *session.Session, o RecordOptions) (*Outcome, []session.Approval, error) {
	r, err := newRecording(s, o)
	if err != nil {
		return nil, nil, err
	}
	defer r.discard()
	declared, err := readDeclaring(r.copy.Root, s.Policy.Limits.Document)
	if err != nil {
		return nil, nil, err
	}
	// With what is already approved in place, the package manager asks only about what changes.
	// A lockfile that is broken or refused is what the command may be about to mend.
	lockfiles, _ := s.Lockfiles()
	var approvals []session.Approval
	for _, lock := range lockfiles {
		if _, verified, err := s.Lookup(lock); err == nil && o.Manifest == "" {
			approvals = append(approvals, session.Approval{Lockfile: lock, Manifest: verified})
		}
	}
	outcome, err := r.run(ctx, sandbox.Stdio{os.Stdin, o.Stdout, os.Stderr}, preparation{Session: s, plain: true}, approvals, lockfiles, all.Ecosystems)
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
	approvals, err = r.approveLockfiles(ctx, declared)
	return outcome, approvals, err
}

func (r *recording) inCopy(path string) string {
	return filepath.Join(r.copy.Root, r.Project.Relative(path))
}

// copyProject leaves out history, what tools have generated, and provgate's own folders and keys.
func copyProject(s *session.Session, to, from string) error {
	secret := s.Secrets()
	return filetree.Copy(to, from, func(name string, entry fs.DirEntry) bool {
		info, err := entry.Info()
		return err != nil || secret(info) || entry.Name() == ".git" || (!entry.Type().IsRegular() && project.Generated(filepath.Join(from, name)))
	})
}

// run lets the command have whatever passes the checks in the recorded ecosystems, and what is approved in the others.
func (r *recording) run(ctx context.Context, stdio sandbox.Stdio, p preparation, approvals []session.Approval, lockfiles []ecosystem.Lockfile, recorded []ecosystem.Ecosystem) (_ *Outcome, err error) {
	j := grantlessJob(r.Session, "recording", r.copy.Root, stdio)
	defer j.box.Close()
	j.args, j.approvals = r.Args, approvals
	j.trees, err = p.trees(ctx, approvals)
	defer j.trees.Close()
	if err != nil {
		return nil, err
	}
	for _, eco := range recorded {
		nearest := ecosystem.Lockfile{Ecosystem: eco, Dir: r.Project.Dir}
		for _, lock := range lockfiles {
			if lock.Ecosystem == eco && (!lock.Aside || eco.Traits().Recorded) {
				nearest = lock
			}
		}
		r.recorders[eco] = newRecorder(func() (*approve.Checker, error) {
			checker, err := r.Checker(nearest, r.inCopy(nearest.Dir))
			if err != nil || nearest.File == "" || r.Manifest != "" {
				return checker, err
			}
			if request, unusable := eco.Read(nearest); unusable == nil {
				err = checker.Expect(request)
			}
			return checker, err
		})
	}
	j.record(r.recorders)
	return j.execute()
}

func (r *recording) fetchedAny() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.recorders)), (*recorder).fetchedAny)
}

func (r *recording) approveFetched(ctx context.Context) (session.Approval, error) {
	for _, eco := range all.Ecosystems {
		if recorder := r.recorders[eco]; recorder.fetchedAny() {
			request := admit.Recording{Checker: recorder.checker, Name: r.Manifest, Consulted: recorder.consulted(), Notes: recorder.heldBack()}
			return admit.Approve(ctx, r.Session, request, r.Consent)
		}
	}
	return session.Approval{}, problem.Fail("the command fetched no package, so there is nothing to approve")
}

// recordedInto picks the lockfiles that get what was recorded for an ecosystem: the nearest, or else all that lie aside.
func (r *recording) recordedInto(eco ecosystem.Ecosystem, lockfiles []ecosystem.Lockfile) []ecosystem.Lockfile {
	if len(eco.Traits().Lockfiles) == 0 {
		return []ecosystem.Lockfile{r.Project.Implicit(eco)}
	}
	own := slices.DeleteFunc(slices.Clone(lockfiles), func(lock ecosystem.Lockfile) bool { return lock.Ecosystem != eco })
	if last := len(own) - 1; last >= 0 && !own[last].Aside {
		return own[last:]
	}
	return own
}

// pending picks the lockfiles that the command has changed or fetched for, or else the nearest.
func (r *recording) pending(lockfiles []ecosystem.Lockfile) (pending []ecosystem.Lockfile) {
	var nearest []ecosystem.Lockfile
	for _, lock := range lockfiles {
		if lock.Ecosystem.Traits().Recorded {
			continue
		}
		if _, _, err := r.Lookup(lock); err != nil && !r.LeaveOut(lock, err) {
			pending = append(pending, lock)
		} else if err == nil && (len(nearest) == 0 || r.recorders[lock.Ecosystem].used() || !r.recorders[nearest[0].Ecosystem].used()) {
			nearest = []ecosystem.Lockfile{lock}
		}
	}
	for _, eco := range all.Ecosystems {
		if eco.Traits().Recorded && (r.recorders[eco].used() || mentions(r.Args, eco)) {
			pending = append(pending, r.recordedInto(eco, lockfiles)...)
		}
	}
	if len(pending) == 0 {
		return nearest
	}
	return pending
}

func (r *recording) approveLockfiles(ctx context.Context, before declaring) (approvals []session.Approval, err error) {
	if !linkFree(r.copy.Root, r.Project.Relative(r.Project.Dir)) {
		return nil, errors.New("the command replaced the folder it was started in")
	}
	lockfiles, err := r.copy.Lockfiles(r.copy.Search(r.work, true), r.Policy.Limits.Document, func(ecosystem.Lockfile, error) {})
	if err != nil {
		return nil, err
	}
	if lockfiles = r.pending(lockfiles); len(lockfiles) == 0 {
		return nil, problem.Fail("the command left no lockfile in the project").Hint("for a project in another folder, use -C").
			Hint("to approve what it fetches under a name: provgate approve --manifest NAME -- COMMAND")
	}
	after, err := readDeclaring(r.copy.Root, r.Policy.Limits.Document)
	if err != nil {
		return nil, err
	}
	after.dropOutput(before)
	notes := after.describeChanges(before)
	var proposed problem.List
	for _, lock := range lockfiles {
		dir := lock.Dir
		if lock.Root == r.copy.Root {
			dir = filepath.Join(r.Project.Root, r.copy.Relative(lock.Dir))
		}
		approval, err := r.decide(ctx, lock, dir, notes, true)
		if session.Proposed(err) {
			proposed = append(proposed, err) // its signers will need the lockfile
		} else if err != nil {
			return nil, err
		}
		approvals, notes = append(approvals, approval), nil
	}
	return approvals, cmp.Or(after.writeChanges(r.Project.Root, before), proposed.Err())
}

// decide approves a lockfile, which belongs in dir, after the command has run.
func (r *recording) decide(ctx context.Context, lock ecosystem.Lockfile, dir string, notes []string, succeeded bool) (a session.Approval, err error) {
	recorder := r.recorders[lock.Ecosystem]
	checker, err := recorder.open()
	if err != nil {
		return a, err
	}
	notes = slices.Concat(recorder.heldBack(), recorder.unlocked(lock), notes)
	if lock.Ecosystem.Traits().Recorded {
		recording := admit.Recording{Checker: checker, Lock: lock, Consulted: recorder.consulted(), Notes: notes}
		if succeeded {
			recording.Commands = [][]string{r.Args}
		}
		return admit.Approve(ctx, r.Session, recording, r.Consent)
	}
	if checker.Dir != dir || checker.Lockfile != lock.File {
		if checker, err = r.Checker(ecosystem.Lockfile{Ecosystem: lock.Ecosystem, Dir: dir, File: lock.File}, lock.Dir); err != nil {
			return a, err
		}
	}
	return admit.Approve(ctx, r.Session, admit.Lockfile{Lockfile: lock, Checker: checker, Notes: notes}, r.Consent)
}
