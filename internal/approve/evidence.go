package approve

import (
	"context"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// weighEvidence refuses a package that has less provenance than it had.
func (c *Checker) weighEvidence(_ context.Context, pin *ecosystem.Pin) error {
	return c.continuity(pin.Package)
}

func (c *Checker) continuity(pkg manifest.Package) error {
	past, found := predecessor(c.history.versions(c.Ecosystem.Name(), pkg.Name), pkg.Version)
	before, wasAttested := past.Find(manifest.Attested)
	if !found || !wasAttested || c.Policy.AllowsDowngrade(pkg.PURL) {
		return nil
	}
	grant := "downgrade:" + policy.Identify(pkg.PURL).String()
	switch now, attested := pkg.Find(manifest.Attested); {
	case !attested:
		return problem.Refuse("%s: it has no provenance, but %s was built from %s", pkg, past, before.Repository).
			Hint("a release made with a stolen token looks like this").Allow(grant)
	case !strings.EqualFold(now.Repository, before.Repository):
		return problem.Refuse("%s: it was built from %s, but %s from %s", pkg, now.Repository, past, before.Repository).Allow(grant)
	}
	return nil
}

// predecessor returns the approved release that a version follows: the highest
// that is not above it, else the lowest of its own major line. An old line is
// thus never held to what a newer one has.
func predecessor(approved []pastPackage, version string) (found pastPackage, ok bool) {
	wanted, err := semver.NewVersion(version)
	var below, above *semver.Version
	var nearestAbove pastPackage
	for _, past := range approved {
		v, pastErr := semver.NewVersion(past.Version)
		switch {
		case err != nil || pastErr != nil:
			if below == nil && past.Approved.After(found.Approved) {
				found, ok = past, true
			}
		case !v.GreaterThan(wanted):
			if below == nil || v.GreaterThan(below) {
				found, ok, below = past, true, v
			}
		case v.Major() == wanted.Major() && (above == nil || v.LessThan(above)):
			nearestAbove, above = past, v
		}
	}
	if above != nil && (below == nil || below.Major() != wanted.Major()) {
		return nearestAbove, true
	}
	return found, ok
}
