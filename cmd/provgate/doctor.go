package main

import (
	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/shim"
)

func doctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Check that this host can run the sandbox, and say how to cure what it lacks",
		Example: "  provgate doctor",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			findings := append(sandbox.Diagnose(), job.DiagnoseRunsc(a.options()), shim.Diagnose(a.usersPath))
			if err := a.report("findings", findings, func() { showFindings(findings) }); err != nil {
				return err
			}
			for _, f := range findings {
				if f.Required && !f.OK {
					return exitStatus(problem.StatusFailed)
				}
			}
			return nil
		},
	}
}

func showFindings(findings []sandbox.Finding) {
	for _, f := range findings {
		switch {
		case f.OK && f.Detail != "":
			say("ok       %s (%s)", f.Feature, f.Detail)
		case f.OK:
			say("ok       %s", f.Feature)
		case f.Required:
			say("MISSING  %s: %s", f.Feature, f.Detail)
		default:
			say("note     without %s, %s", f.Feature, f.Detail)
		}
		if f.Cure != "" {
			say("         %s", f.Cure)
		}
	}
}
