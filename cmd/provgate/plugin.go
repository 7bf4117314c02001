package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/plugin"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

func pluginCommand(a *app) *cobra.Command {
	return group("plugin", "Add plugins and MCP servers, and run them confined", pluginAddCommand(a), pluginRunCommand(a),
		pluginImportCommand(a), pluginListCommand(a), pluginRemoveCommand(a))
}

// pluginName checks that the first argument is one.
func pluginName(count cobra.PositionalArgs) cobra.PositionalArgs {
	return cobra.MatchAll(count, func(_ *cobra.Command, args []string) error { return plugin.CheckName(args[0]) })
}

func pluginAddCommand(a *app) *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "add [flags] NAME SOURCE",
		Short: "Add or upgrade a plugin",
		Long: `Add or upgrade a plugin. SOURCE is an npm or PyPI purl, an archive or program, or an image reference.

The policy's plugin block of that NAME says whose artifact it must be. If there is none, one that grants nothing is shown for consent.`,
		Example: `  provgate plugin add memory pkg:npm/@modelcontextprotocol/server-memory
  provgate plugin add scanner ./scanner-1.4.tar.gz
  provgate plugin add linter oci.acme.test/acme/linter:2`,
		Args: pluginName(cobra.ExactArgs(2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := plugin.ParseSource(args[1], a.dir)
			if err != nil {
				return usageError{err}
			}
			s, err := admit.Open(a.options())
			if err != nil {
				return err
			}
			added, err := plugin.Add(cmd.Context(), s, args[0], source, yes)
			if err != nil {
				return err
			}
			return a.report("plugins", []plugin.Listed{added}, func() {
				a.ui.Notice("added %s; to run it: %s", added.Name, problem.Command("plugin", "run", added.Name))
				a.ui.Notice("to grant it more: %s net:https://HOST read:PATH", problem.Command("allow", "--plugin", added.Name))
			})
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "agree without being asked; every check still applies")
	return command
}

func pluginRunCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "run NAME [-- ARGUMENT...]",
		Short:   "Run a plugin confined, with standard input and output untouched",
		Example: "  provgate plugin run scanner -- --format json",
		Args:    pluginName(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.json = false // standard output is the plugin's
			s, err := session.Look(a.options())
			if err != nil {
				return err
			}
			outcome, err := plugin.Run(cmd.Context(), s, args[0], args[1:])
			if err != nil {
				return err
			}
			a.ui.Summarize(outcome)
			return exitStatus(outcome.Status)
		},
	}
}

func pluginListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the plugins, what they are granted, and whether they would run",
		Example: "  provgate plugin list --json",
		Args:    cobra.NoArgs,
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, _ []string) error {
			plugins := plugin.List(s)
			return a.report("plugins", plugins, func() {
				if len(plugins) == 0 {
					a.ui.Notice("there are no plugins; to add one: provgate plugin add NAME SOURCE")
				}
				for _, p := range plugins {
					say("%s  %s", p.Name, p.Source)
					say("  bound to: %s", cmp.Or(strings.Join(p.BoundTo, ", "), "nothing"))
					say("  granted:  %s", cmp.Or(strings.Join(p.Grants, ", "), "nothing"))
					if p.Problem != "" {
						say("  will not run: %s", p.Problem)
					}
				}
			})
		}),
	}
}

func pluginRemoveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove a plugin and its private home",
		Example: "  provgate plugin remove scanner",
		Args:    pluginName(cobra.ExactArgs(1)),
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, args []string) error {
			if err := plugin.Remove(s, args[0]); err != nil {
				return err
			}
			return a.report("removed", args[0], func() {
				a.ui.Notice("removed %s; its block stays in the policy until you delete it: provgate policy edit", args[0])
			})
		}),
	}
}
