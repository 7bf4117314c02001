package run

import (
	"context"
	"maps"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

// An attendant keeps a running sandbox's packages in step with its project, and asks the user what the programs inside cannot.
// It never has the run's --approve: that covered the project as it stood, and the command as typed.
type attendant struct {
	session *session.Session
	own     prepare.Run
	// approvals are those that the sandbox has, and opened the trees that it has been given since it started.
	approvals []session.Approval
	opened    compose.Trees
	// seen is the stamp at which the approvals were last looked up.
	seen stamp
	// awaited has a lock on each request that it has left.
	awaited map[string]*os.File
}

// A stamp changes with the trust repository, and with each file that the approvals were looked up by.
type stamp struct{ trust, files string }

// attend returns nil for a run whose packages stay as they are. The caller calls done once the sandbox has ended.
func attend(s *session.Session, o Options, own prepare.Run, approvals []session.Approval) (_ job.Attendant, done func()) {
	if !mayChange(s, own.Profile, o) {
		return nil, func() {}
	}
	own.Retry = false
	// The job reads its own session while it runs, so that one must not change.
	apart := s.In(s.Project.Root, s.Project.Dir)
	apart.Path = s.Path
	a := &attendant{session: apart, own: own, approvals: approvals, awaited: map[string]*os.File{}}
	a.seen = a.stamp()
	return a, a.close
}

func (a *attendant) close() {
	a.opened.Close()
	for _, lock := range a.awaited {
		_ = lock.Close()
	}
}

func (a *attendant) stamp() stamp {
	now := stamp{trust: a.session.Repo.Version()}
	for _, approval := range a.approvals {
		for _, name := range append(slices.Sorted(maps.Keys(approval.Others)), approval.File) {
			now.files += " " + ecosystem.Identity(filepath.Join(approval.Dir, name))
		}
	}
	return now
}

// Attend implements job.Attendant.
func (a *attendant) Attend(held *job.Held) (status int, dealt bool) {
	command, isApproval := approvalIn(held.Args)
	usesPackages := slices.ContainsFunc(all.Ecosystems, func(eco ecosystem.Ecosystem) bool { return eco.Traits().IsProgram(held.Args[0]) })
	// What an installer starts is a package's code, or a part of that installer.
	if held.Within == ecosystem.Installer || (!isApproval && !usesPackages && held.Ecosystem == nil) {
		return 0, false
	}
	if isApproval {
		return a.approve(held, command), true
	}
	if status, dealt = a.change(held); dealt {
		return status, true
	}
	// A tool that is at work may have written the lockfile itself, and goes on with the tree that it has.
	if held.Within <= ecosystem.Manager {
		a.keepUp(held)
	}
	if err := a.serveTool(held); err != nil {
		return held.Fail(err), true
	}
	return 0, false
}

// approvalIn recognises provgate approve, and returns the command that it names. Its --yes counts for nothing.
func approvalIn(args []string) (command []string, is bool) {
	if len(args) < 2 || path.Base(args[0]) != "provgate" || args[1] != "approve" {
		return nil, false
	}
	command = args[2:]
	for len(command) > 0 && (command[0] == "--yes" || command[0] == "-y") {
		command = command[1:]
	}
	if len(command) > 0 && command[0] == "--" {
		return command[1:], true
	}
	// With any other flag, the program itself says that it belongs outside.
	return command, len(command) == 0 || (command[0] != "" && command[0][0] != '-')
}

func (a *attendant) approve(held *job.Held, command []string) int {
	s, err := sessionIn(a.session, held.Dir())
	switch {
	case err != nil:
		return held.Fail(err)
	case len(command) > 0:
		return a.ask(held, s, command, shellescape.QuoteCommand(command))
	case s.UI.Interactive():
		held.Freeze(func() { err = a.refresh(held, guarded(s), true) })
	default:
		if err = a.refresh(held, s, true); problem.Refused(err) {
			err = problem.Refuse("the project: it is not approved, and there is no terminal to ask on").
				Hint("to review it, outside the sandbox: provgate approve")
		}
	}
	if err != nil {
		return held.Fail(err)
	}
	return 0
}

// change deals with a command that edits the project's dependencies.
func (a *attendant) change(held *job.Held) (status int, dealt bool) {
	if held.Ecosystem == nil || !isEdit(held.Typed) {
		return 0, false
	}
	s, err := sessionIn(a.session, held.Dir())
	if err != nil {
		return 0, false // it works elsewhere, as in /tmp
	}
	c := changeOf(s, held.Typed)
	if c == nil {
		return 0, false
	}
	stranger := c.stranger(s, approvedNow(s))
	if stranger == "" && !s.UI.Interactive() {
		return 0, false
	}
	return a.ask(held, s, c.typed, stranger), true
}

// ask has a command recorded and its result approved, or leaves a request about subject. It returns the command's status.
func (a *attendant) ask(held *job.Held, s *session.Session, command []string, subject string) (status int) {
	asked := request{Dir: s.Project.Dir, Command: command, Profile: a.own.Profile.Name}
	if !s.UI.Interactive() {
		return held.Fail(a.leave(s, asked, subject))
	}
	held.Freeze(func() {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		defer stop()
		sandbox.ResetScreen()
		s.UI.Notice("the sandbox is paused, and asks to run: %s", shellescape.QuoteCommand(command))
		if err := asked.confirm(s); err != nil {
			status = held.Fail(err)
			return
		}
		outcome, err := asked.record(ctx, s, false, os.Stderr)
		if err == nil && outcome.Status == 0 {
			err = a.refresh(held, s, false)
		}
		if err != nil {
			status = held.Fail(err)
			return
		}
		status = outcome.Status
		for _, line := range outcome.Summary() {
			s.UI.Notice("%s", line)
		}
	})
	return status
}

// leave is request.leave for a sandbox that goes on running.
func (a *attendant) leave(s *session.Session, asked request, subject string) error {
	refusal := asked.leave(s, subject)
	_ = a.awaited[asked.file(s)].Close() // there is none the first time
	if lock, err := durable.Lock(asked.file(s), durable.Shared|durable.NoWait); err == nil {
		a.awaited[asked.file(s)] = lock
	}
	return refusal
}

// keepUp follows a change that came from elsewhere: an approval in another terminal, or a switch of branch.
// If that fails, the program runs with the packages that the sandbox has.
func (a *attendant) keepUp(held *job.Held) {
	repo, err := a.session.Repo.Refresh()
	if err == nil && repo != a.session.Repo {
		err = a.session.Adopt(repo, nil)
	}
	if err != nil || a.stamp() == a.seen {
		return
	}
	edited := a.stamp().files != a.seen.files
	a.seen = a.stamp()
	s, err := a.sessionFor(held)
	if err != nil {
		return
	}
	s.Command = held.Args
	held.Freeze(func() { err = a.refresh(held, guarded(s), edited && s.UI.Interactive()) })
	if err != nil {
		held.Warn("this sandbox keeps the packages that it has: " + err.Error())
	}
}

// sessionFor returns one for a program's folder or, if that lies outside the project, for the run's own.
func (a *attendant) sessionFor(held *job.Held) (*session.Session, error) {
	if s, err := sessionIn(a.session, held.Dir()); err == nil {
		return s, nil
	}
	return sessionIn(a.session, a.session.Project.Dir)
}

// refresh gives the sandbox the packages of the project's lockfiles. With mayAsk it has those approved that are not.
func (a *attendant) refresh(held *job.Held, s *session.Session, mayAsk bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if mayAsk {
		if _, err := approveLockfiles(ctx, s, admit.Wish{}); err != nil {
			return err
		}
	}
	current := approvedNow(s)
	isNew := func(approval session.Approval) bool {
		return !slices.ContainsFunc(a.approvals, func(had session.Approval) bool {
			return samePlace(had, approval) && had.Manifest.Digest() == approval.Manifest.Digest()
		})
	}
	if !slices.ContainsFunc(current, isNew) {
		return nil
	}
	trees, err := prepare.Trees(ctx, s, current, prepare.Options{Profile: a.own.Profile})
	if err != nil {
		return err
	}
	a.opened = append(a.opened, trees...)
	a.own.Approvals = current
	if err := prepare.Install(s, trees, a.own); err != nil {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(a.approvals), func(had session.Approval) bool {
		return slices.ContainsFunc(current, func(approval session.Approval) bool { return samePlace(had, approval) })
	})
	approvals := slices.Concat(kept, current)
	if err := held.Use(approvals, trees); err != nil {
		return err
	}
	a.approvals = approvals
	a.seen = a.stamp()
	return nil
}

func samePlace(a, b session.Approval) bool {
	return a.Ecosystem == b.Ecosystem && a.Dir == b.Dir && a.Tool == b.Tool
}
