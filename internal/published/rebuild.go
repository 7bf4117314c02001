package published

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// CouldNotBuild is the verdict beside those of package compare.
const CouldNotBuild = "could not build"

// Options say how to rebuild. The zero value guesses everything.
type Options struct {
	// Source is a folder or an address, with an optional @COMMIT and #FOLDER. Commit may also be a tag or a branch.
	Source, Commit string
	// Demanded is the repository of a plugin's block. Unlike Source, it is never taken for a folder.
	Demanded string
	// Recipe names a file that takes the place of the inferred ones. Its match is not signed.
	Recipe string
	// Silent leaves out the notices on what is being done.
	Silent bool
	// Unshared leaves it to the caller to send a signed match to the team.
	Unshared bool
	// Repositories may be shared among rebuilds.
	Repositories *Repositories
}

// Rebuilt is how a published artifact compares with what its source builds to.
type Rebuilt struct {
	build.Rebuilt `json:",inline"`
	Digests       []manifest.Digest `json:"-"`
	Origin        *Origin           `json:"origin,omitzero"`
	// Recipe names the way that gave the verdict, and Dependencies are what that fetched.
	Recipe       string             `json:"recipe,omitzero"`
	Dependencies []chain.Dependency `json:"dependencies,omitempty"`
	// Program is set for a compiled program that was rebuilt as it says itself.
	Program *Program `json:"program,omitzero"`
	// Failure is why it could not be built. With the verdict different, it is why another way could not be tried.
	Failure *Failure `json:"failure,omitzero"`
	// Notes say what limits the verdict's worth.
	Notes []string `json:"notes,omitempty"`
}

// A Failure is the cause of a build that gave nothing to compare. Its strings are outside text.
type Failure struct {
	Cause string   `json:"cause"`
	Hints []string `json:"hints,omitempty"`
	// Output is the last lines that the build printed.
	Output []string `json:"output,omitempty"`
	Run    string   `json:"run,omitzero"`
	// local says that a step of provgate's own failed, such as the checkout. That says nothing of the package.
	local bool
}

// Matched reports whether it is identical or equivalent.
func (r *Rebuilt) Matched() bool {
	return r.Verdict == compare.Identical || r.Verdict == compare.Equivalent
}

// A rebuild is the work on one artifact.
type rebuild struct {
	search
	Options
	own    Repositories
	report *Rebuilt
}

type silent struct{ session.UI }

func (silent) Notice(string, ...any) {}

// Rebuild fetches what a purl names, and rebuilds it.
func Rebuild(ctx context.Context, s *session.Session, purl string, o Options) (*Rebuilt, error) {
	a, err := Fetch(ctx, s, purl)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	return RebuildArtifact(ctx, s, a, o)
}

// RebuildArtifact finds an artifact's source, builds that, compares, and signs a match. It may be called concurrently.
// A difference and a build that fails are verdicts, and no errors.
func RebuildArtifact(ctx context.Context, s *session.Session, a *Artifact, o Options) (*Rebuilt, error) {
	r, err := begin(s, a, o)
	if err != nil {
		return nil, err
	}
	defer r.own.Close()
	var edited []way
	if o.Recipe != "" {
		if edited, err = readRecipe(s, o.Recipe); err != nil {
			return nil, err
		}
	}
	ways, err := r.plan(ctx)
	if edited != nil && r.report.Source != nil {
		return r.report, r.tryEach(ctx, edited)
	}
	if err != nil {
		r.report.Failure = failureOf(err)
		return r.report, ctx.Err()
	}
	return r.report, r.tryEach(ctx, ways)
}

func failureOf(err error) *Failure { return &Failure{Cause: err.Error(), Hints: problem.Hints(err)} }

func begin(s *session.Session, a *Artifact, o Options) (*rebuild, error) {
	rebuilding := a.Ecosystem.Traits().Rebuilding
	if rebuilding == nil {
		return nil, problem.Fail("%s packages cannot be rebuilt", a.Ecosystem.Name()).Hint("those of npm, PyPI and Cargo can")
	}
	if o.Silent {
		quiet := *s
		quiet.UI = silent{s.UI}
		s = &quiet
	}
	r := &rebuild{Options: o, search: search{session: s, artifact: a, claims: rebuilding.Claims(a.Pin, a.Unit)}}
	r.Repositories = cmp.Or(o.Repositories, &r.own)
	r.report = &Rebuilt{Digests: a.Digests, Rebuilt: build.Rebuilt{Artifact: a.PURL, Digest: a.Digests[0]}}
	r.report.Verdict = CouldNotBuild
	return r, r.locate(o)
}

// plan finds the source, and returns the ways to build it.
func (r *rebuild) plan(ctx context.Context) (_ []way, err error) {
	a := r.artifact
	if r.place.address == "" {
		return nil, problem.Fail("%s names no repository on another machine", a.Package).Hint("if you know it, name it: --source DIR|URL")
	}
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	found, err := r.run(ctx)
	if err != nil {
		return nil, err
	}
	r.settle(ctx, found)
	if found.Version != "" && !r.isRelease(found.Version) {
		r.note(fmt.Sprintf("the commit declares the version %.40q, so it may not be the one that its authors released", found.Version))
	}
	return r.infer(ctx, found)
}

// open fetches the repository.
func (r *rebuild) open(ctx context.Context) (err error) {
	r.report.Origin = &Origin{Repository: ecosystem.WithoutCredentials(r.place.address), RepositoryFrom: r.place.named}
	r.clone, err = r.Repositories.open(ctx, r.session, r.place)
	return err
}

// settle reports the commit that is built, and whether a link may name its repository.
func (r *rebuild) settle(ctx context.Context, found find) {
	origin := r.report.Origin
	origin.Commit = found.commit
	origin.CommitFrom = found.from
	origin.Folder = found.Folder
	r.report.Source = &build.Source{Commit: found.commit, Directory: found.Folder}
	if !r.place.local {
		origin.Repository = strings.TrimSuffix(strings.TrimRight(ecosystem.WithoutCredentials(string(r.clone.From)), "/"), ".git")
		origin.Fetched = r.clone.Reaches(ctx, found.commit)
	}
	if origin.Fetched {
		r.report.Source.Repository = origin.Repository
	} else if !r.place.local {
		r.note("the commit is on no branch or tag of the repository, and may be a fork's")
	}
}

func (r *rebuild) note(note string) { r.report.Notes = append(r.report.Notes, note) }

// tryEach stops at the first match. Otherwise it reports the closest difference.
func (r *rebuild) tryEach(ctx context.Context, ways []way) error {
	var closest *attempt
	builtInFull := false
	for _, w := range ways {
		tried, err := r.try(ctx, w)
		if errors.Is(err, errInterrupted) || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		} else if err != nil {
			tried = &attempt{failure: failureOf(err)}
			tried.failure.local = !problem.Refused(err)
		}
		if tried.failure != nil {
			r.report.Failure = cmp.Or(r.report.Failure, tried.failure)
			continue
		}
		if tried.Verdict != compare.Different {
			r.report.Failure = nil
			r.adopt(tried)
			return r.sign(ctx, tried)
		}
		builtInFull = builtInFull || !w.shortcut
		if closest == nil || tried.distance() <= closest.distance() {
			closest = tried
		}
	}
	if closest != nil {
		r.adopt(closest)
	}
	if !builtInFull {
		r.report.Verdict = CouldNotBuild
	}
	return nil
}

func (r *rebuild) adopt(tried *attempt) {
	r.report.Result = tried.Result
	r.report.Source = tried.source
	r.report.Run = tried.run
	r.report.Recipe = tried.what
	r.report.Dependencies = tried.product.Dependencies
	if tried.Verdict == compare.Different {
		r.report.Notes = append(r.report.Notes, tried.unmet...)
	}
	if len(tried.product.Dependencies) > 0 && !approve.Dated(r.artifact.Package) {
		r.note("its source gives no dates, so the build may have had dependencies that are younger than the release")
	}
}

func (r *rebuild) sign(ctx context.Context, match *attempt) (err error) {
	if r.Recipe != "" {
		r.note("the match is not signed, because the recipe is yours")
		return nil
	}
	match.product.Fetched = r.report.Origin.Fetched
	r.report.Link, err = build.Vouch(r.session, match.product)
	if r.report.Link != "" && !r.Unshared {
		admit.ShareRebuilds(ctx, r.session, r.report.Digest)
	}
	return err
}
