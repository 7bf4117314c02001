package run

import (
	"context"
	"os"
	"os/signal"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

func runsTool(typed []string) bool {
	_, call := all.Invocation(typed)
	return call != nil
}

// serveTool has the gate serve the tool that a runner such as npx is about to fetch, unless the sandbox has it already.
func (a *attendant) serveTool(held *job.Held) error {
	if held.Ecosystem == nil || !runsTool(held.Typed) {
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	s, err := a.sessionFor(held)
	if err != nil {
		return err
	}
	t := toolOf(guarded(s), held.Typed)
	if t.isApprovedIn(a.approvals) {
		return nil
	}
	if has, err := t.inApprovedProject(ctx, admit.Wish{}); has || err != nil {
		return err
	}
	pin, err := t.pinned()
	switch {
	case !s.Unapproved(err):
	case !s.UI.Interactive():
		err = a.leave(s, request{Dir: s.Project.Dir, Command: held.Typed, Profile: a.own.Profile.Name}, t.lock.File)
	default:
		held.Freeze(func() {
			sandbox.ResetScreen()
			s.UI.Notice("the sandbox is paused, and asks for the tool of: %s", shellescape.QuoteCommand(held.Typed))
			pin, err = t.approve(ctx, admit.Wish{})
		})
	}
	if err != nil {
		return err
	}
	a.approvals = slices.Concat([]session.Approval{pin}, a.approvals)
	return held.Use(a.approvals, nil)
}
