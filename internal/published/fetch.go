// Package published examines what a registry has published, whether or not anybody has approved it.
//
// [Fetch] gets one artifact. [Rebuild] finds its repository and commit, infers a recipe, builds that in a sandbox, and
// compares. What a package says of itself only tells where to look: the recipe follows from the source alone.
package published

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// An Artifact is one published file. It stays in the store until it is closed.
type Artifact struct {
	Ecosystem ecosystem.Ecosystem
	// Pin has its source's listing, its verified evidence and its time.
	*ecosystem.Pin
	// Path is that of its bytes, and Digests are their SHA-256 and SHA-512.
	Path    string
	Digests []manifest.Digest
	Unit    *treestore.Unit
	// Objections say why it could not be approved.
	Objections []string
	io.Closer
}

// IsPackage reports whether an argument is meant as one, and not as a file. A bare name is, so that Parse can say how to write it.
func IsPackage(s *session.Session, argument string) bool {
	isBareName := admit.PurlHint(argument) != "" && (argument[0] == '@' || !strings.ContainsAny(argument, "./"))
	return !filetree.Exists(s.Project.Locate(argument)) && (isBareName || strings.HasPrefix(strings.ToLower(argument), "pkg:"))
}

// Parse reads the purl of one release, or of a name. The qualifier file_name chooses among a release's files.
func Parse(purl string) (wanted manifest.Package, err error) {
	if hint := admit.PurlHint(purl); hint != "" {
		return wanted, problem.Fail("%q is not a purl", purl).Hint("%s", hint)
	}
	id, err := policy.ParsePattern(purl)
	if err != nil {
		return wanted, err
	}
	eco, err := all.Named(id.Ecosystem)
	if err != nil {
		return wanted, err
	}
	if eco.Traits().Comparing == nil {
		return wanted, problem.Fail("%s packages cannot be compared or rebuilt", eco.Name())
	}
	// Only a name that a client could have asked for is sent to a source, and in that client's spelling.
	name := eco.Route("", eco.Path(manifest.Package{Name: id.Name, Version: cmp.Or(id.Version, "0.0.0")})).Name
	isSame := strings.EqualFold(policy.Canonical(id.Ecosystem, name), policy.Canonical(id.Ecosystem, id.Name))
	if name == "" || !isSame || id.Address != "" || strings.Contains(name, "*") || !ecosystem.Only(id.Version, ".-_+!") {
		return wanted, problem.Fail("%s is not one package of a registry", id).Hint("give its name, with one version or none")
	}
	_, qualifiers, _ := strings.Cut(purl, "?")
	chosen, _ := url.ParseQuery(strings.ReplaceAll(qualifiers, "+", "%2B")) // one that is malformed chooses no file
	return manifest.Package{PURL: id.String(), Name: name, Version: id.Version, File: chosen.Get("file_name")}, nil
}

// Fetch gets what a purl names from its one source. With no version that is the newest release.
func Fetch(ctx context.Context, s *session.Session, purl string) (*Artifact, error) {
	wanted, err := Parse(purl)
	if err != nil {
		return nil, err
	}
	return FetchPackage(ctx, s, wanted)
}

// FetchPackage is Fetch for a package of a lockfile or a manifest. If that has a digest, the source must have those very bytes.
func FetchPackage(ctx context.Context, s *session.Session, wanted manifest.Package) (_ *Artifact, err error) {
	a := &Artifact{}
	if a.Ecosystem, err = all.Named(policy.Identify(wanted.PURL).Ecosystem); err != nil {
		return nil, err
	}
	if a.Ecosystem.Traits().Recorded {
		return nil, problem.Fail("%s packages cannot be examined one by one", a.Ecosystem.Name())
	}
	if a.Closer, err = s.Store.Hold(); err != nil {
		return nil, err
	}
	if err := a.fetch(ctx, s, wanted); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func (a *Artifact) fetch(ctx context.Context, s *session.Session, wanted manifest.Package) error {
	checker, err := admit.SuspectChecker(s, a.Ecosystem)
	if err != nil {
		return err
	}
	chosen, err := choose(ctx, checker, wanted)
	if err != nil {
		return err
	}
	if _, err := checker.Release(chosen); err != nil {
		return problem.Fail("%s is not one package of a registry", wanted.PURL)
	}
	ask := ecosystem.Ask{Kind: ecosystem.Artifact, Name: chosen.Name, Version: chosen.Version, File: chosen.File, Base: wanted.Source}
	pin, blob, err := checker.Admit(ctx, ask)
	if errors.Is(err, approve.ErrUnlisted) {
		return absent(wanted)
	} else if err != nil {
		return err
	}
	defer blob.Close()
	a.Pin = pin
	a.Path = blob.Name()
	a.Objections = checker.Objections()
	if a.Digests, err = provenance.DigestFile(a.Path); err != nil {
		return err
	}
	if wanted.Digest != "" && wanted.Digest != pin.Digest && !slices.Contains(a.Digests, wanted.Digest) {
		return problem.Refuse("%s: it is pinned as %s, but its source has %s", pin, wanted.Digest.Short(), pin.Digest.Short())
	}
	a.Unit, err = pin.Files()
	return err
}

// errAbsent matches the failure to find a release or a file.
var errAbsent = errors.New("its source does not have")

func absent(wanted manifest.Package) error {
	name := cmp.Or(wanted.File, strings.TrimSuffix(wanted.String(), "@"))
	return problem.Fail("%w %s", errAbsent, name).Hint("check the name and the version")
}

// choose settles the version and the file, where those are open.
func choose(ctx context.Context, checker *approve.Checker, wanted manifest.Package) (manifest.Package, error) {
	eco := checker.Ecosystem
	rebuilding := cmp.Or(eco.Traits().Rebuilding, &ecosystem.Rebuilding{})
	if wanted.Version != "" && (wanted.File != "" || rebuilding.Rank == nil) {
		return wanted, nil
	}
	listed, err := approve.Listed(ctx, checker, wanted.Name, wanted.Source)
	if err != nil && !errors.Is(err, upstream.ErrNotFound) {
		return wanted, err
	}
	release := policy.Pattern{Ecosystem: eco.Name(), Name: wanted.Name, Version: cmp.Or(wanted.Version, newest(listed))}
	listed = slices.DeleteFunc(listed, func(p manifest.Package) bool {
		isOther := (wanted.File != "" && p.File != wanted.File) || (wanted.File == "" && wanted.Digest != "" && p.Digest != wanted.Digest)
		return isOther || !release.Covers(policy.Identify(p.PURL))
	})
	if len(listed) == 0 {
		return wanted, absent(wanted)
	}
	if rebuilding.Rank == nil {
		return listed[0], nil
	}
	// Compared without their sign, the negative ranks come last.
	return slices.MinFunc(listed, func(a, b manifest.Package) int {
		return cmp.Compare(uint(rebuilding.Rank(a.File)), uint(rebuilding.Rank(b.File)))
	}), nil
}

// newest returns the highest version that is finished or, if none is, the highest. The list is in order.
func newest(listed []manifest.Package) (version string) {
	for _, p := range slices.Backward(listed) {
		number, _, _ := strings.Cut(p.Version, "+")
		if strings.Trim(strings.Replace(number, ".post", ".", 1), "0123456789.!") == "" {
			return p.Version
		}
		version = cmp.Or(version, p.Version)
	}
	return version
}

// fileName is what the artifact is called in a link, and among a build's outputs.
func (a *Artifact) fileName() string {
	ending := strings.TrimPrefix(a.Ecosystem.Traits().Rebuilding.Artifacts, "*")
	return cmp.Or(a.File, strings.NewReplacer("@", "", "/", "-").Replace(a.Name)+"-"+a.Version+ending)
}
