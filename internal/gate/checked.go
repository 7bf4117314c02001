package gate

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/manifest"
)

// NewChecked is NewApproved for a caller that holds too many manifests to keep them. It has checked each package
// itself, and replaces the catalog when one is revoked or expires. plans is called at the first request for an index.
func NewChecked(eco ecosystem.Ecosystem, packages []*manifest.Package, plans func() [][]byte,
	open func(context.Context, manifest.Package) (io.ReadSeekCloser, error),
) *Approved {
	a := newApproved(eco, func(*manifest.Verified, manifest.Package) error { return nil })
	stock := Stock{Open: func(ctx context.Context, _ *manifest.Verified, p manifest.Package) (io.ReadSeekCloser, error) {
		return open(ctx, p)
	}}
	for _, p := range packages {
		a.add(*p, stock)
	}
	a.index = sync.OnceValues(func() (ecosystem.Indexer, error) { return eco.Index(plans()) })
	return a
}

// Unapproved reports whether a catalog refused only for want of an approval.
func Unapproved(err error) bool { return errors.Is(err, errUnapproved) }
