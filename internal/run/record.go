package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/internal/view"
	"github.com/provgate/provgate/manifest"
)

// RecordOptions are the arguments of provgate approve -- COMMAND.
type RecordOptions struct {
	Args []string
	// Manifest, if set, is the name to approve what was fetched under. Otherwise the lockfiles are approved.
	Manifest string
	Consent  bool
	Stdout   *os.File
	// Ran hears how the command ended, before anything is asked.
	Ran func(*job.Outcome)
	// asker, if set, is the profile of a run that asked for this. Nothing is then asked unless something has changed.
	asker *policy.Profile
}

// A recording is a command running on a copy of the project, with a gate that approves as it goes.
type recording struct {
	session *session.Session
	RecordOptions
	workshop  *job.Workshop
	copy      project.Project
	recorders map[ecosystem.Ecosystem]*job.Recorder
	// overlay is set while the copy lacks some of the project.
	overlay *job.Overlay
	// repositories are those that the user has agreed to contact.
	repositories []upstream.Repository
}

func newRecording(s *session.Session, o RecordOptions, isBuild bool) (*recording, error) {
	isProject := !s.Project.HoldsHome(s.Project.Root)
	if !isProject && o.Manifest == "" {
		return nil, problem.Fail("%s is no project folder", s.Project.Root).Hint("change to a project's folder, or name one with -C")
	}
	w, err := job.NewWorkshop(s, s.Project.Dir)
	if err != nil {
		return nil, err
	}
	if o.asker != nil && len(o.asker.Hidden) > 0 {
		w.Hides = o.asker.Hides(s.Project.Root, s.Project.Home)
	}
	r := &recording{session: s, RecordOptions: o, workshop: w, recorders: map[ecosystem.Ecosystem]*job.Recorder{}}
	r.copy = project.Project{Root: w.StandIn, Dir: w.Inside(s.Project.Dir)}
	// A tool can be recorded from anywhere, in an empty folder.
	if !isProject {
		return r, nil
	}
	if err := r.copyProject(isBuild); err != nil {
		w.Close()
		return nil, err
	}
	return r, nil
}

// Record runs a command with no grants on a throwaway copy of the project, and
// approves what it locked or fetched. If the command fails, nothing is approved.
func Record(ctx context.Context, s *session.Session, o RecordOptions) (*job.Outcome, []session.Approval, error) {
	if !o.Consent && !s.UI.Interactive() {
		return nil, nil, problem.Refuse("the recording: there is no terminal to ask on afterwards").Hint("to approve it unasked, add --yes")
	}
	if err := s.UseRuntimesToRecord(o.Args); err != nil {
		return nil, nil, err
	}
	r, err := newRecording(s, o, recordsBuild(o.Args))
	if err != nil {
		return nil, nil, err
	}
	defer r.workshop.Close()
	declared, err := readDeclaring(r.copy.Root, s.Policy.Limits.Document)
	if err != nil {
		return nil, nil, err
	}
	// With what is already approved in place, the package manager asks only about what changes.
	// A lockfile that is broken or refused is what the command may be about to mend.
	lockfiles, _ := s.Lockfiles()
	approvals, err := r.approvedBefore(ctx, lockfiles)
	if err != nil {
		return nil, nil, err
	}
	outcome, err := r.run(ctx, sandbox.Stdio{os.Stdin, o.Stdout, os.Stderr}, prepare.Options{Plain: true}, approvals, lockfiles,
		all.Ecosystems)
	if err != nil {
		return nil, nil, err
	}
	o.Ran(outcome)
	if outcome.Status != 0 {
		return outcome, nil, nil
	}
	if o.Manifest != "" {
		approval, err := r.approveFetched(ctx)
		return outcome, []session.Approval{approval}, err
	}
	approvals, err = r.approveLockfiles(ctx, declared)
	if err == nil {
		request{Dir: s.Project.Dir, Command: o.Args}.withdraw(s)
	}
	return outcome, approvals, err
}

// approvedBefore returns what is mounted in the recording. The tool that the command names is approved first, since it must run.
func (r *recording) approvedBefore(ctx context.Context, lockfiles []ecosystem.Lockfile) (approvals []session.Approval, err error) {
	if r.Manifest != "" {
		return nil, nil
	}
	named := slices.DeleteFunc(slices.Clone(lockfiles), func(lock ecosystem.Lockfile) bool {
		return lock.Tool == "" || lock.Aside || !mentions(r.Args, lock.Ecosystem) || isIdleWrapper(lock, r.Args)
	})
	if _, err := admit.Project(ctx, r.session, named, admit.Wish{Consent: r.Consent}); err != nil {
		return nil, err
	}
	return approvedAmong(r.session, lockfiles), nil
}

// run lets the command have whatever passes the checks in the recorded ecosystems, and what is approved in the others.
func (r *recording) run(
	ctx context.Context, stdio sandbox.Stdio, how prepare.Options, approvals []session.Approval, lockfiles []ecosystem.Lockfile,
	recorded []ecosystem.Ecosystem,
) (_ *job.Outcome, err error) {
	trees, err := prepare.Trees(ctx, r.session, approvals, how)
	if err != nil {
		return nil, err
	}
	defer trees.Close()
	for _, eco := range recorded {
		nearest := ecosystem.Lockfile{Ecosystem: eco, Dir: r.session.Project.Dir}
		for _, lock := range lockfiles {
			if lock.Ecosystem == eco && lock.IsLockfile() && (!lock.Aside || eco.Traits().Recorded) {
				nearest = lock
			}
		}
		nearest.Recorded = [][]string{r.Args}
		r.recorders[eco] = job.NewRecorder(func() (*approve.Checker, error) {
			checker, err := admit.NewChecker(r.session, nearest, r.workshop.Inside(nearest.Dir))
			if err != nil || nearest.File == "" || r.Manifest != "" {
				return checker, err
			}
			if request, unusable := nearest.Request(); unusable == nil {
				err = checker.Expect(request)
			}
			return checker, err
		})
	}
	if err := r.askAboutRepositories(recorded, approvals); err != nil {
		return nil, err
	}
	git := job.Git{Repositories: r.repositories, Submodules: r.Consent}
	return r.runOnCopy(job.Spec{
		Args:    r.Args,
		Stdio:   stdio,
		Profile: r.profile(),
		Sees:    view.Contents{StandIn: r.copy.Root, Trees: trees, Toolchains: r.readable(), Locale: true},
		Gate:    job.Gate{Approved: approvals, Serves: job.OwnPackages, Recorded: r.recorders, Git: git},
		Scripts: job.NoScripts,
	})
}

// askAboutRepositories comes before the command, which has the terminal afterwards. One that names a tool gets only that tool's.
// Those that the project's approved lockfiles hold need no question.
func (r *recording) askAboutRepositories(recorded []ecosystem.Ecosystem, approvals []session.Approval) error {
	mentioned := slices.DeleteFunc(slices.Clone(recorded), func(eco ecosystem.Ecosystem) bool { return !mentions(r.Args, eco) })
	if len(mentioned) > 0 {
		recorded = mentioned
	}
	contacts := &approve.Contacts{Consent: r.Consent}
	for _, a := range approvals {
		contacts.Agreed = append(contacts.Agreed, pinnedRepositories(a.Manifest)...)
	}
	for _, eco := range recorded {
		r.repositories = append(r.repositories, admit.NamedRepositories(r.session, eco, r.Args, r.copy.Root)...)
	}
	return admit.AgreeToContact(r.session, contacts, "the command", r.repositories)
}

func pinnedRepositories(approved *manifest.Verified) (pinned []upstream.Repository) {
	packages, _ := approved.Packages() // without them, the user is asked
	for _, p := range packages {
		if fetch.FromGit(p) {
			pinned = append(pinned, upstream.RepositoryOf(p.URL))
		}
	}
	return pinned
}

func (r *recording) fetchedAny() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.recorders)), (*job.Recorder).FetchedAny)
}

func (r *recording) approveFetched(ctx context.Context) (session.Approval, error) {
	for _, eco := range all.Ecosystems {
		if recorder := r.recorders[eco]; recorder.FetchedAny() {
			checker, _ := recorder.Checker() // it has let something through
			request := admit.Recording{Checker: checker, Name: r.Manifest, Consulted: recorder.Consulted(), Notes: recorder.HeldBack()}
			return admit.Approve(ctx, r.session, request, r.Consent)
		}
	}
	return session.Approval{}, problem.Fail("the command fetched no package, so there is nothing to approve")
}

// recordedInto picks the lockfiles that get what was recorded for an ecosystem: the nearest, or else all that lie aside.
func (r *recording) recordedInto(eco ecosystem.Ecosystem, lockfiles []ecosystem.Lockfile) []ecosystem.Lockfile {
	if len(eco.Traits().Lockfiles) == 0 {
		return []ecosystem.Lockfile{r.session.Project.Implicit(eco)}
	}
	own := slices.DeleteFunc(slices.Clone(lockfiles), func(lock ecosystem.Lockfile) bool { return lock.Ecosystem != eco || lock.Tool != "" })
	if last := len(own) - 1; last >= 0 && !own[last].Aside {
		return own[last:]
	}
	return own
}

// pending picks the lockfiles that the command has changed or fetched for, or else the nearest.
func (r *recording) pending(lockfiles []ecosystem.Lockfile) (pending []ecosystem.Lockfile) {
	var nearest []ecosystem.Lockfile
	for _, lock := range lockfiles {
		// A project that keeps no lockfile is resolved only if the command has worked on it.
		if lock.Ecosystem.Traits().Recorded || lock.Tool != "" || (lock.Declared && !r.recorders[lock.Ecosystem].Used()) {
			continue
		}
		if _, _, err := r.session.Lookup(lock); err != nil && !r.session.LeaveOut(lock, err) {
			pending = append(pending, lock)
		} else if err == nil && (len(nearest) == 0 || r.recorders[lock.Ecosystem].Used() || !r.recorders[nearest[0].Ecosystem].Used()) {
			nearest = []ecosystem.Lockfile{lock}
		}
	}
	for _, eco := range all.Ecosystems {
		if eco.Traits().Recorded && (r.recorders[eco].Used() || mentions(r.Args, eco)) {
			pending = append(pending, r.recordedInto(eco, lockfiles)...)
		}
	}
	if len(pending) == 0 {
		return nearest
	}
	return pending
}

func (r *recording) approveLockfiles(ctx context.Context, before declaring) (approvals []session.Approval, err error) {
	if !r.workshop.Intact() {
		return nil, errors.New("the command replaced the folder it was started in")
	}
	lockfiles, err := r.lockfilesInCopy()
	if err != nil {
		return nil, err
	}
	if lockfiles = r.pending(lockfiles); len(lockfiles) == 0 {
		return nil, problem.Fail("the command left no lockfile in the project").Hint("for a project in another folder, use -C").
			Hint("to approve what it fetches under a name: provgate approve --manifest NAME -- COMMAND")
	}
	after, err := readDeclaring(r.copy.Root, r.session.Policy.Limits.Document)
	if err != nil {
		return nil, err
	}
	after.dropOutput(before)
	notes := after.describeChanges(before)
	var proposed problem.List
	for _, lock := range lockfiles {
		dir := lock.Dir
		if lock.Root == r.copy.Root {
			dir = filepath.Join(r.session.Project.Root, r.copy.Relative(lock.Dir))
		}
		if _, _, err := r.session.Lookup(lock); err == nil && r.asker != nil && len(after.changed(before)) == 0 {
			continue
		}
		approval, err := r.decide(ctx, lock, dir, notes, true)
		if admit.Proposed(err) {
			proposed = append(proposed, err) // its signers will need the lockfile
		} else if err != nil {
			return nil, err
		}
		approvals = append(approvals, approval)
		notes = nil
	}
	return approvals, cmp.Or(after.writeChanges(r.session.Project.Root, before), admit.Together(proposed))
}

// decide approves a lockfile, which belongs in dir, after the command has run.
func (r *recording) decide(
	ctx context.Context, lock ecosystem.Lockfile, dir string, notes []string, succeeded bool,
) (a session.Approval, err error) {
	recorder := r.recorders[lock.Ecosystem]
	checker, err := recorder.Checker()
	if err != nil {
		return a, err
	}
	notes = slices.Concat(recorder.HeldBack(), recorder.Unlocked(lock), notes)
	if lock.Ecosystem.Traits().Recorded {
		lock.Recorded = [][]string{r.Args}
		recording := admit.Recording{Checker: checker, Lock: lock, Consulted: recorder.Consulted(), Notes: notes}
		if succeeded {
			recording.Commands = [][]string{r.Args}
		}
		return admit.Approve(ctx, r.session, recording, r.Consent)
	}
	// Only consent can let the command's other changes into the project.
	if _, _, lookup := r.session.Lookup(lock); admit.Coverable(r.session, lock, lookup) {
		if a.Manifest, err = admit.Covered(ctx, r.session, lock, dir); err == nil {
			a.Lockfile = lock
			return a, admit.AgreeToNotes(r.session, a.Manifest.Summary().Name, notes, r.Consent)
		}
	}
	if checker.Dir != dir || checker.Lockfile != lock.File {
		if checker, err = admit.NewChecker(r.session, ecosystem.Lockfile{Ecosystem: lock.Ecosystem, Dir: dir, File: lock.File},
			lock.Dir); err != nil {
			return a, err
		}
	}
	checker.Contacts().Agreed = r.repositories
	return admit.Approve(ctx, r.session, admit.Lockfile{Lockfile: lock, Checker: checker, Notes: notes}, r.Consent)
}
