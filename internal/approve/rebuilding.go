package approve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A Remade is a published artifact whose build is being repeated.
//
// That build's dependencies are held to their sources, the revocations and the advisories. They are not held to the policy's
// demands for age or evidence, or nothing could be rebuilt before all that builds it had been.
type Remade struct {
	manifest.Package
	Digests []manifest.Digest
}

// Dated reports whether the source itself has said when it was published.
func Dated(p manifest.Package) bool { return !p.Published.IsZero() && !p.FirstSeen && !p.LastModified }

// judge refuses the artifact under any name, its release and those after it, and all that is younger.
// The first three match upstream.ErrNotFound, so that an index does not even describe them.
func (r *Remade) judge(p manifest.Package) error {
	id := policy.Identify(p.PURL)
	family := policy.Pattern{Ecosystem: id.Ecosystem, Name: r.Name}
	isNoEarlier := family.Covers(id) && policy.CompareVersions(id.Ecosystem, p.Version, r.Version) >= 0
	if isNoEarlier || slices.Contains(r.Digests, p.Digest) {
		return problem.Refuse("%s: %w", p, unseen{r.Package})
	}
	if Dated(r.Package) && Dated(p) && p.Published.After(r.Published) {
		return problem.Refuse("%s: it was published after %s, which came out at %s", p, r.Package, r.Published.Format(time.RFC3339))
	}
	return nil
}

type unseen struct{ release manifest.Package }

func (u unseen) Error() string {
	return fmt.Sprintf("the build of %s may not see what was published as that release, or a later one", u.release)
}

func (unseen) Is(target error) bool { return target == upstream.ErrNotFound }

// checkDocument refuses what a source says of a file that the build may not see, such as a wheel's metadata.
func (r *Remade) checkDocument(ctx context.Context, c *Checker, ask ecosystem.Ask) error {
	if r == nil || ask.File == "" || ask.Name != r.Name {
		return nil
	}
	index, err := c.Offer(ctx, ecosystem.Ask{Kind: ecosystem.Index, Name: ask.Name, Base: ask.Base})
	if err != nil {
		return err
	}
	for _, omitted := range index.Omitted {
		if strings.HasPrefix(ask.File, omitted.File) {
			return omitted.Reason
		}
	}
	return nil
}

// Listed returns the artifacts that a name's source has, of those that the checker would offer, lowest version first.
// wished is the registry that a lockfile takes the name from, if any.
func Listed(ctx context.Context, c *Checker, name, wished string) (listed []manifest.Package, err error) {
	_, err = c.offer(ctx, ecosystem.Ask{Kind: ecosystem.Index, Name: name, Base: wished}, func(p manifest.Package) error {
		listed = append(listed, p)
		return nil
	})
	slices.SortStableFunc(listed, func(a, b manifest.Package) int {
		return cmp.Or(policy.CompareVersions(c.Ecosystem.Name(), a.Version, b.Version), strings.Compare(a.File, b.File))
	})
	return listed, err
}
