package published

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// mostHistory is how many commits that mention a version are looked into.
const mostHistory = 20

// An Origin is where an artifact's source was found, and how.
type Origin struct {
	// Repository is an address or a folder. RepositoryFrom and CommitFrom say what has named it, and the commit.
	Repository     string `json:"repository"`
	RepositoryFrom string `json:"repositoryFrom"`
	Commit         string `json:"commit,omitzero"`
	CommitFrom     string `json:"commitFrom,omitzero"`
	Folder         string `json:"folder,omitzero"`
	// Fetched says that provgate has fetched the commit from that repository's branches or tags. Only then does a link name it.
	Fetched bool `json:"fetched"`
}

// A search looks for the commit and the folder of one artifact.
type search struct {
	session  *session.Session
	artifact *Artifact
	claims   ecosystem.Claims
	place    place
	clone    *upstream.Clone
	// unread is the first failure to read a commit.
	unread error
}

// A lead is a revision that may be the release's.
type lead struct {
	revision, from string
	// mustConfirm says that it counts only if its files spell the version.
	mustConfirm bool
}

// A find is a lead's commit, with the folder in which it declares the package.
type find struct {
	lead
	commit string
	ecosystem.Declaration
}

// locate chooses the repository: by the user's word, the policy's, the provenance's, or the package's own.
func (f *search) locate(o Options) (err error) {
	attested, _ := f.artifact.Find(manifest.Attested)
	demanded := cmp.Or(o.Demanded, policy.RebuildDemandOf(f.session.Policy, f.artifact.PURL).Source())
	switch {
	case o.Source != "":
		f.place, err = parsePlace(f.session, o.Source)
	case demanded != "":
		f.place = place{address: demanded, named: "the policy"}
	case attested.Repository != "":
		f.place = place{address: string(upstream.Hearsay(attested.Repository)), named: "its verified provenance", hearsay: true}
	default:
		f.place = place{address: string(upstream.Hearsay(f.claims.Repository)), named: f.claims.RepositoryIn, hearsay: true}
	}
	f.place.commit = cmp.Or(o.Commit, f.place.commit)
	return err
}

// run returns the first commit whose files declare the release. Failing that, many projects set the version only as they publish.
func (f *search) run(ctx context.Context) (find, error) {
	if f.place.commit != "" {
		return f.given(ctx)
	}
	confirmed, claimed := f.follow(ctx, f.claimedCommits())
	if confirmed != nil {
		return *confirmed, nil
	}
	confirmed, tagged := f.follow(ctx, f.tags(ctx))
	if confirmed == nil && claimed == nil {
		confirmed, _ = f.follow(ctx, f.history(ctx))
	}
	if best := cmp.Or(confirmed, claimed, tagged); best != nil {
		return *best, nil
	}
	return find{}, cmp.Or[error](f.unread, problem.Fail("no commit of the repository was found that declares %s", f.artifact.Package).
		Hint("if you know the commit, name it: --commit ID"))
}

func (f *search) given(ctx context.Context) (find, error) {
	found := find{lead: lead{revision: f.place.commit, from: "your word"}, commit: f.resolve(ctx, f.place.commit)}
	if found.commit == "" {
		return found, problem.Fail("the repository has no commit %s", f.place.commit)
	}
	if f.declare(ctx, &found) {
		return found, nil
	}
	return found, cmp.Or[error](f.unread, problem.Fail("commit %.12s does not declare %s", found.commit, f.artifact.Name))
}

// follow returns the first lead that declares the release or, as doubtful, the first that declares another version.
func (f *search) follow(ctx context.Context, leads []lead) (confirmed, doubtful *find) {
	for _, l := range leads {
		found := &find{lead: l, commit: f.resolve(ctx, l.revision)}
		if found.commit == "" || !f.declare(ctx, found) {
			continue
		}
		if f.isRelease(found.Version) || (found.Version == "" && !l.mustConfirm) {
			return found, nil
		}
		if !l.mustConfirm {
			doubtful = cmp.Or(doubtful, found)
		}
	}
	return nil, doubtful
}

func (f *search) resolve(ctx context.Context, revision string) string {
	if ecosystem.IsCommit(revision) && f.clone.Resolve(ctx, revision) == "" {
		f.clone.FetchStray(ctx, revision, f.session.Policy.Limits.Unpacked)
	}
	return f.clone.Resolve(ctx, revision)
}

func (f *search) isRelease(version string) bool {
	release := policy.Pattern{Ecosystem: f.artifact.Ecosystem.Name(), Version: f.artifact.Version}
	return version != "" && release.Covers(policy.Pattern{Ecosystem: release.Ecosystem, Version: version})
}

func (f *search) files(ctx context.Context, commit string) (*upstream.CommitFiles, error) {
	limits := f.session.Policy.Limits
	return f.clone.Files(ctx, commit, upstream.CommitLimits{Entries: limits.Entries, Bytes: limits.Unpacked, Read: limits.Document})
}

// declare fills in the likeliest of the folders in which a commit declares the package, and reports whether there is one.
func (f *search) declare(ctx context.Context, found *find) bool {
	files, err := f.files(ctx, found.commit)
	if err != nil {
		f.unread = cmp.Or(f.unread, err)
		return false
	}
	defer files.Close()
	declared, err := f.artifact.Ecosystem.Traits().Rebuilding.Declared(files, f.artifact.Name)
	f.unread = cmp.Or(f.unread, err)
	if f.place.folder != "" {
		declared = slices.DeleteFunc(declared, func(d ecosystem.Declaration) bool { return d.Folder != path.Clean(f.place.folder) })
	}
	if len(declared) > 0 {
		found.Declaration = slices.MinFunc(declared, func(a, b ecosystem.Declaration) int { return slices.Compare(f.doubts(a), f.doubts(b)) })
	}
	return len(declared) > 0
}

// doubts lists what speaks against a folder, the weightiest first.
func (f *search) doubts(d ecosystem.Declaration) []int {
	count := map[bool]int{true: 1}
	isSample := func(name string) bool {
		samples := []string{"test", "tests", "testdata", "fixture", "fixtures", "example", "examples", "vendor", "template", "templates"}
		return slices.Contains(samples, strings.Trim(name, "_"))
	}
	return []int{
		count[slices.ContainsFunc(strings.Split(d.Folder, "/"), isSample)],
		count[d.Version != "" && !f.isRelease(d.Version)],
		count[f.claims.Folder == "" || d.Folder != path.Clean(f.claims.Folder)],
		count[d.Version == ""],
		len(strings.TrimPrefix(d.Folder, ".")),
	}
}

func (f *search) claimedCommits() []lead {
	attested, _ := f.artifact.Find(manifest.Attested)
	leads := []lead{{revision: attested.Commit, from: "its verified provenance"}, {revision: f.claims.Commit, from: f.claims.CommitIn}}
	return slices.DeleteFunc(leads, func(l lead) bool { return !ecosystem.IsCommit(l.revision) })
}

func (f *search) tags(ctx context.Context) (leads []lead) {
	all, err := f.clone.Tags(ctx)
	f.unread = cmp.Or(f.unread, err)
	for _, t := range tagsOf(all, f.artifact.Name, f.artifact.Version, cmp.Or(f.place.folder, f.claims.Folder)) {
		leads = append(leads, lead{revision: "refs/tags/" + t.name, from: "the tag " + t.name, mustConfirm: t.fit == namesAnother})
	}
	return leads
}

// history looks where the package is declared today, and in the root, which may have a whole workspace's version.
func (f *search) history(ctx context.Context) (leads []lead) {
	today := find{commit: f.clone.Resolve(ctx, "HEAD")}
	if today.commit == "" || !f.declare(ctx, &today) {
		today.Folder = "**"
	}
	var patterns []string
	for _, name := range f.artifact.Ecosystem.Traits().Declaring {
		patterns = append(patterns, name, path.Join(today.Folder, name))
	}
	for _, commit := range f.clone.Mentioning(ctx, f.artifact.Version, patterns) {
		leads = append(leads, lead{revision: commit, from: "the history, as the first with that version", mustConfirm: true})
	}
	return leads[:min(len(leads), mostHistory)]
}
