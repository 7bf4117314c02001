package approve

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// weighEvidence verifies what the source claims, and refuses a package that has less provenance than it had.
func (i *inspector) weighEvidence(ctx context.Context, pin *ecosystem.Pin) (err error) {
	pin.Evidence = nil
	if pin.Evidence, err = i.Rebuilds(ctx, pin.Package); err != nil || !pin.Registry {
		return err
	}
	claimed, err := i.registry.Attest(ctx, pin)
	pin.Evidence = append(claimed, pin.Evidence...)
	if err != nil {
		return fetch.About(pin.Package, err)
	}
	return i.continuity(pin.Package)
}

func (i *inspector) continuity(pkg manifest.Package) error {
	past := predecessor(i.history.versions(i.Ecosystem.Name(), pkg.Name), pkg)
	before, wasAttested := past.Find(manifest.Attested)
	if !wasAttested || i.Policy.AllowsDowngrade(pkg.PURL) {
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
// thus never held to what a newer one has. With none, the result is zero and has no evidence.
func predecessor(approved []pastPackage, pkg manifest.Package) (found pastPackage) {
	compare := func(a pastPackage, version string) int {
		return policy.CompareVersions(a.Ecosystem, a.Version, version)
	}
	major := func(version string) string { return strings.Split(version, ".")[0] }
	sameLine := func(p pastPackage) bool { return major(p.Version) == major(pkg.Version) }
	// A publisher may attest one kind of file and not another.
	approved = slices.DeleteFunc(slices.Clone(approved), func(p pastPackage) bool { return path.Ext(p.File) != path.Ext(pkg.File) })
	slices.SortFunc(approved, func(a, b pastPackage) int { return cmp.Or(compare(a, b.Version), strings.Compare(a.File, b.File)) })
	for _, past := range approved {
		if compare(past, pkg.Version) <= 0 || (sameLine(past) && (found.PURL == "" || !sameLine(found))) {
			found = past
		}
	}
	return found
}
