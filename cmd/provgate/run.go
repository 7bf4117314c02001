package main

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/run"
)

func runCommand(a *app) *cobra.Command {
	var o run.Options
	var ports []uint
	var relayed bool
	command := &cobra.Command{
		Use:   "run [flags] [-- COMMAND...]",
		Short: "Run a command in the sandbox, with the project's approved packages",
		Long:  "Run a command in the sandbox, with the project's approved packages. With no command, start your shell.",
		Example: `  provgate run --approve -- npm test
  provgate run --port 5173 -- npm run dev`,
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, port := range ports {
				if port == 0 || port > math.MaxUint16 {
					return usageError{fmt.Errorf("%d is not a port", port)}
				}
				o.Ports = append(o.Ports, uint16(port))
			}
			if cmd.Flags().Changed("image") {
				if err := checkImages("", o.Image); err != nil {
					return err
				}
			}
			if cmd.Flags().Changed("runtime") {
				if err := policy.CheckRuntime(o.Runtime); err != nil {
					return usageError{err}
				}
			}
			o.Args = args
			a.json = false // standard output is the command's
			start := run.Run
			if relayed {
				start = run.LanguageServer
			}
			outcome, err := start(cmd.Context(), a.options(), o)
			if err != nil {
				return err
			}
			a.ui.Summarize(outcome)
			return exitStatus(outcome.Status)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&o.Approve, "approve", false, "approve new packages without asking; every check still applies")
	flags.StringVar(&o.Manifest, "manifest", "", "also serve the packages recorded under `NAME`")
	flags.StringVar(&o.Profile, "profile", policy.DefaultProfile, "use this `PROFILE` of the signed policy")
	flags.StringVar(&o.Image, "image", "", "take the system and toolchains from the approved image `REFERENCE`, not from the host")
	flags.StringVar(&o.Runtime, "runtime", "", "run under gVisor, with the `runsc` that the policy pins")
	flags.UintSliceVar(&ports, "port", nil, "open port `N` of the sandbox on the host's loopback")
	flags.BoolVar(&relayed, "lsp", false, "the command is a language server: give the editor paths that it can open")
	flags.BoolVar(&o.Fresh, "fresh", false, "use an empty home and empty caches for this run")
	flags.BoolVar(&o.Rehash, "rehash", false, "hash the trust files and the snapshot first, and rebuild a damaged snapshot")
	flags.BoolVar(&o.Strict, "strict", false, "exit with 77 if anything at all was refused")
	flags.BoolVar(&o.Untraced, "untraced", false, "do not trace processes, so that debuggers and sanitizers work")
	return command
}

// Summarize says what went wrong or deserves a look. After an uneventful run it says nothing.
func (u *ui) Summarize(o *job.Outcome) {
	for _, line := range o.Summary() {
		u.Notice("%s", line)
	}
}
