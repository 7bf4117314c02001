package plugin

import (
	"cmp"
	"context"

	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/published"
	"github.com/provgate/provgate/internal/text"
)

// gatherRebuilds looks for the rebuilds that the block demands and the artifact lacks, and makes one if that would count.
// It reports whether they now meet the demand. If not, judging the artifact says what is missing.
func (a *addition) gatherRebuilds(ctx context.Context) (gained bool, err error) {
	s := a.session
	demand := a.block.Rebuilds
	// What the block refuses anyway is not worth building.
	butForRebuilds := a.block
	butForRebuilds.Rebuilds = policy.RebuildDemand{}
	if isRebuilt(s, demand, a.artifact) || !satisfies(s, butForRebuilds, a.artifact) {
		return false, nil
	}
	tally, err := published.Count(ctx, s, a.artifact, demand)
	if err != nil {
		return false, err
	}
	if tally.WantsOwn() {
		if err := a.rebuild(ctx, demand); err != nil {
			return false, err
		}
		tally, err = published.Count(ctx, s, a.artifact, demand)
	}
	a.artifact.Evidence = tally.Evidence
	return demand.Met(tally.Evidence), err
}

// rebuild shows a match, and refuses or fails for any other verdict.
func (a *addition) rebuild(ctx context.Context, demand policy.RebuildDemand) error {
	s := a.session
	artifact, err := published.FetchPackage(ctx, s, a.artifact)
	if err != nil {
		return err
	}
	defer artifact.Close()
	s.UI.Notice("the block for plugin %q demands a rebuild of %s", a.name, a.artifact)
	rebuilt, err := published.RebuildArtifact(ctx, s, artifact, published.Options{Demanded: demand.Source()})
	if err != nil {
		return err
	}
	const details = "for the details: %s"
	switch rebuilt.Verdict {
	case published.CouldNotBuild:
		return problem.Fail("could not build %s as plugin %q: %s", a.artifact, a.name, rebuilt.Failure.Cause).
			Hint(details, demand.Command(a.artifact))
	case compare.Different:
		var paths []string
		for _, difference := range rebuilt.Differences {
			paths = append(paths, difference.Path)
		}
		return problem.Refuse("%s as plugin %q: it is different from what commit %.12s of %s builds to, in %s",
			a.artifact, a.name, rebuilt.Origin.Commit, rebuilt.Origin.Repository, cmp.Or(text.Few(paths, 5), "its archive")).
			Hint(details, demand.Command(a.artifact))
	}
	s.UI.Notice("%s: %s, compared with what commit %.12s of %s builds to",
		rebuilt.Verdict, a.artifact, rebuilt.Origin.Commit, rebuilt.Origin.Repository)
	for _, note := range rebuilt.Notes {
		s.UI.Notice("note: %s", note)
	}
	return nil
}
