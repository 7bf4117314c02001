package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/editor"
	"github.com/provgate/provgate/internal/session"
)

func editorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "editor [vscode|neovim]",
		Short: "Print the settings that have an editor run its tools confined",
		Long: `Print the settings that have an editor run its language servers, linter, formatter
and debuggers confined. With no name, print them for each editor.`,
		Example:   "  provgate editor neovim",
		ValidArgs: editor.Names,
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, names []string) (err error) {
			if len(names) == 0 {
				names = editor.Names
			}
			settings := map[string]string{}
			var pages []string
			for _, name := range names {
				if settings[name], err = editor.Settings(s.Dirs, name); err != nil {
					return err
				}
				pages = append(pages, settings[name])
			}
			return a.report("settings", settings, func() { fmt.Print(strings.Join(pages, "\n")) })
		}),
	}
}
