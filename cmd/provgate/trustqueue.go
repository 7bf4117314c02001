package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/team"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
)

func trustPending(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "pending",
		Short:   "List what waits in the team's queue to be signed or published",
		Example: "  provgate trust pending",
		Args:    cobra.NoArgs,
		RunE: a.team(func(cmd *cobra.Command, s *session.Session, _ []string) error {
			waiting, unread, err := team.Pending(cmd.Context(), s)
			if err != nil {
				return err
			}
			warnOfUnread(a, unread)
			return a.report("pending", waiting, func() {
				for _, one := range waiting {
					showWaiting(one)
				}
				if len(waiting) == 0 {
					a.ui.Notice("nothing waits in the queue")
				}
			})
		}),
	}
}

// showWaiting keeps what a stranger wrote off the line that says who has signed.
func showWaiting(one admit.Waiting) {
	if one.Kind == admit.KindRequest {
		say("%s  %q, asked for by %q %s", one.ID, one.Name, one.Client, humanize.Time(one.Created))
	} else {
		say("%s  %q, proposed %s", one.ID, one.Name, humanize.Time(one.Created))
	}
	if len(one.Signers) > 0 {
		say("  signed by %s", strings.Join(one.Signers, ", "))
	}
	say("  %s", one.State)
}

func warnOfUnread(a *app, unread int) {
	if unread > 0 {
		a.ui.Notice("warning: the queue holds more than is read at once, so the largest %d were left out; their ids still work", unread)
	}
}

type signedReport struct {
	Name      string `json:"name"`
	Published bool   `json:"published"`
	Missing   int    `json:"missing"`
}

func trustSign(a *app) *cobra.Command {
	var consent bool
	command := &cobra.Command{
		Use:   "sign ID|FILE...",
		Short: "Check a proposal for yourself, and add your signature",
		Long: "Check a proposal against the sources, and add your signature. If that is the last one and you can publish, it is published.\n" +
			"An ID is one that trust pending lists. For a FILE, you need a checkout of the branch that it was made on.",
		Example: "  provgate trust sign 5f2c0e7a9b1d4c36a8e0f4b7d2c91a65\n  provgate trust sign proposal.json",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.team(func(cmd *cobra.Command, s *session.Session, args []string) error {
			var signed []signedReport
			var failures problem.List
			for _, proposal := range args {
				name, err := admit.Countersign(cmd.Context(), s, proposal, consent)
				pending, isPending := errors.AsType[*trust.Pending](err)
				switch {
				case isPending:
					signed = append(signed, signedReport{Name: name, Missing: pending.Missing})
					a.ui.Notice("signed %s; %v; %s", name, pending, problem.Hints(err)[0])
				case err != nil:
					failures = append(failures, err)
				default:
					signed = append(signed, signedReport{Name: name, Published: true})
					a.ui.Notice("signed and published %s", name)
				}
			}
			if len(failures) > 0 {
				return failures.Err()
			}
			if len(args) == 1 {
				return a.report("signed", signed[0], func() {})
			}
			return a.report("signed", signed, func() {})
		}),
	}
	command.Flags().BoolVarP(&consent, "yes", "y", false, "sign without asking; every check still applies")
	return command
}

func trustPublish(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "publish [ID...|FILE...]",
		Short: "Publish proposals that have all their signatures, with the online key",
		Long: "Publish proposals that have all their signatures, with the online key. With no argument, take all such from the queue,\n" +
			"and remove from it what is published, superseded or too old. Files are published all or none.",
		Example: "  provgate trust publish\n  provgate trust publish proposal.json",
		RunE: a.team(func(cmd *cobra.Command, s *session.Session, args []string) error {
			if !slices.ContainsFunc(args, func(argument string) bool { return !admit.IsID(s, argument) }) {
				return publishQueue(a, cmd, s, args)
			}
			if err := team.Publish(s, args...); err != nil {
				return err
			}
			return a.report("published", args, func() { a.ui.Notice("published %s", text.Few(args, mostShown)) })
		}),
	}
}

func publishQueue(a *app, cmd *cobra.Command, s *session.Session, ids []string) error {
	outcome, err := team.PublishQueue(cmd.Context(), s, ids)
	warnOfUnread(a, outcome.Unread)
	for _, one := range outcome.Skipped[:min(len(outcome.Skipped), mostShown)] {
		a.ui.Notice("skipped %s %q: %s", one.ID, one.Name, one.State)
	}
	if more := len(outcome.Skipped) - mostShown; more > 0 {
		a.ui.Notice("skipped %d more; provgate trust pending lists them", more)
	}
	if len(outcome.Removed) > 0 {
		a.ui.Notice("removed %d from the queue: published, superseded, too old or no proposal", len(outcome.Removed))
	}
	var published []string
	for _, one := range outcome.Published {
		published = append(published, one.ID)
		a.ui.Notice("published %s %q", one.ID, one.Name)
	}
	if err != nil {
		return err
	}
	return a.report("published", published, func() {
		if len(published) == 0 {
			a.ui.Notice("nothing in the queue is ready to be published")
		}
	})
}
