package report

import (
	"errors"
	"slices"
	"time"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
)

// A RunSummary is one line of a list of runs.
type RunSummary struct {
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	Project string    `json:"project"`
	Command string    `json:"commandLine"`
	Outcome string    `json:"outcome"`
	// Packages are the purls that matched.
	Packages []string `json:"packages,omitempty"`
}

// Runs lists the logged runs, newest first. If wanted is set, it lists those whose manifests or fetches had such a package.
func Runs(s *session.Session, wanted *policy.Pattern) (runs []RunSummary, err error) {
	byDigest := map[string][]string{}
	searchErr := runlog.Search(s.Dirs.Logs(), func(run *runlog.Run) bool {
		summary := RunSummary{run.ID, run.Started, run.Project, run.CommandLine(), run.Outcome(), nil}
		if wanted == nil {
			runs = append(runs, summary)
			return true
		}
		for _, m := range run.Manifests {
			if _, known := byDigest[m.Digest]; !known {
				if byDigest[m.Digest], err = matching(s, m, *wanted); err != nil {
					return false
				}
			}
			summary.Packages = append(summary.Packages, byDigest[m.Digest]...)
		}
		for _, fetched := range run.Of(runlog.Fetch) {
			if wanted.Covers(policy.Identify(fetched.Subject)) {
				summary.Packages = append(summary.Packages, fetched.Subject)
			}
		}
		slices.Sort(summary.Packages)
		if len(summary.Packages) > 0 {
			summary.Packages = slices.Compact(summary.Packages)
			runs = append(runs, summary)
		}
		return true
	})
	return runs, errors.Join(err, searchErr)
}

// matching looks into a mounted manifest. Its key fixes its pins, so a later approval under that key serves as well.
func matching(s *session.Session, used runlog.Manifest, wanted policy.Pattern) (purls []string, err error) {
	if used.Snapshot == "" {
		return nil, nil // only what was fetched was used
	}
	if s.Repo == nil {
		return nil, errors.New("the logs name manifests, but there is no trust repository")
	}
	m, err := s.Repo.Approved(used.Key)
	if errors.Is(err, trust.ErrNotFound) {
		s.UI.Notice("the manifest of %s is not in this trust repository, so its runs cannot be searched", used.Name)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, p := range m.Packages {
		if wanted.Covers(policy.Identify(p.PURL)) && !p.Metadata {
			purls = append(purls, p.Release())
		}
	}
	return purls, nil
}
