package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/runlog"
)

func runCommand(a *app) *cobra.Command {
	var o run.Options
	var ports []uint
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
			outcome, err := run.Run(cmd.Context(), a.options(), o)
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
	flags.BoolVar(&o.Fresh, "fresh", false, "use an empty home and empty caches for this run")
	flags.BoolVar(&o.Rehash, "rehash", false, "hash every file of the snapshot first, and rebuild it if it is damaged")
	flags.BoolVar(&o.Strict, "strict", false, "exit with 77 if anything at all was refused")
	flags.BoolVar(&o.Untraced, "untraced", false, "do not trace processes, so that debuggers and sanitizers work")
	return command
}

// Summarize says what went wrong or deserves a look. After an uneventful run it says nothing.
func (u *ui) Summarize(o *job.Outcome) {
	switch {
	case errors.Is(o.NotStarted, fs.ErrNotExist):
		u.Notice("error: %s: command not found", o.Log.Command[0])
		if strings.Contains(o.Log.Command[0], " ") {
			u.Notice("hint: no shell reads the command; leave the quotes out, or put sh -c before them")
		}
	case o.NotStarted != nil:
		u.Notice("error: %s: %v", o.Log.Command[0], o.NotStarted)
	case o.Limit != "":
		u.Notice("error: the run was ended at its %s", o.Limit)
	}
	var said []string
	list := func(events []*runlog.Event, most int) {
		shown := 0
		for _, e := range events {
			if slices.Contains(said, e.Reason) {
				continue
			}
			said = append(said, e.Reason)
			shown = shown + 1
			if shown > most {
				continue
			}
			if asker := o.Log.Asker(e); asker != "" && e.Kind == runlog.Refusal {
				u.Notice("%s (asked by: %s)", e.Reason, asker)
			} else {
				u.Notice("%s", e.Reason)
			}
			said = u.hintOnce(said, e.Hints)
		}
		if shown > most {
			u.Notice("and %d more: provgate log %s", shown-most, o.Log.ID)
		}
	}
	list(o.Log.Of(runlog.Refusal), 5)
	// A snapshot's skipped scripts are named once, and again when a failure makes them a suspect.
	skips := slices.DeleteFunc(o.Log.Of(runlog.Skip), func(e *runlog.Event) bool { return e.Process == 0 && !o.Failed() && !o.NewSkips })
	list(skips, 3)
	if len(skips) > 0 {
		u.Notice("most packages work without theirs: allow one only if an error names that package")
	}
	for _, line := range o.Log.ToReview() {
		u.Notice("%s", line)
	}
}
