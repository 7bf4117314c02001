package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/report"
	"github.com/provgate/provgate/internal/session"
)

func sbomCommand(a *app) *cobra.Command {
	var name string
	command := &cobra.Command{
		Use:     "sbom",
		Short:   "Write the approved packages as CycloneDX",
		Example: "  provgate sbom > bom.cdx.json",
		Args:    cobra.NoArgs,
		RunE: a.looking(func(cmd *cobra.Command, s *session.Session, _ []string) error {
			inventories, err := report.Inventories(cmd.Context(), s, name)
			if err != nil {
				return err
			}
			return report.WriteSBOM(os.Stdout, inventories, release())
		}),
	}
	command.Flags().StringVar(&name, "manifest", "", "write the manifest recorded under `NAME`")
	return command
}
