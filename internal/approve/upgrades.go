package approve

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/upgrade"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// CompareFiles adds to a review what each upgrade does to the code. It changes no pin, and so no manifest. The store must be held.
//
// An upgrade is a release that replaces another, or is new beside one that the request keeps. So a first approval has none.
func CompareFiles(ctx context.Context, c *Checker, request *ecosystem.Request, change *Change) {
	if c.Ecosystem.Traits().Comparing == nil {
		return
	}
	pins := map[string][]*ecosystem.Pin{}
	kept := map[[2]string]bool{}
	for _, pin := range request.Pins {
		if pin.Checked && !pin.Metadata {
			pins[pin.Release()] = append(pins[pin.Release()], pin)
			kept[[2]string{pin.Name, pin.Version}] = true
		}
	}
	remarks := make([]Remark, len(change.Review))
	var workers errgroup.Group
	workers.SetLimit(upstream.Parallel)
	for i := range change.Review {
		r := &change.Review[i]
		if r.Earlier == nil || len(pins[r.PURL]) == 0 {
			continue
		}
		if r.From != "" || (!r.ApprovedBefore && kept[[2]string{r.Name, r.Earlier.Version}]) {
			workers.Go(func() error {
				remarks[i] = fileComparer{c.basis}.compareRelease(ctx, r, pins[r.PURL])
				return nil
			})
		}
	}
	_ = workers.Wait() // none fails: what cannot be compared is a remark
	for i, remark := range remarks {
		if remark.Reason != "" {
			change.Review[i].addConcern(remark)
			change.Attention = append(change.Attention, remark)
		}
	}
	slices.SortFunc(change.Review, byRisk)
	slices.SortStableFunc(change.Attention, byGravity)
}

// A fileComparer holds the files of upgrades against those of approved versions.
type fileComparer struct{ *basis }

// compareRelease returns a remark if there is a reason to look, and otherwise says among the facts what it did.
func (c fileComparer) compareRelease(ctx context.Context, r *Reviewed, pins []*ecosystem.Pin) Remark {
	version := r.Earlier.Version
	pins = slices.DeleteFunc(slices.Clone(pins), func(pin *ecosystem.Pin) bool {
		_, opened := c.opened.Load(pin)
		return pin.Foreign && !opened
	})
	if len(pins) == 0 {
		r.Facts = append(r.Facts, "its files were not compared with "+version+", since the review did not open them")
		return Remark{}
	}
	var flagged []upgrade.Fact
	for _, pin := range pins {
		earlier, approved := c.earlierArtifact(pin, version)
		if !approved {
			r.Facts = append(r.Facts, "its files were not compared with "+version+", which was never approved; provgate diff compares any two")
			return Remark{}
		}
		facts, err := c.factsSince(ctx, earlier, pin)
		if err != nil {
			return Remark{r.Package, "could not be compared with the files of " + version + ": " + err.Error(), gravityCode}
		}
		flagged = append(flagged, facts...)
	}
	r.Earlier.Compared = true
	r.Earlier.Flagged = flagged
	if len(flagged) == 0 {
		return Remark{}
	}
	gravity := gravityMild
	if slices.ContainsFunc(flagged, upgrade.Fact.BringsCode) {
		gravity = gravityCode
	}
	return Remark{r.Package, "differs from " + version + ": " + upgrade.Line(flagged), gravity}
}

// earlierArtifact returns the approved file of a version that is most like a pin: from its source, and named for its platform.
func (c fileComparer) earlierArtifact(pin *ecosystem.Pin, version string) (_ manifest.Package, approved bool) {
	var candidates []pastPackage
	for _, past := range c.history.Packages {
		isRelease := past.Name == pin.Name && past.Version == version && past.Ecosystem == c.Ecosystem.Name()
		if isRelease && !past.Metadata && past.Digest != pin.Digest {
			candidates = append(candidates, past)
		}
	}
	if len(candidates) == 0 {
		return manifest.Package{}, false
	}
	const longestName = 200
	unlike := func(past pastPackage) int {
		distance := levenshtein.Distance(text.Cut(past.File, longestName), text.Cut(pin.File, longestName), nil)
		if past.Source != pin.Source {
			distance += 2 * longestName
		}
		return distance
	}
	return slices.MinFunc(candidates, func(a, b pastPackage) int {
		return cmp.Or(unlike(a)-unlike(b), b.Approved.Compare(a.Approved), strings.Compare(a.PURL, b.PURL))
	}).Package, true
}

func (c fileComparer) factsSince(ctx context.Context, earlier manifest.Package, pin *ecosystem.Pin) ([]upgrade.Fact, error) {
	fetcher := *c.fetcher
	// Nobody has agreed to contact any address but this pin's source.
	if earlier.Source == "" || earlier.Source != pin.Source {
		fetcher.Client = upstream.New(c.Config.Access, true)
	}
	before, _, err := fetcher.Unpack(ctx, earlier)
	if err != nil {
		return nil, err
	}
	after, _, err := c.fetcher.Unpack(ctx, pin.Package) // pin.Files would note its scripts in the pin
	if err != nil {
		return nil, err
	}
	from := upgrade.Release{Version: earlier.Version, Files: before}
	comparison, err := upgrade.Compare(c.Ecosystem.Traits().Comparing, from, upgrade.Release{Version: pin.Version, Files: after})
	if err != nil {
		return nil, err
	}
	return comparison.Facts()
}
