package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/report"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

func auditCommand(a *app) *cobra.Command {
	var level string
	command := &cobra.Command{
		Use:   "audit",
		Short: "Say which approved projects hold a package with an advisory",
		Long: `Hold every approval against the feed of advisories that the policy names, and list the worst first.

Exit status: 77 if a package that is not revoked reaches --fail-on, 125 if it could not check, and otherwise 0.`,
		Example: "  provgate audit\n  provgate audit --fail-on high --json",
		Args:    cobra.NoArgs,
		RunE: a.looking(func(cmd *cobra.Command, s *session.Session, _ []string) error {
			if !slices.Contains(osv.Levels, level) {
				return usageError{fmt.Errorf("--fail-on takes one of %s", strings.Join(osv.Levels, ", "))}
			}
			audit, err := report.Audited(cmd.Context(), s)
			if err != nil && len(audit.Findings) == 0 {
				return err
			}
			return cmp.Or(a.report("audit", audit, func() { showAudit(audit) }), afterReport(a.ui, cmp.Or(err, audit.Judge(level))))
		}),
	}
	command.Flags().StringVar(&level, "fail-on", "malware", "exit 77 from this `LEVEL` up: "+strings.Join(osv.Levels, ", "))
	return command
}

func showAudit(audit report.Audit) {
	for _, f := range audit.Findings {
		switch {
		case f.Revoked:
			say("%s  (revoked)", f.PURL)
		case f.UnknownSource:
			say("%s  (from %s, which may be a private registry)", f.PURL, f.Source)
		default:
			say("%s", f.PURL)
		}
		for _, advisory := range f.Advisories {
			parts := []string{advisory.ID, "no fix"}
			if advisory.Fixed != "" {
				parts[1] = "fixed in " + advisory.Fixed
			}
			if advisory.Bundled != "" {
				parts = append(parts, "in its bundled "+advisory.Bundled)
			}
			say("  %-8s  %s", advisory.Level(), strings.TrimSpace(strings.Join(append(parts, advisory.Summary), "  ")))
		}
		for _, project := range f.Projects {
			say("  %-8s  %s (%s)", "held by", project.Name, text.Count(project.Manifests, "manifest"))
		}
	}
	say("%s with advisories, in %s; the feed had %s at %s", text.Count(len(audit.Findings), "package"),
		text.Count(audit.Manifests, "manifest"), text.Count(audit.Feed.Records, "record"), audit.Feed.Current.Format("2006-01-02 15:04 UTC"))
}
