package admit

import (
	"context"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// A Release asks for one artifact of a registry, as a mirror's client does.
//
// Each file of a release is approved by itself. A release may have dozens of which a client takes one, and may gain more later.
type Release struct {
	Ecosystem ecosystem.Ecosystem
	// Name, Version and File say which artifact. Its source is the one that owns the name.
	Name, Version, File string
	// Checker may be shared among many requests. If it is nil, a new one is made.
	Checker *approve.Checker
}

func (r Release) establish(ctx context.Context, a admission) (_ *Candidate, err error) {
	if r.Checker == nil {
		dir := a.session.Project.Dir
		if r.Checker, err = a.checker(ecosystem.Lockfile{Ecosystem: r.Ecosystem, Dir: dir}, dir); err != nil {
			return nil, err
		}
	}
	request, err := r.Checker.Release(manifest.Package{Name: r.Name, Version: r.Version, File: r.File})
	if err != nil {
		return nil, err
	}
	return a.review(ctx, r.Checker, request)
}

// releaseOf takes only the artifact's name from a proposal. The comparison holds the key and all else to that.
func releaseOf(proposed *manifest.Manifest) (Request, error) {
	if len(proposed.Packages) != 1 || proposed.Key != approve.ReleaseKey(proposed.Packages[0].PURL) {
		return nil, misfiled(proposed)
	}
	eco, err := all.Named(proposed.Ecosystem)
	if err != nil {
		return nil, problem.Refuse("the proposal: %w", err)
	}
	p := proposed.Packages[0]
	return Release{Ecosystem: eco, Name: p.Name, Version: p.Version, File: p.File}, nil
}
