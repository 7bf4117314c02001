package approve

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// weighEvidence verifies what the source claims, and refuses a package that has less provenance than it had.
func (c *Checker) weighEvidence(ctx context.Context, pin *ecosystem.Pin) (err error) {
	if !pin.Registry {
		return nil
	}
	if pin.Evidence, err = c.Ecosystem.Attest(ctx, c.fetcher.Client, c.verifier, pin); err != nil {
		return fetch.About(pin.Package, err)
	}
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
	approved = slices.SortedFunc(slices.Values(approved), func(a, b pastPackage) int { return semver.Compare("v"+a.Version, "v"+b.Version) })
	sameLine := func(p pastPackage) bool { return semver.Major("v"+p.Version) == semver.Major("v"+version) }
	for _, past := range approved {
		if semver.Compare("v"+past.Version, "v"+version) <= 0 || (sameLine(past) && (!ok || !sameLine(found))) {
			found, ok = past, true
		}
	}
	return found, ok
}
