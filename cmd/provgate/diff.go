package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/published"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

func diffCommand(a *app) *cobra.Command {
	var onlyFacts bool
	command := &cobra.Command{
		Use:   "diff PURL VERSION",
		Short: "Show what another version of a package changes in its code",
		Long: `Show what another version of a package changes in its code: first the facts that deserve a look, such as a new install
script, and then the diff itself. If PURL has no version, it starts from the one that the project locks. None of the package's
code runs, and no fact changes the exit status.`,
		Example: `  provgate diff pkg:npm/left@1.0.0 1.1.0
  provgate diff --facts pkg:pypi/requests 2.32.5`,
		Args: cobra.ExactArgs(2),
		RunE: a.looking(func(cmd *cobra.Command, s *session.Session, args []string) error {
			found, err := published.Diff(cmd.Context(), s, args[0], args[1], onlyFacts)
			if err != nil {
				return err
			}
			return a.report("diff", found, func() { showUpgrade(found) })
		}),
	}
	command.Flags().BoolVar(&onlyFacts, "facts", false, "show only the facts")
	return command
}

func showUpgrade(found published.Upgrade) {
	outcome := "nothing flagged"
	if len(found.Flagged) > 0 {
		outcome = text.Count(len(found.Flagged), "fact") + " to look at"
	}
	say("%s %s → %s: %s", found.To.Name, found.From.Version, found.To.Version, outcome)
	for _, fact := range found.Flagged {
		say("  ! %s", fact)
	}
	for _, objection := range found.To.Objections {
		say("  it could not be approved: %s", objection)
	}
	if found.From.File != "" || found.To.File != "" {
		say("  compared %s with %s", cmp.Or(found.From.File, found.From.Version), cmp.Or(found.To.File, found.To.Version))
	}
	out := bufio.NewWriter(os.Stdout)
	for _, file := range found.Files {
		_, _ = fmt.Fprintln(out) // as in say
		for line := range file.Lines() {
			_, _ = fmt.Fprintln(out, line)
		}
	}
	_ = out.Flush()
}
