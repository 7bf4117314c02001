package fetch

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// FromGit reports whether an artifact is the files of a commit. Its Listing is then an upstream.Checkout.
func FromGit(pkg manifest.Package) bool { return strings.HasPrefix(pkg.URL, "git+") }

// CheckOut is Download for a commit that is being approved. It fills in the digest and the listing.
func (f *Fetcher) CheckOut(ctx context.Context, pkg *manifest.Package, submodules upstream.Submodules) error {
	var checkout upstream.Checkout
	digest, err := f.store(*pkg, func(store func(io.Reader) error) (err error) {
		checkout, err = f.Client.Commit(ctx, pkg.URL, submodules, f.archiveLimits(), store)
		return err
	})
	if err == nil {
		pkg.Digest = digest
		pkg.Listing = checkout.String()
	}
	return err
}

func (f *Fetcher) archiveLimits() upstream.ArchiveLimits {
	return upstream.ArchiveLimits{
		Fetched: f.Limits.Artifact, Entries: f.Limits.Entries, Unpacked: f.Limits.Unpacked, Ratio: f.Limits.Ratio, RatioFloor: policy.RatioFloor,
	}
}

// approvedSubmodules fetches again just those that the digest covers. An approval without a listing covers none.
func approvedSubmodules(pkg manifest.Package) upstream.Submodules {
	checkout := upstream.ParseCheckout(pkg.Listing)
	if !checkout.HasSubmodules() {
		return nil
	}
	return func(repository upstream.Repository) bool {
		return slices.ContainsFunc(checkout, func(part upstream.CheckedOut) bool { return part.Repository == repository })
	}
}
