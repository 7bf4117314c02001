package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

func approveCommand(a *app) *cobra.Command {
	o := run.RecordOptions{Stdout: os.Stdout, Ran: a.ui.Summarize}
	var download string
	var isTool, own bool
	command := &cobra.Command{
		Use:   "approve [flags] [-- COMMAND...]",
		Short: "Check the project's packages and sign their manifest",
		Long: `Check the project's packages and sign their manifest.

Requests that sandboxes have left are settled first. A project that keeps no lockfile is resolved anew.

With a command, run it first on a throwaway copy of the project, with no grants.
Only lockfiles and the files that declare dependencies come back.`,
		Example: `  provgate approve
  provgate approve -- npm install zod
  provgate approve --tool -- npx prettier@latest`,
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, args []string) (err error) {
			var approvals []session.Approval
			switch {
			case download != "" && (len(args) > 0 || o.Manifest != ""):
				return usageError{errors.New("--download stands alone")}
			case own && (len(args) > 0 || download != ""):
				return usageError{errors.New("--own is for the project's lockfiles as they are, and takes no command")}
			case isTool && (len(args) == 0 || o.Manifest != ""):
				return usageError{errors.New("--tool takes a command such as npx, and no other choice")}
			case isTool:
				approvals = make([]session.Approval, 1)
				approvals[0], err = run.ApproveTool(cmd.Context(), s, args, o.Consent)
			case download != "":
				approvals = make([]session.Approval, 1)
				approvals[0], err = admit.Approve(cmd.Context(), s, admit.Download{Address: download}, o.Consent)
			case len(args) > 0:
				o.Args = args
				if a.json {
					o.Stdout = os.Stderr
				}
				var outcome *job.Outcome
				if outcome, approvals, err = run.Record(cmd.Context(), s, o); err == nil && outcome.Status != 0 {
					const outcomeText = "the command failed, so nothing was approved and the project is unchanged"
					a.ui.Notice(outcomeText)
					if a.json {
						a.printError(errors.New(outcomeText))
					}
					return exitStatus(outcome.Status)
				}
			case o.Manifest != "":
				return usageError{errors.New("--manifest needs a command to record")}
			default:
				if err = run.SettleRequests(cmd.Context(), s, o.Consent); err == nil {
					approvals, err = run.Approve(cmd.Context(), s, admit.Wish{Consent: o.Consent, Afresh: true, Own: own})
				}
			}
			if err != nil {
				return err
			}
			return a.reportApprovals(approvals)
		}),
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.BoolVarP(&o.Consent, "yes", "y", false, "approve without asking; every check still applies")
	flags.StringVar(&o.Manifest, "manifest", "", "approve what the command fetches under `NAME`, for run --manifest")
	flags.BoolVar(&isTool, "tool", false, "resolve the tool of a command such as npx anew and pin it, without running it")
	flags.BoolVar(&own, "own", false, "give each lockfile an approval of its own, though other approvals cover its packages")
	a.proposalFlag(command)
	flags.StringVar(&download, "download", "", "pin what is at `URL`, for allowed install scripts to download")
	return command
}

type approvalReport struct {
	Name     string          `json:"name"`
	Key      string          `json:"key"`
	Manifest manifest.Digest `json:"manifest"`
	Packages int             `json:"packages"`
	Change   *approve.Change `json:"change,omitzero"`
}

func (a *app) reportApprovals(approvals []session.Approval) error {
	var entries []approvalReport
	for _, approval := range approvals {
		summary := approval.Manifest.Summary()
		entries = append(entries, approvalReport{summary.Name, summary.Key, approval.Manifest.Digest(), summary.Count, approval.Change})
	}
	return a.report("approvals", entries, func() {
		for _, e := range entries {
			if e.Change == nil {
				a.ui.Notice("%s was already approved (%s)", e.Name, text.Count(e.Packages, "package"))
			} else {
				a.ui.Notice("approved %s (%s)", e.Name, text.Count(e.Packages, "package"))
			}
		}
	})
}
