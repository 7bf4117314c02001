package plugin

import (
	"context"
	"os"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
)

// examineRelease resolves a release's dependencies, unless they are approved already.
func (a *addition) examineRelease(ctx context.Context, release policy.Pattern) error {
	eco, err := all.Named(release.Ecosystem)
	if err != nil {
		return err
	}
	a.bindKey = "source"
	a.bindValue = policy.Pattern{Ecosystem: release.Ecosystem, Name: release.Name}.String()
	a.Source = release.String()
	approved, err := a.approvedRelease()
	if err == nil && !approved {
		err = a.resolveRelease(ctx, eco, release)
	}
	if err != nil {
		return err
	}
	fetcher, err := a.session.Sources.Packages(eco, ecosystem.PluginDir)
	if err != nil {
		return err
	}
	files, _, err := fetcher.Unpack(ctx, a.artifact)
	if err == nil {
		a.Wishes = wishesOf(files)
	}
	return err
}

// approvedRelease takes the artifact from the source's manifest, if there is one that will do.
func (a *addition) approvedRelease() (bool, error) {
	_, artifact, err := lookUp(a.session, a.Source)
	if err != nil || !satisfies(a.session, a.block, artifact) {
		return false, a.buried(admit.PluginPackagesKey(a.Source), err)
	}
	a.artifact = artifact
	return true, nil
}

func (a *addition) resolveRelease(ctx context.Context, eco ecosystem.Ecosystem, release policy.Pattern) error {
	candidate, err := a.resolve(ctx, admit.PluginPackages{Release: release})
	if err != nil {
		return err
	}
	found := candidate.Manifest()
	if a.artifact, err = admit.OwnPackage(eco, found.Packages, found.Plan, a.Source); err != nil {
		return err
	}
	release.Version = a.artifact.Version
	a.Source = release.String()
	if approved, err := a.approvedRelease(); approved || err != nil {
		return err
	}
	gained, err := a.gatherRebuilds(ctx)
	if err != nil {
		return err
	}
	if gained {
		// A manifest has only the evidence that its own checks have found.
		if candidate, err = a.resolve(ctx, admit.PluginPackages{Release: release}); err != nil {
			return err
		}
	}
	a.propose(candidate)
	return nil
}

func (a *addition) resolve(ctx context.Context, request admit.PluginPackages) (*admit.Candidate, error) {
	var err error
	if request.Work, err = os.MkdirTemp(a.work, "project"); err != nil {
		return nil, err
	}
	request.Label = a.name
	request.Replaces = a.earlier.Source
	return admit.Build(ctx, a.session, request, a.consent)
}

func (a *addition) propose(candidate *admit.Candidate) {
	a.unsigned = append(a.unsigned, candidate)
	a.changes = append(a.changes, candidate.Change)
}
