package run

import (
	"context"
	"slices"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

// A tool is what a command such as npx fetches in order to run it. It is pinned for the user, and for no project.
type tool struct {
	ecosystem.Invocation
	session *session.Session
	lock    ecosystem.Lockfile
	// typed is a command that asks for it.
	typed []string
}

// toolOf returns nil for a command that runs no tool, or in a form that is not understood.
func toolOf(s *session.Session, args []string) *tool {
	eco, call := all.Invocation(args)
	if call == nil {
		return nil
	}
	lock := ecosystem.StandaloneTool(eco, call.Packages, s.Policy.Limits.Document)
	return &tool{Invocation: *call, session: s, lock: lock, typed: args}
}

// ApproveTool resolves the tool of a command such as npx anew, and has it approved. It runs nothing.
func ApproveTool(ctx context.Context, s *session.Session, args []string, consent bool) (session.Approval, error) {
	t := toolOf(s, args)
	if t == nil {
		return session.Approval{}, problem.Fail("that command fetches no tool, or in a way that provgate does not know").
			Hint("to approve what it fetches under a name: provgate approve --manifest NAME -- COMMAND")
	}
	if err := s.UseRuntimesToRecord(args); err != nil {
		return session.Approval{}, err
	}
	pin, err := t.approve(ctx, admit.Wish{Consent: consent, Afresh: true})
	if err == nil {
		request{Dir: s.Project.Dir, Command: args}.withdraw(s)
	}
	return pin, err
}

// apart returns a session that has nothing of the project's.
func (t *tool) apart() *session.Session { return t.session.In(t.lock.Root, t.lock.Dir) }

// isRecorded reports whether only a recording shows what the tool takes. It then has no tree, and its real runner runs it.
func (t *tool) isRecorded() bool { return t.Rehearsal != nil }

// mayAsk reports whether the tool can be approved now. In a team, a run does not turn into a proposal unasked.
func (t *tool) mayAsk(wish admit.Wish) bool {
	s := t.session
	return wish.Consent || (s.UI.Interactive() && (!s.Repo.Team() || !s.Hurried))
}

func (t *tool) pinned() (a session.Approval, err error) {
	a.Lockfile = t.lock
	if t.isRecorded() {
		a.Manifest, err = t.session.Accepted(approve.NameKey(t.lock.File))
	} else {
		_, a.Manifest, err = t.session.Lookup(t.lock)
	}
	return a, err
}

// approve returns the tool's pin. It resolves one if there is none, or if the wish is for a fresh one.
func (t *tool) approve(ctx context.Context, wish admit.Wish) (session.Approval, error) {
	a, err := t.pinned()
	unapproved := t.session.Unapproved(err)
	switch {
	case err == nil && !wish.Afresh, err != nil && !unapproved && (t.isRecorded() || !wish.Consent):
		return a, err
	case !t.mayAsk(wish):
		return a, t.refusal(unapproved)
	case t.isRecorded():
		return t.record(ctx, wish.Consent)
	}
	found, err := admit.Project(ctx, t.session, []ecosystem.Lockfile{t.lock}, admit.Wish{Consent: wish.Consent, Afresh: wish.Afresh})
	if err != nil {
		return a, err
	}
	return found.Approved[0], nil
}

func (t *tool) refusal(unapproved bool) error {
	refusal := problem.Refuse("%s: there is no terminal to ask on", t.lock.File)
	if unapproved {
		refusal = problem.Refuse("%s: it is not approved", t.lock.File)
	}
	return refusal.Hint("to review it: %s", pinCommand(t.typed)).
		Hint("to approve it unasked: %s", pinCommand(t.typed, "--yes"))
}

// pinCommand returns the command that approves the tool of args.
func pinCommand(args []string, flags ...string) string {
	return problem.Command(slices.Concat([]string{"approve", "--tool"}, flags, []string{"--"}, args)...)
}

// record approves what the runner fetches when it is told to run nothing.
func (t *tool) record(ctx context.Context, consent bool) (a session.Approval, err error) {
	s := t.apart()
	w, err := job.NewWorkshop(s, t.lock.Dir)
	if err != nil {
		return a, err
	}
	defer w.Close()
	checker, err := admit.NewChecker(s, ecosystem.Lockfile{Ecosystem: t.lock.Ecosystem, Dir: t.lock.Dir}, w.StandIn)
	if err != nil {
		return a, err
	}
	gate := job.Recording(checker)
	step := ecosystem.Step{What: t.Rehearsal[0] + " to resolve " + t.lock.File, Args: t.Rehearsal}
	if _, err := w.Step(step, gate, job.NoScripts, nil); err != nil {
		return a, err
	}
	recorder := gate.Recorded[t.lock.Ecosystem]
	request := admit.Recording{Checker: checker, Name: t.lock.File, Consulted: recorder.Consulted(), Notes: recorder.HeldBack()}
	a, err = admit.Approve(ctx, t.session, request, consent)
	a.Lockfile = t.lock
	return a, err
}
