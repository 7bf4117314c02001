package job

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/internal/view"
)

// A job is a Spec while it runs.
type job struct {
	Spec
	session *session.Session
	// lockfiles are those of Gate.Approved.
	lockfiles []ecosystem.Lockfile
	// named returns the repositories that those name.
	named    func() []upstream.Repository
	view     *view.View
	kept     *home.Home // nil if the home is thrown away
	home     string     // the private home's folder on the host
	log      *runlog.Recorder
	gate     *gate.Gate
	supply   *supply
	programs map[string][]sandbox.FileID // by command grant
	layered  []ecosystem.Ecosystem
	// packageStatus is the exit status owed for a package that an installer did not get.
	packageStatus atomic.Int32
}

// NewBox makes a sandbox's namespaces in the background. One for an image or another user starts without the host's system folders.
func NewBox(stdio sandbox.Stdio, empty bool) *sandbox.Sandbox {
	if empty {
		return sandbox.NewEmpty(stdio)
	}
	return sandbox.New(stdio)
}

// Run runs a sandbox to its end. A command that fails is no error.
func Run(s *session.Session, spec Spec) (outcome *Outcome, err error) {
	j := &job{Spec: spec, session: s}
	for _, a := range spec.Gate.Approved {
		j.lockfiles = append(j.lockfiles, a.Lockfile)
	}
	j.named = sync.OnceValue(j.namedRepositories)
	if j.Box == nil {
		j.Box = NewBox(spec.Stdio, spec.Sees.Image != nil || spec.Sees.User != nil)
	}
	defer j.Box.Close()
	if j.Runsc, err = Check(s, spec); err != nil {
		return nil, err
	}
	if j.Runsc != spec.Runsc {
		defer j.Runsc.Close()
	}
	j.Untraced = j.Untraced || j.Runsc != nil

	private, release, err := j.openHome()
	if err != nil {
		return nil, err
	}
	defer release()
	j.home = filepath.Join(private, home.Folder)
	authority, err := gate.NewAuthority()
	if err != nil {
		return nil, err
	}
	if j.view, err = j.plan(private, authority); err != nil {
		return nil, err
	}
	defer j.view.Close()
	defer j.Box.Close() // before the view: a mount point must not go while a process is left
	if err := j.clearHome(); err != nil {
		return nil, err
	}
	if j.Planned != nil {
		if err := j.Planned(j.view.Mounts); err != nil {
			return nil, err
		}
	}
	return j.execute(private, authority)
}

func (j *job) plan(private string, authority *gate.Authority) (*view.View, error) {
	s := j.session
	inUse := slices.DeleteFunc(slices.Clone(all.Ecosystems), func(eco ecosystem.Ecosystem) bool {
		return j.Gate.Recorded[eco] == nil && len(approvalsOf(j.Gate.Approved, eco)) == 0
	})
	j.Sees.Env = slices.Concat(j.gitVariables(), j.Sees.Env)
	planned, err := view.Plan(view.Spec{
		Contents: j.Sees, Project: s.Project, Profile: j.Profile, Policy: s.Policy, Sources: s.Sources,
		Program: j.Args[0], Path: s.Path, Private: private, Dirs: s.Dirs, Keys: s.Keys.Named,
		Lockfiles: j.lockfiles, InUse: inUse, CA: authority.PEM(), NameServer: gate.NameServer, Traced: !j.Untraced,
	})
	if err != nil {
		return nil, err
	}
	for _, notice := range planned.Notices {
		s.UI.Notice("%s", notice)
	}
	for _, folder := range planned.Unverified {
		if j.Plugin == "" {
			s.UI.Notice("%s is the host's own and is not verified; no lockfile that this run uses lies beside it", folder)
		}
	}
	return planned, nil
}

func (j *job) execute(private string, authority *gate.Authority) (_ *Outcome, err error) {
	// The project is looked at while the sandbox is being built.
	watching := func() *project.Watch { return nil }
	if j.view.Watch != nil {
		watching = sync.OnceValue(j.view.Watch)
		go watching()
	}
	root := &chain{job: j, rights: j.Profile.Rights(), starts: j.Profile.Rights(), follower: j.Follower}
	// So is the log started.
	var logErr error
	var logging sync.WaitGroup
	logging.Go(func() { j.log, logErr = runlog.Start(j.session.Dirs.Logs(), j.header(), j.view.Secrets) })
	if err = cmp.Or(j.enter(root), j.view.Noted()); err == nil {
		j.identifyPrograms()
		err = j.openGate(authority, root)
	}
	logging.Wait()
	if err != nil && logErr == nil {
		j.log.Discard()
	}
	if err != nil {
		return nil, err
	}
	defer j.gate.Close()
	if logErr != nil {
		return nil, logErr
	}

	before := watching()
	if j.Observer != nil {
		j.Observer.Begin(j.log, j.gate.LookedUp)
	}
	stopFollowing := followPorts(j)
	result, runErr := j.Box.Run()
	stopFollowing()
	if j.Observer != nil {
		j.Observer.End()
	}
	if before != nil {
		j.noteChanges(before)
	}
	return j.conclude(&Outcome{Result: result, NewSkips: j.noteSkips(private), Downloads: j.supply.downloaded()}, runErr)
}

func (j *job) enter(root *chain) error {
	spec := sandbox.Spec{
		Args: j.Args, Env: j.view.Env, Dir: j.view.Dir, Mounts: j.view.Mounts, User: j.view.User, System: j.Sees.Image == nil,
		LimitsPrograms: j.Profile.LimitsPrograms(), Syscalls: j.Profile.Syscalls,
		Time: j.Profile.Time, Memory: j.Profile.Memory, Processes: j.Profile.Processes,
		KeepsOutput: j.Explains, Runsc: j.Runsc, FirstProgramOnly: j.Runsc != nil && j.FirstProgramOnly,
	}
	if !j.Untraced {
		spec.Chain = root
		spec.Awaited = sandbox.Awaited{Names: j.view.AwaitedNames(), Making: func(path string) { mountAwaited(j, path) }}
	}
	return j.Box.Enter(spec)
}

// conclude settles the exit status, and finishes the log.
func (j *job) conclude(outcome *Outcome, runErr error) (*Outcome, error) {
	ui := j.session.UI
	switch {
	case runErr != nil:
		outcome.Status = problem.StatusFailed
	// npm drops a refused optional package and exits 0.
	case j.packageStatus.Load() != 0:
		outcome.Status = int(j.packageStatus.Load())
	case j.Strict && j.log.Refused():
		outcome.Status = problem.StatusRefused
	}
	if outcome.endedBadly() {
		outcome.Output = colours().ReplaceAll(outcome.Output, nil)
		outcome.ReadOnly = j.readOnlyCause(outcome.Output)
	}
	var logErr error
	if outcome.Log, logErr = j.log.Finish(outcome.Status); logErr != nil { // the command has run, so its status stands
		ui.Notice("%v", logErr)
	}
	if runErr != nil {
		for _, line := range outcome.Log.ToReview() {
			ui.Notice("%s", line)
		}
		return nil, runErr
	}
	if errors.Is(outcome.NotStarted, os.ErrNotExist) && j.Sees.Image == nil && j.programHidden() {
		ui.Notice("%s exists on the host, but not in the sandbox; grant its folder with: provgate allow read:FOLDER", j.Args[0])
	}
	return outcome, nil
}

// packageFailed lets a refusal outrank a failure to fetch.
func (j *job) packageFailed(reason error) {
	if problem.Refused(reason) {
		j.packageStatus.Store(problem.StatusRefused)
	} else {
		j.packageStatus.CompareAndSwap(0, problem.StatusFailed)
	}
}
