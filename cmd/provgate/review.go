package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/review"
	"github.com/provgate/provgate/internal/session"
)

func reviewCommand(a *app) *cobra.Command {
	var o review.Options
	var markdown bool
	command := &cobra.Command{
		Use:   "review",
		Short: "Show the packages that are not approved yet, the riskiest first",
		Long: `Show the packages that are not approved yet, the riskiest first. It makes the checks of an approval, but needs no key
and signs nothing. A package that would be refused is listed with the reason, and the exit status is still 0.`,
		Example: `  provgate review
  provgate review --base origin/main --markdown`,
		Args: cobra.NoArgs,
		RunE: a.looking(func(cmd *cobra.Command, s *session.Session, _ []string) error {
			switch {
			case markdown && a.json:
				return usageError{errors.New("choose --markdown or --json")}
			case o.Base == "" && cmd.Flags().Changed("base"):
				return usageError{errors.New("--base needs a git ref")}
			}
			found, err := review.Project(cmd.Context(), s, o)
			if err != nil {
				return err
			}
			if markdown {
				_, err := fmt.Print(review.Markdown(found))
				return err
			}
			return a.report("review", found, func() { showReview(found) })
		}),
	}
	flags := command.Flags()
	flags.StringVar(&o.Base, "base", "", "compare with the lockfiles at the git `REF`, and show what differs even if it is approved")
	flags.BoolVar(&markdown, "markdown", false, "write Markdown, for a pull request's comment")
	flags.BoolVarP(&o.Consent, "yes", "y", false, "contact the addresses that a lockfile names, without asking")
	return command
}

func showReview(found review.Report) {
	for _, lock := range found.Lockfiles {
		if lock.Quiet() {
			say("%s: %s, with nothing to review", lock.Path, lock.State)
			continue
		}
		if lock.Reason != "" {
			say("%s: %s; %s", lock.Path, lock.State, lock.Reason)
			continue
		}
		say("%s: %s; %s", lock.Path, lock.State, lock.Summary())
		for _, refusal := range lock.Refusals {
			say("  ! %s", refusal)
		}
		printChange(say, lock.Change, len(lock.Change.Review))
	}
}
