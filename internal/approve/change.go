package approve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// A Change is how a request differs from the last approval of its project.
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

const (
	gravityHidden = iota
	gravityLookalike
	gravityAddress
	gravityScript
)

func (c *Checker) describe(request *ecosystem.Request, plan []byte) (Change, error) {
	change := Change{Name: request.Name, Notes: slices.Concat(request.Notes, request.Unlocked, c.Config.Notes, pinNotes(request.Pins))}
	approved := map[manifest.Digest]bool{}
	gone := map[string]manifest.Package{}
	if key := c.history.baseline(c.Dir, request); key != "" {
		baseline, err := c.Repo.Approved(key)
		if errors.Is(err, manifest.ErrTooFewApprovers) {
			baseline = &manifest.Manifest{}
		} else if err != nil {
			return change, err
		}
		for _, p := range baseline.Packages {
			approved[p.Digest] = true
			if !p.Metadata {
				gone[p.Release()] = p
			}
		}
	}
	var packages []manifest.Package
	var fresh []*ecosystem.Pin
	unchanged := map[string]bool{}
	for _, pin := range request.Pins {
		packages = append(packages, pin.Package)
		if _, kept := gone[pin.Release()]; kept && (pin.Digest == "" || approved[pin.Digest]) {
			unchanged[pin.Release()] = true
		} else if !pin.Metadata {
			fresh = append(fresh, pin)
		}
	}
	change.Evidence = CountEvidence(packages)
	change.Packages = change.Evidence[manifest.Pinned]
	goneByName := map[string][]manifest.Package{}
	for _, release := range slices.Sorted(maps.Keys(gone)) {
		p := gone[release]
		if !unchanged[release] {
			goneByName[p.Name] = append(goneByName[p.Name], p)
		}
	}
	known := c.twinsIn(plan)
	listed := map[string]bool{}
	remarked := map[Remark]bool{}
	for _, pin := range fresh {
		switch older := goneByName[pin.Name]; {
		case unchanged[pin.Release()]:
			change.Added = append(change.Added, cmp.Or(pin.File, pin.String()+" "+pin.Digest.Short()))
		case listed[pin.Release()]:
		case len(older) > 0:
			change.Changed = append(change.Changed, Upgrade{pin.Name, older[0].Version, pin.Version})
			goneByName[pin.Name] = older[1:]
		default:
			change.Added = append(change.Added, pin.String())
		}
		listed[pin.Release()] = true
		for _, remark := range c.remarks(pin, known) {
			if !remarked[remark] {
				remarked[remark] = true
				change.Attention = append(change.Attention, remark)
			}
		}
	}
	for _, older := range goneByName {
		for _, p := range older {
			change.Removed = append(change.Removed, p.String())
		}
	}
	slices.Sort(change.Added)
	slices.Sort(change.Removed)
	slices.SortStableFunc(change.Attention, func(a, b Remark) int { return a.gravity - b.gravity })
	return change, nil
}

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

func (c *Checker) remarks(pin *ecosystem.Pin, known twins) (remarks []Remark) {
	remark := func(gravity int, format string, args ...any) {
		remarks = append(remarks, Remark{pin.String(), fmt.Sprintf(format, args...), gravity})
	}
	if !pin.Registry {
		remark(gravityAddress, "comes from %s, not from a registry", pin.URL)
	} else if twin := known.of(pin); twin != "" {
		remark(gravityLookalike, "is a new name that looks like the approved %s", twin)
	}
	for _, reason := range pin.Remarks {
		remark(gravityScript, "%s", reason)
	}
	if len(pin.Scripts) == 0 || pin.Foreign {
		return remarks
	}
	fate := "will not run"
	if c.Policy.AllowsScripts(pin.PURL) {
		fate = "will run, confined"
	}
	// A native addon's build is implied by a file, so metadata need not list it.
	if pin.Listed != nil && slices.ContainsFunc(pin.Scripts, func(script string) bool {
		return !slices.Contains(pin.Listed.Scripts, script) && script != ecosystem.ImpliedBuild
	}) {
		remark(gravityHidden, "has an install script that the registry's metadata hides (%s); it %s", strings.Join(pin.Scripts, "; "), fate)
	} else {
		remark(gravityScript, "has an install script (%s); it %s", strings.Join(pin.Scripts, "; "), fate)
	}
	return remarks
}
