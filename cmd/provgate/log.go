package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/report"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/session"
)

func logCommand(a *app) *cobra.Command {
	var html, list bool
	var purl string
	command := &cobra.Command{
		Use:   "log [RUN]",
		Short: "Show what a run mounted, started, fetched and was refused",
		Long:  "Show what a run mounted, started, fetched and was refused. With no RUN, show this project's last.",
		Example: `  provgate log
  provgate log --html > run.html
  provgate log --package pkg:npm/left-pad@1.3.0`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, args []string) error {
			if html && (a.json || list || purl != "") || len(args) > 0 && (list || purl != "") {
				return usageError{errors.New("--list and --package take no RUN, and --html goes with none of --json, --list and --package")}
			}
			if list || purl != "" {
				return a.listRuns(s, purl)
			}
			run, err := runlog.Find(s.Dirs.Logs(), append(args, "")[0], s.Project.Root)
			if err != nil {
				return err
			}
			return a.showRun(run, html)
		}),
	}
	flags := command.Flags()
	flags.BoolVar(&html, "html", false, "write the run as one self-contained page")
	flags.BoolVar(&list, "list", false, "list the runs of every project")
	flags.StringVar(&purl, "package", "", "list the runs that mounted or fetched this `PURL`")
	return command
}

func (a *app) showRun(run *runlog.Run, html bool) error {
	switch {
	case a.json:
		return printJSON(run)
	case html:
		return run.WriteHTML(os.Stdout)
	}
	return run.WriteText(os.Stdout)
}

func (a *app) listRuns(s *session.Session, purl string) error {
	var wanted *policy.Pattern
	if purl != "" {
		pattern, err := policy.ParsePattern(purl)
		if err != nil {
			return usageError{err}
		}
		wanted = &pattern
	}
	runs, err := report.Runs(s, wanted)
	if err != nil {
		return err
	}
	return a.report("runs", runs, func() {
		for _, r := range runs {
			say("%s  %s  %s  %s  (%s)", r.ID, r.Started.Local().Format(time.DateTime), r.Project, r.Command, r.Outcome)
			for _, used := range r.Packages {
				say("    used %s", policy.Identify(used))
			}
		}
		if len(runs) == 0 {
			a.ui.Notice("no logged run matches")
		}
	})
}
