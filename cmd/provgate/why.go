package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/report"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

func whyCommand(a *app) *cobra.Command {
	var name string
	command := &cobra.Command{
		Use:     "why PACKAGE",
		Short:   "Show where a package comes from, who vouches for it and what needs it",
		Example: "  provgate why ms\n  provgate why pkg:npm/ms@2.1.3",
		Args:    cobra.ExactArgs(1),
		RunE: a.looking(func(cmd *cobra.Command, s *session.Session, args []string) error {
			found, err := report.Why(cmd.Context(), s, args[0], name)
			if err != nil {
				return err
			}
			return a.report("packages", found, func() {
				for _, e := range found {
					explain(e)
				}
			})
		}),
	}
	command.Flags().StringVar(&name, "manifest", "", "look in the manifest recorded under `NAME`")
	return command
}

// field prints a labelled line, unless there is nothing to put in it.
func field(label, value string) {
	if value != "" {
		say("  %-11s%s", label, value)
	}
}

func explain(e report.Explanation) {
	names := func(purls []string) (names []string) {
		for _, purl := range purls {
			id := policy.Identify(purl)
			if purl == "" {
				names = append(names, e.Manifest)
			} else {
				names = append(names, manifest.Package{Name: id.Name, Version: id.Version}.String())
			}
		}
		return names
	}
	say("%s", e.Package)
	field("status", e.Refusal)
	field("source", e.Source)
	field("address", e.URL)
	if e.Others > 0 {
		field("also", text.Count(e.Others, "other file"))
	}
	field("digest", string(e.Digest))
	field("sha1", e.SHA1)
	field("checksum", e.Checksum)
	when := e.Published.Format("2006-01-02 15:04 UTC")
	if e.FirstSeen {
		field("first seen", when)
	} else if e.LastModified {
		field("modified", when)
	} else if !e.Published.IsZero() {
		field("published", when)
	}
	field("evidence", strings.Join(policy.EvidenceKinds(e.Package), ", "))
	for _, evidence := range e.Evidence {
		showEvidence(evidence)
	}
	for _, script := range e.Scripts {
		field("script", fmt.Sprintf("%s (allowed: %t)", script, e.ScriptsAllowed))
	}
	field("bundles", text.Few(names(e.Bundles), mostShown))
	field("approved", fmt.Sprintf("%s, for %s, by %s", e.Approved.Format("2006-01-02 15:04 UTC"), e.RestsOn.Name, approvers(e.ApprovedBy)))
	field("approval", e.RestsOn.Key)
	field("needed by", text.Few(names(e.Dependents), mostShown))
	if len(e.Path) > 1 {
		field("path", strings.Join(names(append([]string{""}, e.Path...)), " > "))
	}
}

func approvers(all []trust.Approver) string {
	var shown []string
	for _, approver := range all {
		shown = append(shown, approver.String())
	}
	return strings.Join(shown, " and ")
}

func showEvidence(e manifest.Evidence) {
	field("signer", e.Signer)
	field("issuer", e.Issuer)
	field("repository", e.Repository)
	field("commit", e.Commit)
	field("workflow", e.Workflow)
	field("builder", e.Builder)
}
