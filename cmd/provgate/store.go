package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/gc"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

func storeCommand(a *app) *cobra.Command {
	return group("store", "Find, check, clean and carry the store of packages", storePath(a), storeCheck(a), storeGC(a), storeExport(a),
		storeImport(a), storePrecompile(a))
}

// storePrecompile is what a run leaves working in the background.
func storePrecompile(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "precompile REQUESTS",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: a.looking(func(cmd *cobra.Command, s *session.Session, args []string) error {
			return prepare.Precompile(cmd.Context(), s, args[0])
		}),
	}
}

type mountReport struct {
	Snapshot manifest.Digest `json:"snapshot"`
	Path     string          `json:"path"`
	Target   string          `json:"target"`
}

func storePath(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "path",
		Short:   "Print where the project's snapshot lies; mount it read-only",
		Example: `  docker run -v "$(provgate store path)":/app/node_modules:ro IMAGE`,
		Args:    cobra.NoArgs,
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, _ []string) error {
			trees, err := run.Installed(cmd.Context(), s, false)
			if err != nil {
				return err
			}
			defer trees.Close()
			if err := trees.Lend(); err != nil {
				return err
			}
			var entries []mountReport
			for _, tree := range trees {
				for _, mount := range tree.Mounts() {
					entries = append(entries, mountReport{tree.Digest(), filepath.Join(tree.Dir(), mount), filepath.Join(tree.Place(), mount)})
				}
			}
			return a.report("mounts", entries, func() {
				for _, e := range entries {
					say("%s", e.Path)
				}
			})
		}),
	}
}

func storeCheck(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Hash everything in the store, and take out what is damaged",
		Long: "Hash everything in the store. What is damaged is named and taken out, to be rebuilt when next needed, " +
			"and the exit status is 77.",
		Example: "  provgate store check",
		Args:    cobra.NoArgs,
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, _ []string) error {
			report, err := s.Store.Check()
			if err == nil {
				err = a.report("check", report, func() {
					for _, damage := range report.Damage {
						say("damaged, and taken out: %s", damage)
					}
					say("checked %s and %s: %d damaged", text.Count(report.Blobs, "artifact"), text.Count(report.Trees, "snapshot"), len(report.Damage))
				})
			}
			if err == nil && len(report.Damage) > 0 {
				return exitStatus(problem.StatusRefused)
			}
			return err
		}),
	}
}

func storeGC(a *app) *cobra.Command {
	var unusedFor string
	command := &cobra.Command{
		Use:   "gc",
		Short: "Remove the snapshots, artifacts and private homes that are no longer used",
		Example: `  provgate store gc
  provgate store gc --unused-for 0s`,
		Args: cobra.NoArgs,
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, _ []string) error {
			age, err := policy.ParseDuration(unusedFor)
			if err != nil {
				return usageError{err}
			}
			removed, err := gc.Collect(s, age)
			if err != nil {
				return err
			}
			return a.report("collected", removed, func() {
				say("removed %s, %s and %s; kept %d in use", text.Count(removed.Trees, "snapshot"), text.Count(removed.Blobs, "artifact"),
					text.Count(removed.Homes, "private home"), removed.InUse)
			})
		}),
	}
	command.Flags().StringVar(&unusedFor, "unused-for", "30d", "keep what was used within this `TIME`; what a run is using always stays")
	return command
}
