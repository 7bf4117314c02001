package main

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/report"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
)

func statusCommand(a *app) *cobra.Command {
	var export string
	command := &cobra.Command{
		Use:   "status",
		Short: "Say whether the project's lockfiles are approved",
		Long: `Say whether the project's lockfiles are approved. It contacts nobody, and exits with 77 if one is not.

In a team it answers from what was last fetched, and exits with 125 if that does not tell. provgate trust follow fetches the news.`,
		Example: `  provgate status
  provgate status --export approval`,
		Args: cobra.NoArgs,
		RunE: a.with(lookOffline, func(cmd *cobra.Command, s *session.Session, _ []string) error {
			lockfiles, err := report.Status(cmd.Context(), s)
			if err != nil {
				return err
			}
			verdict := statusVerdict(lockfiles)
			// The report comes last, so that a failure does not add a second JSON object to it.
			if export != "" && verdict == nil {
				if err := exportApproval(s, lockfiles, a.path(export)); err != nil {
					return err
				}
			}
			if err := a.report("lockfiles", lockfiles, func() { a.showStatus(s, lockfiles) }); err != nil {
				return err
			}
			return verdict
		}),
	}
	command.Flags().StringVar(&export, "export", "",
		"write the nearest lockfile's manifest, links, layout and policy key to `DIR`, for in-toto-verify")
	return command
}

func lookOffline(o session.Options) (*session.Session, error) {
	o.Offline = true
	return session.Look(o)
}

// statusVerdict lets a lockfile that is known not to be approved outrank one that is unknown.
func statusVerdict(lockfiles []report.LockfileStatus) (verdict error) {
	for _, lock := range lockfiles {
		switch lock.State {
		case report.Approved:
		case report.Unknown:
			verdict = exitStatus(problem.StatusFailed)
		default:
			return exitStatus(problem.StatusRefused)
		}
	}
	return verdict
}

func exportApproval(s *session.Session, lockfiles []report.LockfileStatus, dir string) error {
	if len(lockfiles) == 0 {
		return s.Project.NoLockfile()
	}
	nearest := lockfiles[len(lockfiles)-1]
	if len(nearest.CoveredBy) == 0 {
		return writeApproval(s, nearest.Key, dir)
	}
	s.UI.Notice("%s rests on other approvals, so each is written to a folder of its own", nearest.Path)
	for _, key := range nearest.CoveredBy {
		if err := writeApproval(s, key, filepath.Join(dir, key)); err != nil {
			return err
		}
	}
	return nil
}

func writeApproval(s *session.Session, key, dir string) error {
	files, err := trust.Export(s.Repo, key)
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	for name, content := range files {
		err = cmp.Or(err, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return err
}

func (a *app) showStatus(s *session.Session, lockfiles []report.LockfileStatus) {
	say("project  %s", s.Project.Root)
	if s.Repo == nil {
		say("trust    none yet; the first approval creates it in %s", s.Dirs.Trust())
	} else if s.Repo.Team() {
		say("trust    a team's, as last fetched; provgate trust status says more")
	} else {
		say("trust    personal, in %s", s.Dirs.Trust())
	}
	a.warnOfExpiry(s)
	if len(lockfiles) == 0 {
		say("no lockfile: a run is a plain sandbox whose gate approves nothing")
	}
	for _, lock := range lockfiles {
		if lock.State != report.Approved {
			say("%s: %s", lock.Path, lock.State)
			if lock.Change != nil {
				a.ui.ShowChange(*lock.Change)
			}
			a.ui.Error(lock.Problem)
			continue
		}
		say("%s: approved until %s, %s", lock.Path, lock.Expires.Format(time.DateOnly), text.Count(lock.Packages, "package"))
		if time.Until(lock.Expires) < 30*24*time.Hour {
			a.ui.Notice("warning: the approval of %s is about to expire, and must then be given again", lock.Path)
		}
		say("  manifest  %s (%s)", lock.Manifest.Short(), lock.Key)
		if len(lock.CoveredBy) > 0 {
			say("  covered   by %s; provgate why says which holds a package", text.Count(len(lock.CoveredBy), "other approval"))
		}
		if s.Repo.Team() && len(lock.ApprovedBy) > 0 {
			say("  signed    by %s", approvers(lock.ApprovedBy))
		}
		say("  evidence  %s", evidenceCounts(lock.Evidence))
		for _, purl := range lock.SkippedScripts {
			say("  skipped   an install script; to allow it: %s", problem.Command("allow", "scripts:"+strings.ReplaceAll(purl, "/%40", "/@")))
		}
	}
}
