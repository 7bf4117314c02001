package approve

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/manifest"
)

// mostBaselines bounds how many of a project's manifests are read to find the closest. The newest are taken.
const mostBaselines = 100

// A byRelease has the packages of a manifest or of a lockfile.
type byRelease map[string][]manifest.Package

func byReleaseOf(packages []manifest.Package) byRelease {
	b := byRelease{}
	for _, p := range packages {
		b[p.Release()] = append(b[p.Release()], p)
	}
	return b
}

// has reports whether an artifact is among them. A lockfile may give another hash in place of a digest, or none.
func (b byRelease) has(pkg manifest.Package) bool {
	agree := func(x, y string) bool { return x == "" || y == "" || x == y }
	return slices.ContainsFunc(b[pkg.Release()], func(held manifest.Package) bool {
		if held.Digest != "" && pkg.Digest != "" {
			return held.Digest == pkg.Digest
		}
		return held.Metadata == pkg.Metadata && agree(held.Checksum, pkg.Checksum) && agree(held.SHA1, pkg.SHA1)
	})
}

// distance counts what the pins add, change and remove, and says whether the two may be of one project.
func (b byRelease) distance(pins []*ecosystem.Pin) (differing int, related bool) {
	var change Change
	change.subtract(b, pins)
	isKept := func(pin *ecosystem.Pin) bool { return len(b[pin.Release()]) > 0 }
	related = len(pins) == 0 || len(change.Changed) > 0 || slices.ContainsFunc(pins, isKept)
	return len(change.Added) + len(change.Changed) + len(change.Removed), related
}

// baseline returns the approval that a request is a change to: of those of its project, the one that differs least.
// The newest may be another branch's, whose changes are not this request's. With none, the result is empty.
func (b *basis) baseline(request *ecosystem.Request) (*manifest.Manifest, error) {
	closest := &manifest.Manifest{}
	least := 0
	own, namesakes := b.history.approvalsOf(b.Dir, request)
	for _, key := range slices.Concat(own, namesakes) {
		candidate, err := b.Repo.Approved(key)
		if errors.Is(err, manifest.ErrTooFewApprovers) {
			continue
		}
		if err != nil {
			return nil, err
		}
		differing, related := byReleaseOf(candidate.Packages).distance(request.Pins)
		// Many projects are called "app".
		if (related || slices.Contains(own, key)) && (closest.Key == "" || differing < least) {
			closest = candidate
			least = differing
		}
		if closest.Key != "" && least == 0 {
			break
		}
	}
	return closest, nil
}

// approvalsOf returns the keys of the manifests that are surely a request's project's, and of those that only have its name.
func (h *history) approvalsOf(lockDir string, request *ecosystem.Request) (own, namesakes []string) {
	if h.Manifests[request.Key].Digest != "" {
		own = append(own, request.Key)
	}
	if IsNamed(request.Key) || IsReleaseKey(request.Key) {
		return own, nil
	}
	if last, err := os.ReadFile(h.lastKeyPath(lockDir, request.Key)); err == nil && h.Manifests[string(last)].Digest != "" {
		own = append(own, string(last))
	}
	for key, m := range h.Manifests {
		if m.Name == request.Name && ecosystemOf(key) == ecosystemOf(request.Key) && !slices.Contains(own, key) {
			namesakes = append(namesakes, key)
		}
	}
	slices.SortFunc(namesakes, func(a, b string) int {
		return cmp.Or(h.Manifests[b].Created.Compare(h.Manifests[a].Created), strings.Compare(a, b))
	})
	return own, namesakes[:min(len(namesakes), mostBaselines)]
}

// approvedAmong returns the pins that need no signature: those of the baseline or, where the policy reuses packages, of any
// approval that counts. aliases has the names, other than its own, under which a pin is not approved.
func (b *basis) approvedAmong(
	request *ecosystem.Request, plan []byte, baseline *manifest.Manifest,
) (approved map[*ecosystem.Pin]bool, aliases map[string][]string, err error) {
	approved = map[*ecosystem.Pin]bool{}
	// What is approved again under its own key, such as a recording, may be of a kind that no lockfile can reuse.
	renewed := baseline.Key == request.Key && baseline.Expires.After(b.now)
	if !b.Policy.Approval.Reuse.Packages || renewed {
		held := byReleaseOf(baseline.Packages)
		for _, pin := range request.Pins {
			approved[pin] = held.has(pin.Package) && baseline.Expires.After(b.now)
		}
		return approved, nil, nil
	}
	b.Holdings.project = request.Name
	var packages []manifest.Package
	for _, pin := range request.Pins {
		packages = append(packages, pin.Package)
		if _, approved[pin], err = b.Holdings.Find(pin.Package); err != nil {
			return nil, nil, err
		}
	}
	if plan == nil {
		return approved, nil, nil // only a plan tells the names that they are installed under
	}
	_, gaps, err := b.Holdings.Cover(packages, plan)
	lacking := map[string]bool{}
	aliases = map[string][]string{}
	for _, gap := range gaps {
		lacking[gap.Package.PURL] = true
		if gap.As != gap.Package.Name {
			aliases[gap.Package.Release()] = append(aliases[gap.Package.Release()], gap.As)
		}
	}
	for _, pin := range request.Pins {
		approved[pin] = approved[pin] && !lacking[pin.PURL]
	}
	return approved, aliases, err
}
