package published

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/upgrade"
	"github.com/provgate/provgate/manifest"
)

// An Upgrade is what one release does that another did not.
type Upgrade struct {
	From    Side           `json:"from"`
	To      Side           `json:"to"`
	Flagged []upgrade.Fact `json:"flagged"`
	// Files is nil if only the facts were asked for.
	Files []upgrade.FileDiff `json:"files,omitzero"`
}

// A Side names one of the two artifacts of an upgrade.
type Side struct {
	PURL    string          `json:"purl"`
	Name    string          `json:"name"`
	Version string          `json:"version"`
	File    string          `json:"file,omitzero"`
	Digest  manifest.Digest `json:"digest"`
	// Objections say why it could not be approved.
	Objections []string `json:"objections,omitempty"`
}

func sideOf(a *Artifact) Side { return Side{a.PURL, a.Name, a.Version, a.File, a.Digest, a.Objections} }

// Diff compares the release that a purl names, or else the one that the project locks, with another version. It runs none of their code.
func Diff(ctx context.Context, s *session.Session, purl, version string, onlyFacts bool) (found Upgrade, err error) {
	earlier, later, err := bothVersions(s, purl, version)
	if err != nil {
		return found, err
	}
	work, discard, err := s.Throwaway()
	if err != nil {
		return found, err
	}
	defer discard()
	// The checks need a repository to ask. An empty one that is thrown away leaves the user's own uncreated.
	if s.Repo == nil {
		if err := s.Adopt(trust.Create(filepath.Join(work, "trust"))); err != nil {
			return found, err
		}
	}
	from, err := FetchPackage(ctx, s, earlier)
	if err != nil {
		return found, err
	}
	defer from.Close()
	to, err := fetchCounterpart(ctx, s, later, from)
	if err != nil {
		return found, err
	}
	defer to.Close()
	before := upgrade.Release{Version: from.Version, Files: from.Unit}
	comparison, err := upgrade.Compare(from.Ecosystem.Traits().Comparing, before, upgrade.Release{Version: to.Version, Files: to.Unit})
	if err != nil {
		return found, err
	}
	found = Upgrade{From: sideOf(from), To: sideOf(to)}
	if found.Flagged, err = comparison.Facts(); err != nil || onlyFacts {
		return found, err
	}
	found.Files, err = comparison.Diff()
	return found, err
}

func bothVersions(s *session.Session, purl, version string) (earlier, later manifest.Package, err error) {
	if earlier, err = Parse(purl); err != nil {
		return earlier, later, err
	}
	eco, err := all.Named(policy.Identify(earlier.PURL).Ecosystem)
	if err != nil {
		return earlier, later, err
	}
	if later, err = Parse(ecosystem.PURL(eco.Name(), earlier.Name, version)); err != nil || later.Version == "" {
		return earlier, later, problem.Fail("%q is not a version", version).Hint("give one such as 1.2.3, with no name and no range")
	}
	if earlier.Version == "" {
		err = takeLocked(s, eco, &earlier)
	}
	later.Source = earlier.Source
	return earlier, later, err
}

// takeLocked fills in the one version of a name that the project's lockfiles have, and the registry that they wish for.
func takeLocked(s *session.Session, eco ecosystem.Ecosystem, wanted *manifest.Package) error {
	lockfiles, err := session.ReadLockfiles(s, s.LeaveOut)
	if err != nil {
		return err
	}
	var versions []string
	for _, lock := range lockfiles {
		if lock.Ecosystem.Name() != eco.Name() || !lock.IsLockfile() {
			continue
		}
		request, err := lock.Request()
		if err != nil {
			return err
		}
		for _, pin := range request.Pins {
			isNamed := policy.Canonical(eco.Name(), pin.Name) == policy.Canonical(eco.Name(), wanted.Name)
			if isNamed && pin.Registry && !pin.Metadata && !slices.Contains(versions, pin.Version) {
				versions = append(versions, pin.Version)
				wanted.Source = pin.Index
			}
		}
	}
	if len(versions) != 1 {
		return problem.Fail("the project locks %s of %s", text.Count(len(versions), "version"), wanted.Name).
			Hint("say which to start from, as in %s@%s", wanted.PURL, cmp.Or(append(versions, "VERSION")...))
	}
	wanted.Version = versions[0]
	wanted.PURL = ecosystem.PURL(eco.Name(), wanted.Name, wanted.Version)
	return nil
}

// fetchCounterpart prefers the file that is named as the earlier one, since a release may have one for each platform.
func fetchCounterpart(ctx context.Context, s *session.Session, wanted manifest.Package, earlier *Artifact) (*Artifact, error) {
	if earlier.File != "" {
		alike := wanted
		alike.File = strings.Replace(earlier.File, earlier.Version, wanted.Version, 1)
		if found, err := FetchPackage(ctx, s, alike); !errors.Is(err, errAbsent) {
			return found, err
		}
	}
	return FetchPackage(ctx, s, wanted)
}
