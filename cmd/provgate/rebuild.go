package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/published"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

func rebuildCommand(a *app) *cobra.Command {
	var chosen published.Options
	var printsRecipe, all, retry bool
	command := &cobra.Command{
		Use:   "rebuild [flags] PURL|FILE|--all",
		Short: "Build a published package or a file again from its source, compare, and sign a match",
		Long: `Build a published package or a file again from its source, and compare. It is identical, equivalent (only what the
verdict names differs) or different, which exits with 77. One that could not be built exits with 125.
For a package or a Go program, provgate finds the repository, the commit and the recipe by itself.
A match is signed as an in-toto link.`,
		Example: "  provgate rebuild pkg:npm/cors@2.8.6\n  provgate rebuild --all\n  provgate rebuild dist/scanner-1.2.0.tgz\n" +
			"  provgate rebuild scanner-1.2.0.tgz --source https://git.acme.test/acme/scanner@COMMIT",
		Args: func(cmd *cobra.Command, args []string) error {
			if all {
				return cobra.ExactArgs(0)(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
	}
	o := a.buildOptions(command)
	flags := command.Flags()
	flags.StringVar(&chosen.Source, "source", "", "build from this `DIR` or URL[@COMMIT][#FOLDER]")
	flags.StringVar(&chosen.Commit, "commit", "", "build the commit with this `ID`, tag or branch")
	flags.BoolVar(&printsRecipe, "print-recipe", false, "print a package's recipe to edit, and build nothing")
	flags.StringVar(&chosen.Recipe, "recipe", "", "build a package by the recipe in `FILE`; its match is not signed")
	flags.BoolVar(&all, "all", false, "rebuild the packages of the project's lockfiles, going on where the last run stopped")
	flags.BoolVar(&retry, "retry", false, "with --all, try again what was different or could not be built")
	command.MarkFlagsMutuallyExclusive("print-recipe", "recipe")
	command.RunE = a.signing(func(cmd *cobra.Command, s *session.Session, args []string) error {
		switch {
		case all && (chosen != published.Options{} || printsRecipe):
			return usageError{errors.New("--all finds each package's source and recipe by itself; choose those for one purl")}
		case all:
			return rebuildAll(cmd.Context(), a, s, retry)
		case retry:
			return usageError{errors.New("--retry goes with --all; one package is always built again")}
		case printsRecipe:
			return printRecipe(cmd.Context(), a, s, args[0], chosen)
		case published.IsPackage(s, args[0]):
			return rebuildPackage(cmd.Context(), a, s, args[0], chosen)
		case chosen.Recipe != "":
			return usageError{errors.New("--recipe is for a purl")}
		}
		switch program, err := published.RebuildProgram(cmd.Context(), s, args[0], chosen, o.Consent); {
		case err == nil:
			return reportPublished(a, s, program)
		case !errors.Is(err, published.ErrNoProgram):
			return err
		case chosen.Commit != "":
			return usageError{errors.New("--commit is for a purl or a Go program; for another file, write --source URL@COMMIT")}
		}
		o.Source = chosen.Source
		return rebuildFile(cmd.Context(), a, s, args[0], *o)
	})
	return command
}

func rebuildFile(ctx context.Context, a *app, s *session.Session, file string, o build.Options) error {
	if _, rest, isURL := strings.Cut(o.Source, "://"); isURL && strings.LastIndex(rest, "@") <= strings.Index(rest, "/") {
		return usageError{errors.New("--source names no commit; write it as URL@COMMIT")}
	}
	rebuilt, err := build.Rebuild(ctx, s, o, file)
	if err != nil {
		return err
	}
	return cmp.Or(a.report("rebuilt", rebuilt, func() { showRebuilt(s, rebuilt) }), statusOfVerdict(rebuilt.Verdict))
}

func rebuildPackage(ctx context.Context, a *app, s *session.Session, purl string, o published.Options) error {
	rebuilt, err := published.Rebuild(ctx, s, purl, o)
	if err != nil {
		return err
	}
	return reportPublished(a, s, rebuilt)
}

func reportPublished(a *app, s *session.Session, rebuilt *published.Rebuilt) error {
	return cmp.Or(a.report("rebuilt", rebuilt, func() { showPublished(s, rebuilt) }), statusOfVerdict(rebuilt.Verdict))
}

func printRecipe(ctx context.Context, a *app, s *session.Session, purl string, o published.Options) error {
	recipe, err := published.Recipe(ctx, s, purl, o)
	if err != nil {
		return err
	}
	return a.report("recipe", recipe, func() { fmt.Print(recipe) })
}

func statusOfVerdict(verdict string) error {
	switch verdict {
	case compare.Different:
		return exitStatus(problem.StatusRefused)
	case published.CouldNotBuild:
		return exitStatus(problem.StatusFailed)
	}
	return nil
}

func showPublished(s *session.Session, r *published.Rebuilt) {
	say("%s: %s", r.Verdict, r.Artifact)
	program := cmp.Or(r.Program, &published.Program{})
	field("program", program.Name)
	if origin := r.Origin; origin != nil {
		field("source", origin.Repository+", from "+origin.RepositoryFrom)
		if origin.Commit != "" {
			field("commit", origin.Commit+", from "+origin.CommitFrom)
		}
		if origin.Folder != "." {
			field("folder", origin.Folder)
		}
	}
	if r.Recipe != "" {
		field("recipe", r.Recipe+"; it fetched "+text.Count(len(r.Dependencies), "package"))
	}
	field("settings", strings.Join(program.Settings, " "))
	if program.Member != "" && program.Verdict != "" {
		field("compared", program.Member+", which is "+program.Verdict)
		field("as source", text.Few(program.Beside, 10))
	}
	showComparison(s, &r.Rebuilt)
	if failure := r.Failure; failure != nil {
		field("failed", failure.Cause)
		for _, line := range failure.Output {
			say("      | %s", line)
		}
		for _, hint := range failure.Hints {
			field("hint", hint)
		}
		if failure.Run != "" {
			field("hint", "to see what ran: provgate log "+failure.Run)
		}
	}
	for _, note := range r.Notes {
		field("note", note)
	}
}

func showRebuilt(s *session.Session, r *build.Rebuilt) {
	say("%s: %s, compared with what %s builds to", r.Verdict, r.Artifact, describeSource(r.Source))
	showComparison(s, r)
}

func showComparison(s *session.Session, r *build.Rebuilt) {
	field("metadata", strings.Join(r.Metadata, ", "))
	field("normalised", strings.Join(r.Normalised, ", "))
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
