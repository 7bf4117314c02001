package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/published"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

// verdicts are in the order of the table, which ends with what needs a look.
var verdicts = []string{compare.Identical, compare.Equivalent, published.CouldNotBuild, compare.Different}

func rebuildAll(ctx context.Context, a *app, s *session.Session, retry bool) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends it at once
	survey, err := published.RebuildAll(ctx, s, retry)
	if err != nil {
		return err
	}
	status := statusOfVerdict(survey.Verdict())
	if survey.QueueFailure == nil {
		return cmp.Or(a.report("rebuilds", survey, func() { showSurvey(a, survey) }), status)
	}
	if a.json {
		a.printError(partlyDone{survey.QueueFailure, "rebuilds", survey})
	} else {
		showSurvey(a, survey)
	}
	return cmp.Or(status, afterReport(a.ui, survey.QueueFailure)) // which is shown whatever the status
}

func showSurvey(a *app, survey *published.Survey) {
	const widest = 50
	width := 0
	for _, o := range survey.Packages {
		width = min(max(width, len(o.PURL)), widest)
	}
	var counts []string
	for _, verdict := range verdicts {
		rows := slices.DeleteFunc(slices.Clone(survey.Packages), func(o published.Outcome) bool { return o.Verdict != verdict })
		for _, o := range rows {
			say("%-15s  %-*s  %s", verdict, width, o.PURL, describeOutcome(o))
		}
		counts = append(counts, fmt.Sprint(len(rows), " ", verdict))
	}
	for _, left := range survey.LeftOut {
		say("%-15s  %-*s  %s", "left out", width, left.What, left.Reason)
	}
	say("%s: %s", text.Count(len(survey.Packages), "artifact"), strings.Join(counts, ", "))
	if survey.Verdict() != "" {
		a.ui.Notice("hint: for the details of one: provgate rebuild PURL; to try them all again: provgate rebuild --all --retry")
	}
}

func describeOutcome(o published.Outcome) string {
	source := fmt.Sprintf("%s %.12s", o.Repository, o.Commit)
	if o.Repository == "" {
		source = fmt.Sprintf("commit %.12s, which no repository vouches for and may be a fork's", o.Commit)
	}
	described := cmp.Or(o.Cause, text.Few(o.Paths, 3), source)
	if o.KnownBy != "" {
		described += " (known by its " + o.KnownBy + ")"
	}
	if o.Lacks != "" {
		described += "; the policy demands " + o.Lacks
	}
	if o.Unsent {
		described += "; not sent to the team"
	}
	return described
}
