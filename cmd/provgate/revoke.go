package main

import (
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/team"
	"github.com/provgate/provgate/internal/text"
)

func revokeCommand(a *app) *cobra.Command {
	var reason string
	var undo, list bool
	command := &cobra.Command{
		Use:   "revoke [flags] WHAT...",
		Short: "Withdraw a package, an artifact or a manifest from every project",
		Long: `Withdraw a package, an artifact or a manifest from every project, warm caches and running gates included.

WHAT is a purl (with or without a version), a digest, an image, manifest:KEY or manifest:NAME,
or a file, folder or zip of OSV records of malicious packages.`,
		Example: `  provgate revoke --reason "stolen token" pkg:npm/left-pad@1.3.1
  provgate revoke MAL-2026-1.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if list != (len(args) == 0) || list && (undo || reason+a.proposal != "") {
				return usageError{errors.New("name what to revoke, or give --list alone")}
			}
			if list {
				return a.looking(a.listRevocations)(cmd, args)
			}
			s, err := admit.Open(a.options())
			if err != nil {
				return err
			}
			revocations := map[string]string{}
			for _, what := range args {
				more, err := team.Revocations(s, what, reason)
				if err != nil {
					return err
				}
				maps.Copy(revocations, more)
			}
			if !undo {
				if err := team.AddPlatforms(cmd.Context(), s, args, revocations); err != nil {
					return err
				}
			}
			result, err := team.Revoke(s, revocations, undo)
			if err != nil {
				return err
			}
			return a.report("revoked", result, func() {
				switch what := text.Few(result.Entries, 3); {
				case undo:
					a.ui.Notice("lifted the revocation of %s", what)
				case s.Repo.Team():
					a.ui.Notice("revoked %s; members hear of it at their next refresh", what)
				case len(result.Refused) == 0:
					a.ui.Notice("revoked %s; no usable approval has that", what)
				default:
					a.ui.Notice("revoked %s, which ends %s: %s", what, text.Count(len(result.Refused), "approval"),
						text.Few(slices.Compact(result.Refused), mostShown))
				}
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&reason, "reason", "", "show this `TEXT` with each refusal")
	a.proposalFlag(command)
	flags.BoolVar(&undo, "undo", false, "lift the revocation")
	flags.BoolVar(&list, "list", false, "list what is revoked")
	return command
}

type revocationReport struct {
	What   string `json:"what"`
	Reason string `json:"reason,omitzero"`
}

func (a *app) listRevocations(_ *cobra.Command, s *session.Session, _ []string) (err error) {
	var reasons map[string]string
	if s.Repo != nil {
		if reasons, err = s.Repo.Revocations(); err != nil {
			return err
		}
	}
	var entries []revocationReport
	for _, what := range slices.Sorted(maps.Keys(reasons)) {
		entries = append(entries, revocationReport{what, reasons[what]})
	}
	return a.report("revocations", entries, func() {
		for _, e := range entries {
			say("%s  %s", e.What, e.Reason)
		}
	})
}
