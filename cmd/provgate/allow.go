package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/team"
	"github.com/provgate/provgate/internal/verify"
)

func allowCommand(a *app) *cobra.Command {
	var scope policy.Scope
	var global bool
	command := &cobra.Command{
		Use:   "allow [flags] GRANT...",
		Short: "Add a grant to the policy and sign it",
		Long: `Add a grant to the policy and sign it.

For this project, or with --global for all:
  net:https://HOST[:PORT]  net:tcp://HOST:PORT  private_net:...  host_port:N  listen:N
  read:PATH  write:PATH  env:NAME  command:PROGRAM  scripts:project  script_input:PATH
  hide:PATH  git:branches

With --plugin, those are for that plugin alone. This hands its block to another artifact:
  digest:sha256:HEX

Always for every project:
  scripts:PURL  young:PURL  downgrade:PURL  syscall:NAME  scratch:FOLDER
  source:ECOSYSTEM[/NAME]:PATTERN=URL  undated:URL  files:URL
  unsigned:IMAGE@DIGEST  unsigned:IMAGE:TAG (the digest that the tag has now)`,
		Example: `  provgate allow net:https://api.acme.test
  provgate allow --plugin scanner 'read:${project}'
  provgate allow scripts:pkg:npm/better-sqlite3
  provgate allow 'source:npm:@acme/*=https://npm.acme.test'`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, grants []string) error {
			if given := cmd.Flags().Changed; given("plugin") && (scope.Plugin == "" || given("global") || given("profile")) {
				return usageError{errors.New("--plugin takes a name, and goes with neither --global nor --profile")}
			}
			grants, err := verify.PinGrants(cmd.Context(), s, grants)
			if err != nil {
				return err
			}
			for i := range grants {
				if scope.Plugin != "" {
					grants[i] = team.AnchorForPlugin(s, grants[i])
				} else {
					grants[i] = team.Anchor(s, grants[i])
				}
				if err := policy.CheckGrant(grants[i], scope.Plugin); err != nil {
					return usageError{err}
				}
			}
			if !global {
				scope.Project = s.Project.Root
			}
			differences, err := admit.Allow(s, grants, scope)
			if err != nil {
				return err
			}
			return a.reportDifferences(differences, "signed the policy")
		}),
	}
	flags := command.Flags()
	flags.BoolVar(&global, "global", false, "grant it to every project")
	flags.StringVar(&scope.Profile, "profile", policy.DefaultProfile, "grant it under this `PROFILE`")
	flags.StringVar(&scope.Chain, "chain", "", "let the profile's chain block with this `PATTERN` keep it")
	flags.StringVar(&scope.Plugin, "plugin", "", "grant it to the plugin of this `NAME`")
	return command
}
