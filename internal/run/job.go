package run

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// A job is one sandbox: a user's command, a recording, or install scripts.
type job struct {
	*session.Session
	box       *sandbox.Sandbox
	args      []string
	dir       string
	profile   policy.Profile
	approvals []session.Approval
	trees     Trees
	image     *image
	ports     []uint16
	fresh     bool
	untraced  bool
	strict    bool

	// plugin names the one that the job runs, if any.
	plugin string
	// standIn, if set, is the folder that the job sees at the project's path.
	standIn string
	env     []string
	// home replaces the real home's path inside, and owner the project and profile as whose the private home is.
	home, owner string
	// user, if set, is who the command is. The sandbox must come from NewEmpty.
	user *sandbox.User
	// adjust has the last word on the view. watch is called as the command starts, and its result once that has ended.
	adjust func(*view) error
	watch  func(*view) (stop func())
	// toolchains are host folders to show, beside those on PATH.
	toolchains []string
	// recorders stand in for manifests in the ecosystems that are being recorded.
	recorders map[ecosystem.Ecosystem]*recorder
	// A job that is sealing runs install scripts, and notes in downloads what they fetched.
	sealing   bool
	downloads sync.Map
	// typed says that the user chose the command.
	typed bool
	// noScripts skips even the install scripts that the policy allows.
	noScripts bool
	// analysis, if set, observes a suspect package, and every install script runs.
	analysis *analysis

	// watched are the paths that the host's git opens.
	watched  []string
	cleanups []func()
	kept     *home.Home // nil if the home is thrown away
	log      *runlog.Recorder
	gate     *gate.Gate
	runsc    *sandbox.Runsc
	programs map[string][]sandbox.FileID // by command grant
	// packageStatus is the exit status owed for a package that an installer did not get.
	packageStatus atomic.Int32
}

// packageFailed lets a refusal outrank a failure to fetch.
func (j *job) packageFailed(reason error) {
	if problem.Refused(reason) {
		j.packageStatus.Store(StatusRefused)
	} else {
		j.packageStatus.CompareAndSwap(0, StatusFailed)
	}
}

// grantless reports whether the job sees a stand-in, and so nothing of the user's.
func (j *job) grantless() bool { return j.standIn != "" }

func (j *job) record(recorders map[ecosystem.Ecosystem]*recorder) {
	j.recorders, j.noScripts = recorders, true
}

func (j *job) who() sandbox.User {
	switch {
	case j.user != nil:
		return *j.user
	case j.image != nil:
		return sandbox.User{UID: j.image.UID, GID: j.image.GID}
	}
	return sandbox.Self()
}

func (j *job) later(cleanup func()) { j.cleanups = append(j.cleanups, cleanup) }

func (j *job) execute() (*Outcome, error) {
	defer func() {
		j.box.Close() // first: a mount point must not go while a process is left
		for _, cleanup := range slices.Backward(j.cleanups) {
			cleanup()
		}
	}()
	if err := j.chooseRuntime(); err != nil {
		return nil, err
	}
	authority, err := gate.NewAuthority()
	if err != nil {
		return nil, err
	}
	view, err := j.view(authority)
	if err != nil {
		return nil, err
	}
	watching := view.startWatch()
	root := &chain{job: j, rights: j.profile.Rights(), starts: j.profile.Rights()}
	spec := sandbox.Spec{
		Args: j.args, Env: view.environment(), Dir: view.dir, Mounts: view.mounts, Chain: root, LimitsPrograms: j.profile.LimitsPrograms(),
		Syscalls: j.profile.Syscalls, Time: j.profile.Time, Memory: j.profile.Memory, Processes: j.profile.Processes,
	}
	spec.User, spec.System = j.who(), j.image == nil
	spec.Runsc, spec.FirstProgramOnly = j.runsc, j.runsc != nil && j.firstProgramOnly()
	if j.untraced {
		spec.Chain = nil
	}
	if err := j.box.Enter(spec); err != nil {
		return nil, err
	}
	j.identifyPrograms(view)
	if err := j.openGate(authority, root); err != nil {
		return nil, err
	}
	defer j.gate.Close()
	if j.log, err = runlog.Start(j.Dirs.Logs(), j.header(), view.secrets); err != nil {
		return nil, err
	}

	before := watching()
	stopWatching := func() {}
	if j.watch != nil {
		stopWatching = j.watch(view)
	}
	result, runErr := j.box.Run()
	stopWatching()
	j.noteChanges(before)
	newSkips := j.noteSkips(view.private)
	switch {
	case runErr != nil:
		result.Status = StatusFailed
	// npm drops a refused optional package and exits 0.
	case j.packageStatus.Load() != 0:
		result.Status = int(j.packageStatus.Load())
	case j.strict && j.log.Refused():
		result.Status = StatusRefused
	}
	log, logErr := j.log.Finish(result.Status)
	if logErr != nil { // the command has run, so its status stands
		j.UI.Notice("%v", logErr)
	}
	if runErr != nil {
		for _, line := range log.ToReview() {
			j.UI.Notice("%s", line)
		}
		return nil, runErr
	}
	if errors.Is(result.NotStarted, os.ErrNotExist) && j.image == nil && j.programHidden() {
		j.UI.Notice("%s exists on the host, but not in the sandbox; grant its folder with: provgate allow read:FOLDER", j.args[0])
	}
	return &Outcome{Result: result, Log: log, NewSkips: newSkips}, nil
}

// noteSkips logs the scripts that the snapshots lack, and reports whether the user has yet to hear of just these.
func (j *job) noteSkips(private string) (news bool) {
	var subjects []byte
	for _, t := range j.trees {
		for _, skipped := range t.skipped {
			j.log.Note(runlog.Skip, nil, skipped.subject, skipped.reason)
			subjects = fmt.Appendln(subjects, skipped.subject)
		}
	}
	path := filepath.Join(private, "skipped")
	told, _ := os.ReadFile(path)
	if news = !bytes.Equal(told, subjects); news {
		durable.Remember(path, subjects)
	}
	return news
}

func (j *job) header() runlog.Run {
	header := runlog.Run{
		Project: j.Project.Root, Profile: j.profile.Name, Command: j.args,
		Policy: string(manifest.Sum(j.Repo.Policy())), Gaps: sandbox.Gaps(),
	}
	if j.runsc != nil {
		header.Runtime, header.Gaps = policy.RuntimeRunsc+" "+j.runsc.Digest, j.runscGaps()
	} else if j.untraced {
		header.Gaps = append(header.Gaps, "untraced: no process tree, and the gate hands out no packages")
	}
	for _, a := range j.approvals {
		summary := a.Manifest.Summary()
		used := runlog.Manifest{Name: summary.Name, Key: summary.Key, Digest: string(a.Manifest.Digest()), Packages: summary.Count}
		for _, t := range j.trees {
			if slices.Contains(t.manifests, a.Manifest) {
				used.Snapshot = string(t.Digest())
			}
		}
		header.Manifests = append(header.Manifests, used)
	}
	if j.image != nil {
		summary := j.image.approval.Summary()
		header.Manifests = append(header.Manifests, runlog.Manifest{
			Name: summary.Name, Key: summary.Key, Digest: string(j.image.approval.Digest()), Snapshot: string(j.image.Digest()), Packages: summary.Count,
		})
	}
	return header
}
