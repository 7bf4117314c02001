package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/session"
)

func (a *app) buildOptions(command *cobra.Command) *build.Options {
	o := &build.Options{Version: release(), Ran: a.ui.Summarize}
	command.Flags().BoolVar(&o.Consent, "approve", false, "approve new packages without asking; every check still applies")
	return o
}

func buildCommand(a *app) *cobra.Command {
	var folder string
	command := &cobra.Command{
		Use:   "build",
		Short: "Build the last commit in fixed surroundings, and sign each output's provenance",
		Long: `Build the last commit in fixed surroundings, with only approved packages and no network, and sign each output's provenance.
The recipe is provgate.build.hcl. npm, Python, Go and Cargo projects need none.`,
		Example: "  provgate build\n  provgate build --approve --output release",
		Args:    cobra.NoArgs,
	}
	o := a.buildOptions(command)
	command.Flags().StringVarP(&folder, "output", "o", build.DefaultOutput, "write the outputs to `DIR`")
	command.RunE = a.signing(func(cmd *cobra.Command, s *session.Session, _ []string) error {
		built, err := build.Build(cmd.Context(), s, *o, folder)
		if err != nil {
			return err
		}
		return a.report("built", built, func() {
			a.ui.Notice("built %s; each output has its provenance and link beside it", describeSource(built.Source))
			for _, output := range built.Outputs {
				say("%s  %s", output.Digest.Hex(), s.Project.Shown(output.Path))
			}
		})
	})
	return command
}

func describeSource(source *build.Source) string {
	described := fmt.Sprintf("commit %.12s", source.Commit)
	if source.Commit == "" {
		described = "the tree " + source.Tree.Short()
	}
	if source.Directory != "." {
		return "the folder " + source.Directory + " of " + described
	}
	return described
}
