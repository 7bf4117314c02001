package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/sbom"
	"github.com/provgate/provgate/internal/session"
)

func (a *app) sbomCommand() *cobra.Command {
	var name string
	command := &cobra.Command{
		Use:     "sbom",
		Short:   "Write the approved packages as CycloneDX",
		Example: "  provgate sbom > bom.cdx.json",
		Args:    cobra.NoArgs,
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, _ []string) error {
			inventories, err := s.Inventories(name)
			if err != nil {
				return err
			}
			return sbom.Write(os.Stdout, inventories, release())
		}),
	}
	command.Flags().StringVar(&name, "manifest", "", "write the manifest recorded under `NAME`")
	return command
}
