// Command provgate runs a command in a sandbox whose only packages are the approved ones.
//
// This package reads flags and prints results, and decides nothing. Each file declares one command: a function that
// takes the app, opens a session with looking or signing, and calls one feature package.
package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	_ "github.com/provgate/provgate/internal/heap"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/shim"
)

const statusUsage = 2

// An app holds the flags that every command has.
type app struct {
	dir     string
	offline bool
	json    bool
	ui      *ui
	// Only the commands that sign have flags for these.
	keyFiles []string
	proposal string
	// started tells a command's own errors from mistakes in the command line.
	started bool
	// usersPath is PATH with the shims, which provgate's own lacks.
	usersPath string
}

// exitStatus ends provgate with a status and no further message.
type exitStatus int

func (exitStatus) Error() string { return "" }

// usageError is a mistake in the command line that only the command can see.
type usageError struct{ error }

func (u usageError) Unwrap() error { return u.error }

func main() { os.Exit(execute()) }

func execute() int {
	a := &app{ui: &ui{}, usersPath: shim.LeavePath()}
	if args := shim.Command(os.Args); args != nil {
		return asShim(a, args)
	}
	command, err := a.root().ExecuteC()
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case !a.started || errors.As(err, new(usageError)):
		a.ui.Error(explainUsage(command, err))
		if a.json {
			a.printError(err)
		}
		return statusUsage
	}
	a.ui.Error(err)
	if a.json {
		a.printError(err)
	}
	return statusOf(err)
}

func statusOf(err error) int {
	if problem.Refused(err) {
		return problem.StatusRefused
	}
	return problem.StatusFailed
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "provgate",
		Short: "Run a project in a sandbox whose only packages are the approved ones",
		Long: `provgate verifies a project's lockfile, mounts its packages as an immutable
snapshot, and runs a command in a sandbox whose only network is a gate.

Exit status: 77 refused, 125 could not check or start, 2 usage; otherwise the command's own.`,
		Example:       "  provgate run --approve -- npm test",
		SilenceErrors: true, SilenceUsage: true, DisableSuggestions: true,
		PersistentPreRun: func(*cobra.Command, []string) { a.started = true },
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.dir, "directory", "C", ".", "act as if started in `DIR`")
	flags.BoolVar(&a.offline, "offline", false, "make no connections")
	flags.BoolVar(&a.json, "json", false, "report as JSON on standard output")
	root.AddCommand(
		runCommand(a), approveCommand(a), reviewCommand(a), statusCommand(a), materializeCommand(a), storeCommand(a),
		allowCommand(a), policyCommand(a), logCommand(a), whyCommand(a), revokeCommand(a), sbomCommand(a), verifyCommand(a),
		auditCommand(a), diffCommand(a),
		hooksCommand(a),
		shimsCommand(a),
		imageCommand(a), buildCommand(a), rebuildCommand(a),
		pluginCommand(a), analyzeCommand(a), editorCommand(a),
		trustCommand(a), serveCommand(a), doctorCommand(a), versionCommand(a),
	)
	addBuiltins(root)
	return root
}

// addBuiltins adds cobra's own commands early, to give them examples.
func addBuiltins(root *cobra.Command) {
	examples := map[string]string{
		"help":       "  provgate help trust init",
		"bash":       "  provgate completion bash > ~/.local/share/bash-completion/completions/provgate",
		"zsh":        `  provgate completion zsh > "${fpath[1]}/_provgate"`,
		"fish":       "  provgate completion fish > ~/.config/fish/completions/provgate.fish",
		"powershell": "  provgate completion powershell | Out-String | Invoke-Expression",
	}
	examples["completion"] = examples["bash"]
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		// Left to cobra, a slip in these two would print help and exit 0.
		switch command.Name() {
		case "help":
			command.Args = helpTopic
		case "completion":
			command.RunE = needsSubcommand
		}
		for _, c := range append([]*cobra.Command{command}, command.Commands()...) {
			if c.Example == "" {
				c.Example = examples[c.Name()]
			}
		}
	}
}

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs, Example: commands[0].Example, RunE: needsSubcommand,
	}
	parent.AddCommand(commands...)
	return parent
}

func (a *app) options() session.Options {
	o := session.Options{Dir: a.dir, Offline: a.offline, UI: a.ui, Proposal: a.proposal}
	for _, key := range a.keyFiles {
		o.KeyFiles = append(o.KeyFiles, a.path(key))
	}
	return o
}

// path resolves a file argument against -C. It leaves a URI as it is, and an absent argument empty.
func (a *app) path(name string) string {
	if name == "" || filepath.IsAbs(name) || strings.Contains(name, "://") {
		return name
	}
	return filepath.Join(a.dir, name)
}

type action func(cmd *cobra.Command, s *session.Session, args []string) error

// looking gives an action a session that creates nothing, and signing one that has a trust repository.
func (a *app) looking(do action) func(*cobra.Command, []string) error {
	return a.with(session.Look, do)
}

func (a *app) signing(do action) func(*cobra.Command, []string) error {
	return a.with(admit.Open, do)
}

func (a *app) with(open func(session.Options) (*session.Session, error), do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := open(a.options())
		if err != nil {
			return err
		}
		return do(cmd, s, args)
	}
}
