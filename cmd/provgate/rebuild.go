package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

func rebuildCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "rebuild [flags] ARTIFACT",
		Short: "Build an artifact again from its source, compare, and sign a match",
		Long: `Build an artifact again from its source, and compare. It is identical, equivalent (only archive metadata differs)
or different, which exits with 77. A match is signed as an in-toto link.`,
		Example: "  provgate rebuild dist/scanner-1.2.0.tgz\n  provgate rebuild scanner-1.2.0.tgz --source " +
			"https://git.acme.test/acme/scanner@COMMIT",
		Args: cobra.ExactArgs(1),
	}
	o := a.buildOptions(command)
	command.Flags().StringVar(&o.Source, "source", "", "build from this `DIR` or URL@COMMIT[#FOLDER], not the current project")
	command.RunE = a.signing(func(cmd *cobra.Command, s *session.Session, args []string) error {
		if _, rest, isURL := strings.Cut(o.Source, "://"); isURL && strings.LastIndex(rest, "@") <= strings.Index(rest, "/") {
			return usageError{errors.New("--source names no commit; write it as URL@COMMIT")}
		}
		rebuilt, err := build.Rebuild(cmd.Context(), s, *o, args[0])
		if err == nil {
			err = a.report("rebuilt", rebuilt, func() { showRebuilt(s, rebuilt) })
		}
		if err == nil && rebuilt.Verdict == compare.Different {
			return exitStatus(problem.StatusRefused)
		}
		return err
	})
	return command
}

func showRebuilt(s *session.Session, r *build.Rebuilt) {
	say("%s: %s, compared with what %s builds to", r.Verdict, r.Artifact, describeSource(r.Source))
	field("metadata", strings.Join(r.Metadata, ", "))
	meaning := map[string]string{"added": ", which the source does not build", "missing": ", which the source builds"}
	for _, d := range r.Differences {
		field(d.Kind, d.Path+meaning[d.Kind])
		for _, line := range d.Diff {
			say("      %s", line)
		}
		field("  cause", d.Cause)
	}
	if r.Omitted > 0 {
		say("  and %d more", r.Omitted)
	}
	for _, change := range r.Inputs {
		field("input", change.Input+" was "+change.Was+", and is now "+change.Now)
	}
	if r.Link != "" {
		field("signed", s.Project.Shown(r.Link))
	}
}
