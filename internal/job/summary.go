package job

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/text"
)

// mostRefusals is how many are listed after a command that did not succeed.
const mostRefusals = 5

// A summary is lines for the user, none of them twice.
type summary struct {
	*Outcome
	lines []string
}

// Summary says what went wrong or deserves a look. After an uneventful run it is empty.
func (o *Outcome) Summary() []string {
	if o.Log == nil {
		return nil // provgate has carried out the command itself
	}
	s := &summary{Outcome: o}
	switch {
	case errors.Is(o.NotStarted, fs.ErrNotExist):
		s.say("error: %s: command not found", o.Log.Command[0])
		if strings.Contains(o.Log.Command[0], " ") {
			s.say("hint: no shell reads the command; leave the quotes out, or put sh -c before them")
		}
	case o.NotStarted != nil:
		s.say("error: %s: %v", o.Log.Command[0], o.NotStarted)
	case o.Limit != "":
		s.say("error: the run was ended at its %s", o.Limit)
	}
	if o.Status == 0 {
		s.afterSuccess()
	} else {
		s.afterFailure()
	}
	return append(s.lines, o.Log.ToReview()...)
}

func (s *summary) say(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(s.lines, line) {
		s.lines = append(s.lines, line)
	}
}

// afterSuccess is brief, since the command did without whatever it was denied.
func (s *summary) afterSuccess() {
	s.list(distinct(s.Log.Of(runlog.Refusal)), 1)
	s.nameSkips(s.newSkips())
}

// afterFailure names only the causes that the command's own output bears out. Where there is none, it names what was denied.
func (s *summary) afterFailure() {
	refusals := distinct(s.Log.Of(runlog.Refusal))
	skips := distinct(s.Log.Of(runlog.Skip))
	blamedRefusals := slices.DeleteFunc(slices.Clone(refusals), func(e *runlog.Event) bool { return !s.blamesRefusal(e) })
	blamedSkips := slices.DeleteFunc(slices.Clone(skips), func(e *runlog.Event) bool { return !s.blamesSkip(e) })
	if !s.Explained() && len(blamedRefusals) == 0 {
		s.list(refusals, mostRefusals)
		if len(refusals) == 0 {
			s.nameSkips(s.suspectSkips())
		}
		return
	}
	s.list(blamedRefusals, mostRefusals)
	s.list(blamedSkips, 3)
	if s.ReadOnly != nil {
		s.sayWithHints(s.ReadOnly.Error(), problem.Hints(s.ReadOnly))
	}
}

func (s *summary) list(events []*runlog.Event, most int) {
	for _, e := range events[:min(len(events), most)] {
		reason := e.Reason
		if asker := s.Log.Asker(e); asker != "" && e.Kind == runlog.Refusal {
			reason += " (asked by: " + asker + ")"
		}
		s.sayWithHints(reason, e.Hints)
	}
	if len(events) > most {
		s.say("and %d more: provgate log %s", len(events)-most, s.Log.ID)
	}
}

func (s *summary) sayWithHints(reason string, hints []string) {
	s.say("%s", reason)
	for _, hint := range hints {
		s.say("hint: %s", hint)
	}
}

// newSkips are those that the user has yet to hear of.
func (s *summary) newSkips() []*runlog.Event {
	return slices.DeleteFunc(distinct(s.Log.Of(runlog.Skip)), func(e *runlog.Event) bool { return e.Process == 0 && !s.NewSkips })
}

// suspectSkips are all of them if the failure may have been explained where provgate could not see.
func (s *summary) suspectSkips() []*runlog.Event {
	if s.Failed() && len(s.Output) == 0 {
		return distinct(s.Log.Of(runlog.Skip))
	}
	return s.newSkips()
}

// nameSkips takes one line, since most packages work without their scripts.
func (s *summary) nameSkips(skips []*runlog.Event) {
	var names []string
	for _, e := range skips {
		names = append(names, policy.Identify(e.Subject).Name)
	}
	switch {
	case len(skips) == 1 && len(skips[0].Hints) > 0:
		s.say("%s; %s", skips[0].Reason, skips[0].Hints[0])
	case len(skips) == 1:
		s.say("%s", skips[0].Reason)
	case len(skips) > 1:
		names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
		s.say("%d install scripts did not run (%s); most packages work without, and provgate log says how to allow one",
			len(skips), text.Few(names, 3))
	}
}

// distinct keeps the first of the events that have the same reason.
func distinct(events []*runlog.Event) []*runlog.Event {
	seen := map[string]bool{}
	return slices.DeleteFunc(events, func(e *runlog.Event) bool {
		repeated := seen[e.Reason]
		seen[e.Reason] = true
		return repeated
	})
}
