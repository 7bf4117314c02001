package approve

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/trust"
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
	leastPossible := b.history.countNew(request.Pins)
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
		if closest.Key != "" && least <= leastPossible {
			break
		}
	}
	return closest, nil
}

// countNew returns how many of the pins' releases no approval has had. Every baseline differs by that many or more.
func (h *history) countNew(pins []*ecosystem.Pin) int {
	releases := map[string]bool{}
	for _, pin := range pins {
		if !pin.Metadata {
			releases[pin.Release()] = true
		}
	}
	for _, past := range h.Packages {
		delete(releases, past.Release())
	}
	return len(releases)
}

// approvalsOf returns the keys of the manifests that are surely a request's project's, and of those that only have its name.
func (h *history) approvalsOf(lockDir string, request *ecosystem.Request) (own, namesakes []string) {
	if h.Manifests[request.Key].Digest != "" {
		own = append(own, request.Key)
	}
	if IsNamed(request.Key) || IsReleaseKey(request.Key) {
		return own, nil
	}
	if last := lastKey(h.dir, lockDir, ecosystemOf(request.Key)); h.Manifests[last].Digest != "" {
		own = append(own, last)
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
	stands, err := b.stands(baseline)
	if err != nil {
		return nil, nil, err
	}
	var packages []manifest.Package
	for _, pin := range request.Pins {
		packages = append(packages, pin.Package)
	}
	approved = map[*ecosystem.Pin]bool{}
	var gaps []Gap
	// What is approved again under its own key, such as a recording, may be of a kind that no lockfile can reuse.
	renewed := stands && baseline.Key == request.Key
	switch {
	case b.Policy.Approval.Reuse.Packages && !renewed:
		b.Holdings.setProject(request.Name)
		for _, pin := range request.Pins {
			if _, approved[pin], err = b.Holdings.Find(pin.Package); err != nil {
				return nil, nil, err
			}
		}
		if plan != nil { // only a plan tells the names that they are installed under
			_, gaps, err = b.Holdings.Cover(packages, plan)
		}
	case stands:
		held := byReleaseOf(baseline.Packages)
		for _, pin := range request.Pins {
			pinned := func(p manifest.Package) bool { return isPinned(p, pin.Package) }
			approved[pin] = held.has(pin.Package) && slices.ContainsFunc(held[pin.Release()], pinned)
		}
		if plan != nil {
			gaps, err = gapsIn(b.Ecosystem, baseline, packages, plan)
		}
	}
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

// stands reports whether a baseline is signed, unexpired and not revoked. Any other only tells what has changed.
func (b *basis) stands(baseline *manifest.Manifest) (bool, error) {
	if baseline.Key == "" {
		return false, nil
	}
	_, err := trust.SignedStanding(b.Repo, baseline.Key)
	if isWithdrawn(err) || errors.Is(err, manifest.ErrExpired) || problem.Refused(err) {
		return false, nil
	}
	return err == nil, err
}

// gapsIn returns the packages that a plan installs in a way in which the baseline does not.
func gapsIn(eco ecosystem.Ecosystem, baseline *manifest.Manifest, packages []manifest.Package, plan []byte) (gaps []Gap, err error) {
	holdings, err := holdingsIn(eco, baseline.Packages, baseline.Plan)
	if err != nil {
		return nil, err
	}
	byName := map[string][]manifest.Package{}
	for _, held := range holdings {
		byName[held.As] = append(byName[held.As], held.Package)
	}
	wanted, err := holdingsIn(eco, packages, plan)
	for _, want := range wanted {
		if !slices.ContainsFunc(byName[want.As], func(p manifest.Package) bool { return isPinned(p, want.Package) }) {
			gaps = append(gaps, Gap(want))
		}
	}
	return gaps, err
}
