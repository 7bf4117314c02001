package approve

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// A Change is how a request differs from the closest approval of its project, and what in it is not approved yet.
type Change struct {
	Name     string    `json:"name"`
	Packages int       `json:"packages"`
	Added    []string  `json:"added"`
	Removed  []string  `json:"removed"`
	Changed  []Upgrade `json:"changed"`
	// Attention lists the few things that deserve a look, the gravest first.
	Attention []Remark `json:"attention"`
	// Evidence counts the packages that have each kind.
	Evidence map[string]int `json:"evidence"`
	Notes    []string       `json:"notes"`
	// Signed says who vouches for an image or a plugin.
	Signed []string `json:"signed,omitempty"`

	// Review has every release that is not approved, the riskiest first. It is nil for what is no ecosystem's, such as an image.
	// In a survey with a base, it also has the approved ones that the base lacks.
	Review []Reviewed `json:"review"`
	// MetadataOnly names the releases, not approved either, of which no code is used but only a file that describes them.
	MetadataOnly []string `json:"metadataOnly,omitempty"`
	// ComparedWith is nil if no approval of the project has a part in the result.
	ComparedWith *Baseline `json:"comparedWith,omitzero"`
}

// A Baseline names the approval that a request is compared with. A request chooses its own name, so it may be another project's.
type Baseline struct {
	Key     string    `json:"key"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
}

func (b Baseline) String() string {
	return b.Key + " of " + b.Name + ", made on " + b.Created.Format(time.DateOnly)
}

// An Upgrade is one name at another version.
type Upgrade struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
}

// A Remark is a reason to look at a package.
type Remark struct {
	Package string `json:"package"`
	Reason  string `json:"reason"`
	gravity int
}

// describe compares a request with base or, if that is nil, with its baseline.
func (c *Checker) describe(request *ecosystem.Request, plan []byte, base byRelease) (Change, error) {
	change := Change{Name: request.Name, Notes: slices.Concat(request.Notes, request.Unlocked, c.Config.Notes, pinNotes(request.Pins))}
	baseline, err := c.baseline(request)
	if err != nil {
		return change, err
	}
	approved, aliases, err := c.approvedAmong(request, plan, baseline)
	if err != nil {
		return change, err
	}
	if baseline.Key != "" && baseline.Expires.Before(c.now) {
		change.Notes = append(change.Notes, "the approval that this is compared with expired on "+baseline.Expires.Format(time.DateOnly))
	}
	if baseline.Key != "" && (base == nil || !c.Policy.Approval.Reuse.Packages) {
		change.ComparedWith = &Baseline{Key: baseline.Key, Name: baseline.Name, Created: baseline.Created}
	}
	before := base
	if base == nil {
		before = byReleaseOf(baseline.Packages)
	}
	var packages []manifest.Package
	inQuestion := map[string][]*ecosystem.Pin{}
	for _, pin := range request.Pins {
		packages = append(packages, pin.Package)
		if !approved[pin] || pin.Refusal != nil || (base != nil && !base.has(pin.Package)) {
			inQuestion[pin.Release()] = append(inQuestion[pin.Release()], pin)
		}
	}
	change.Evidence = CountEvidence(packages)
	change.Packages = change.Evidence[manifest.Pinned]
	replaced := change.subtract(before, request.Pins)
	all := byReleaseOf(packages)
	reviewer := c.reviewer(plan)
	change.Review = []Reviewed{}
	for release, pins := range ecosystem.InOrder(inQuestion) {
		name := pins[0].String()
		isApproved := !slices.ContainsFunc(pins, func(pin *ecosystem.Pin) bool { return !approved[pin] || pin.Refusal != nil })
		partly := len(pins) < len(all[release])
		pins = slices.DeleteFunc(pins, func(pin *ecosystem.Pin) bool { return pin.Metadata && pin.Refusal == nil })
		if len(pins) == 0 {
			if !isApproved {
				change.MetadataOnly = append(change.MetadataOnly, name)
			}
			continue
		}
		reviewed, remarks := reviewer.review(pins, replaced[release])
		reviewed.Approved = isApproved
		reviewed.InstalledAs = aliases[release]
		reviewed.Kind = kindOf(pins, before, replaced[release])
		for _, pin := range pins {
			if partly && pin.File != "" {
				reviewed.Files = append(reviewed.Files, pin.File)
			}
		}
		change.Review = append(change.Review, reviewed)
		change.Attention = append(change.Attention, remarks...)
	}
	slices.SortFunc(change.Review, byRisk)
	slices.SortStableFunc(change.Attention, byGravity)
	return change, nil
}

func kindOf(pins []*ecosystem.Pin, before byRelease, replaces string) string {
	switch {
	case !slices.ContainsFunc(pins, func(pin *ecosystem.Pin) bool { return !before.has(pin.Package) }):
		return Unchanged
	case replaces != "":
		return Changed
	}
	return Added
}

// subtract fills in what was added, changed and removed. It returns the version that each changed release replaces.
func (c *Change) subtract(before byRelease, pins []*ecosystem.Pin) (replaced map[string]string) {
	var fresh []*ecosystem.Pin
	unchanged := map[string]bool{}
	for _, pin := range pins {
		hadCode := slices.ContainsFunc(before[pin.Release()], isCode)
		if hadCode && before.has(pin.Package) {
			unchanged[pin.Release()] = true
		} else if !pin.Metadata {
			fresh = append(fresh, pin)
		}
	}
	goneByName := map[string][]manifest.Package{}
	for release, held := range ecosystem.InOrder(before) {
		if at := slices.IndexFunc(held, isCode); at >= 0 && !unchanged[release] {
			goneByName[held[at].Name] = append(goneByName[held[at].Name], held[at])
		}
	}
	replaced = map[string]string{}
	listed := map[string]bool{}
	for _, pin := range fresh {
		switch older := goneByName[pin.Name]; {
		case unchanged[pin.Release()]:
			c.Added = append(c.Added, cmp.Or(pin.File, pin.String()+" "+pin.Digest.Short()))
		case listed[pin.Release()]:
		case len(older) > 0:
			c.Changed = append(c.Changed, Upgrade{pin.Name, older[0].Version, pin.Version})
			replaced[pin.Release()] = older[0].Version
			goneByName[pin.Name] = older[1:]
		default:
			c.Added = append(c.Added, pin.String())
		}
		listed[pin.Release()] = true
	}
	for _, older := range goneByName {
		for _, p := range older {
			c.Removed = append(c.Removed, p.String())
		}
	}
	slices.Sort(c.Added)
	slices.Sort(c.Removed)
	return replaced
}

func isCode(p manifest.Package) bool { return !p.Metadata }

// pinNotes says of each kind of gap which packages have it.
func pinNotes(pins []*ecosystem.Pin) (notes []string) {
	affected := map[string][]string{}
	for _, pin := range pins {
		if pin.Gap != "" {
			affected[pin.Gap] = append(affected[pin.Gap], pin.String())
		}
	}
	for _, gap := range slices.Sorted(maps.Keys(affected)) {
		notes = append(notes, gap+": "+text.Few(affected[gap], 3))
	}
	return notes
}

// CountEvidence counts the releases that have each kind.
func CountEvidence(packages []manifest.Package) map[string]int {
	counts := map[string]int{}
	counted := map[[2]string]bool{}
	for _, p := range packages {
		for _, kind := range policy.EvidenceKinds(p) {
			if key := [2]string{kind, p.Release()}; !p.Metadata && !counted[key] {
				counts[kind]++
				counted[key] = true
			}
		}
	}
	return counts
}
