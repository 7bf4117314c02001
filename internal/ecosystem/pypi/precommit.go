package pypi

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/provgate/provgate/internal/ecosystem"
)

// preCommitHooks implements ecosystem.Traits.Hooks. The hooks start pre-commit in the way that the command does, such as by uvx.
func preCommitHooks(_ string, args []string) *ecosystem.Hooks {
	at := slices.Index(args, "install")
	if at < 1 {
		return nil
	}
	program, _, _ := strings.Cut(filepath.Base(args[at-1]), "@")
	if program != "pre-commit" && program != "pre_commit" {
		return nil
	}
	flags := pflag.NewFlagSet(program, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	config := flags.StringP("config", "c", ".pre-commit-config.yaml", "")
	names := flags.StringArrayP("hook-type", "t", []string{"pre-commit"}, "")
	mayLackConfig := flags.Bool("allow-missing-config", false, "")
	flags.BoolP("overwrite", "f", false, "")
	flags.Bool("install-hooks", false, "")
	unknown := func(name string) bool { return !slices.Contains(ecosystem.HookNames, name) }
	if flags.Parse(args[at+1:]) != nil || flags.NArg() > 0 || slices.ContainsFunc(*names, unknown) {
		return nil // pre-commit says what is wrong
	}
	hooks := &ecosystem.Hooks{Manager: "pre-commit", Commands: map[string][]string{}, Alone: true}
	for _, name := range *names {
		command := slices.Concat(args[:at], []string{"hook-impl", "--config=" + *config, "--hook-type=" + name, "--hook-dir=.git/hooks"})
		if *mayLackConfig {
			command = append(command, "--skip-on-missing-config")
		}
		hooks.Commands[name] = append(command, "--")
	}
	return hooks
}
