package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/analyze"
)

func analyzeCommand(a *app) *cobra.Command {
	var html bool
	var limit time.Duration
	command := &cobra.Command{
		Use:   "analyze PURL",
		Short: "Install and import a suspect package among decoys, and report what it does",
		Long: `Install and import an npm or PyPI package in a throwaway sandbox with decoy
credentials, without approving it. With no version, take the latest.

Exit status: 0 if the analysis ran, whatever it found; 125 if the package could
not be fetched. A quiet result proves nothing.`,
		Example: `  provgate analyze pkg:npm/left-pad@1.3.0
  provgate analyze --time 30s --html pkg:pypi/left-pad > report.html`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			suspect, err := analyze.ParseSuspect(args[0])
			switch {
			case err != nil:
				return usageError{err}
			case html && a.json:
				return usageError{errors.New("--html and --json do not go together")}
			case limit <= 0:
				return usageError{errors.New("--time must be more than zero")}
			}
			s, err := admit.Open(a.options())
			if err != nil {
				return err
			}
			report, err := analyze.Run(s, suspect, limit)
			if err != nil {
				return err
			}
			return a.showRun(report, html)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&html, "html", false, "write the report as one self-contained page")
	flags.DurationVar(&limit, "time", 2*time.Minute, "stop the package after this `DURATION`")
	return command
}
