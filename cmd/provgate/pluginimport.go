package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/plugin"
	"github.com/provgate/provgate/internal/session"
)

func pluginImportCommand(a *app) *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "import [flags] FILE",
		Short: "Pin and confine the servers in an MCP client's configuration",
		Long: `Add each server that FILE starts with npx, uvx or the like as a plugin, and have its entry start that plugin.

The entry's variables, and reading the paths among its arguments, are proposed as grants. Other entries are left as they are.`,
		Example: "  provgate plugin import .mcp.json",
		Args:    cobra.ExactArgs(1),
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, args []string) error {
			servers, err := plugin.Import(cmd.Context(), s, a.path(args[0]), yes)
			if err != nil {
				showImported(a.ui, servers)
				return err
			}
			return a.report("servers", servers, func() { showImported(a.ui, servers) })
		}),
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "agree to the servers and their grants without being asked; every check still applies")
	return command
}

func showImported(u *ui, servers []plugin.Imported) {
	converted := false
	for _, server := range servers {
		if server.Left != "" {
			u.Notice("left %q as it is: %s", server.Name, server.Left)
			continue
		}
		converted = true
		u.Notice("%s runs %s confined, and may reach: %s", server.Name, server.Source, cmp.Or(strings.Join(server.Grants, ", "), "nothing"))
	}
	if converted {
		u.Notice("to grant one more: provgate allow --plugin NAME net:https://HOST write:PATH command:PROGRAM")
	}
}
