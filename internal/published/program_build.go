package published

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

// run gives the report its verdict, and signs a match.
func (r *programRebuild) run(ctx context.Context) error {
	from := r.fromCheckout
	if r.origin.Release != nil {
		from = r.fromRelease
	}
	product, err := from(ctx)
	if errors.Is(err, errInterrupted) || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if err != nil {
		r.report.Verdict = CouldNotBuild
		r.report.Failure = failureOf(err)
	}
	if !r.report.Matched() {
		return nil
	}
	return r.vouch(ctx, product)
}

// fromRelease builds what a registry has, once that has the checksum that the program names.
func (r *programRebuild) fromRelease(ctx context.Context) (chain.Product, error) {
	r.report.Origin = nil
	if r.Source != "" || r.Commit != "" {
		r.note("it was built from a published release, so no repository was used")
	}
	a, err := FetchPackage(ctx, r.session, r.ecosystem.Registry(ecosystem.Remote{}).Pin(*r.origin.Release).Package)
	if err != nil {
		return chain.Product{}, err
	}
	defer a.Close()
	r.report.Source = &build.Source{Directory: "."}
	if a.Checksum != r.origin.Checksum {
		r.report.Result = r.different([]string{"-" + a.Checksum, "+" + r.origin.Checksum},
			"it was built from other files than its source has for "+a.String())
		return chain.Product{}, nil
	}
	files, err := fs.Sub(a.Unit, r.origin.Claims.Folder)
	if err != nil {
		return chain.Product{}, err
	}
	// The build fetches the release itself.
	product, err := r.repeat(ctx, ecosystem.ExecutableSource{Files: files}, func(string) (time.Time, error) { return time.Unix(0, 0), nil })
	r.report.Source.Tree = a.Digests[0]
	product.Source = a.Digests[0]
	return product, err
}

func (r *programRebuild) fromCheckout(ctx context.Context) (chain.Product, error) {
	const where = "name its repository or a copy of that: --source DIR|URL"
	claims := r.origin.Claims
	found := find{lead: lead{revision: claims.Commit, from: claims.CommitIn}}
	if given := cmp.Or(r.Commit, r.place.commit); given != "" {
		found.lead = lead{revision: given, from: "your word"}
	}
	if r.place.address == "" {
		return chain.Product{}, problem.Fail("the program does not tell its repository").Hint(where)
	}
	if err := r.open(ctx); err != nil {
		return chain.Product{}, problem.Fail("%w", err).Hint(where)
	}
	if found.commit = r.resolve(ctx, found.revision); found.commit == "" {
		return chain.Product{}, problem.Fail("the repository has no commit %s", found.revision).Hint(where)
	}
	found.Folder = "."
	r.settle(ctx, found)
	files, err := r.files(ctx, found.commit)
	if err != nil {
		return chain.Product{}, err
	}
	defer files.Close()
	source := ecosystem.ExecutableSource{Files: files, Commit: found.commit}
	if source.Tags, err = r.clone.TagsAt(ctx, found.commit); err != nil {
		return chain.Product{}, err
	}
	if source.Time, err = r.clone.Time(ctx, found.commit); err != nil {
		return chain.Product{}, err
	}
	product, err := r.repeat(ctx, source, r.checkOut(ctx, found.commit))
	product.Fetched = r.report.Origin.Fetched
	return product, err
}

// repeat builds and compares. Of the program, the build gets only what its script says.
func (r *programRebuild) repeat(
	ctx context.Context, source ecosystem.ExecutableSource, checkOut func(dir string) (time.Time, error),
) (product chain.Product, err error) {
	s := r.session
	repetition, err := r.executable.Repeat(source)
	if err != nil {
		return product, err
	}
	r.report.Source.Directory = repetition.Folder
	if r.report.Origin != nil {
		r.report.Origin.Folder = repetition.Folder
	}
	place := ecosystem.Lockfile{Ecosystem: r.ecosystem, Root: s.Project.Root, Dir: s.Project.Dir}
	tools, err := r.toolchain(ctx, place)
	if err != nil {
		return product, err
	}
	checker, err := admit.NewChecker(s, place, place.Dir)
	if err != nil {
		return product, err
	}
	w := way{what: "the build that it describes"}
	w.Recipe = policy.Recipe{Command: []string{"sh", "-ec", repetition.Script}, Outputs: []string{"*"}}
	s.UI.Notice("building %s", text.Line(r.origin.Program))
	built, err := tryBuild(ctx, s, build.Attempt{
		Source: *r.report.Source, CheckOut: checkOut, Recipe: w.Recipe, Checker: checker, Tools: tools, Limit: buildTime,
	})
	if err != nil {
		return product, err
	}
	defer built.Discard()
	r.report.Source = built.Source
	r.report.Run = built.Log.ID
	if _, missing := built.Counterpart("0"); missing != nil || built.Failed() || built.Limit != "" {
		r.report.Failure = explain(w, built, missing)
		return product, nil
	}
	r.report.Recipe = w.what
	r.report.Dependencies = dependencies(checker)
	if err := r.compareWith(built, repetition.Attempts, source.Files); err != nil || r.report.Verdict == compare.Different {
		return product, err
	}
	product = built.Product(r.name(), r.report.Digests, r.report.Verdict)
	product.Command = w.Command
	product.Dependencies = r.report.Dependencies
	return product, nil
}

// toolchain approves the one that the program names, as a project's is. There is none if this machine's is the same.
func (r *programRebuild) toolchain(ctx context.Context, place ecosystem.Lockfile) ([]session.Approval, error) {
	if r.origin.Toolchain == nil {
		return nil, nil
	}
	tool := place.ToolFor(*r.origin.Toolchain)
	found, err := admit.Project(ctx, r.session, []ecosystem.Lockfile{tool}, admit.Wish{Consent: r.consent})
	if err == nil && len(found.Approved) == 0 {
		err = problem.Fail("its toolchain, %s, is not approved", r.origin.Toolchain.Spec)
		if !r.consent {
			err = problem.Fail("%w", err).Hint("to approve it unasked, add --approve")
		}
	}
	return found.Approved, err
}

func (r *programRebuild) vouch(ctx context.Context, product chain.Product) (err error) {
	if now, err := provenance.DigestFile(r.file); err != nil || now[0] != r.report.Digest {
		return problem.Fail("%s was changed while it was rebuilt", r.report.Artifact)
	}
	if unexplained := r.report.Program.Unexplained; len(unexplained) > 0 {
		r.note("the match is not signed, because only the program says so, and not its source: " + text.Few(unexplained, 5))
		return nil
	}
	if r.report.Link, err = build.VouchBeside(r.session, r.file, product); r.report.Link != "" {
		admit.ShareRebuilds(ctx, r.session, r.report.Digest)
	}
	return err
}
