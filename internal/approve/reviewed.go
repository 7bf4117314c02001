package approve

import (
	"strconv"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/upgrade"
)

// How a release differs from what its request is compared with.
const (
	Added     = "added"
	Changed   = "changed"
	Unchanged = "unchanged"
)

// Reviewed is all that a person is told about one release, to decide on it. What is not known is empty.
type Reviewed struct {
	// Package is the name with the version.
	Package string `json:"package"`
	PURL    string `json:"purl"`
	Name    string `json:"name"`
	Version string `json:"version"`
	// Kind is Added, Changed or Unchanged. From is the version that a changed one replaces.
	Kind string `json:"kind"`
	From string `json:"from,omitzero"`
	// Files names the artifacts in question, where the release has others that are not.
	Files []string `json:"files,omitempty"`
	// InstalledAs has the other names than its own under which it is not approved.
	InstalledAs []string `json:"installedAs,omitempty"`

	// Approved says that it needs no signature. ApprovedBefore says that some manifest has these bytes, whether or not that counts.
	Approved       bool `json:"approved"`
	ApprovedBefore bool `json:"approvedBefore"`
	// NewName says that no version of it is in any manifest.
	NewName bool `json:"newName"`
	// Refusal is why it cannot be approved.
	Refusal string `json:"reason,omitzero"`
	// Concerns are the reasons to look at it, the gravest first.
	Concerns []string `json:"concerns,omitempty"`

	// Path is a shortest way to it, from a direct dependency to itself.
	Path []string `json:"path,omitempty"`
	// Published is when it was first seen here, if FirstSeen.
	Published time.Time `json:"published,omitzero"`
	FirstSeen bool      `json:"firstSeen,omitzero"`
	Publisher string    `json:"publisher,omitzero"`
	Author    string    `json:"author,omitzero"`
	Licence   string    `json:"licence,omitzero"`
	// Evidence is nil if the package has not been checked.
	Evidence   []string       `json:"evidence,omitempty"`
	Scripts    []string       `json:"scripts,omitempty"`
	Advisories []osv.Advisory `json:"advisories,omitempty"`
	// Earlier is nil if there is no other version to compare it with.
	Earlier *Earlier `json:"earlier,omitzero"`
	// Facts are further lines, which every form of a review shows as they are.
	Facts []string `json:"facts,omitempty"`

	// gravities are those of the Concerns.
	gravities []int
}

// Earlier is the release that a reviewed one follows: the one that it replaces, else the nearest that was approved.
type Earlier struct {
	Version   string `json:"version"`
	Publisher string `json:"publisher,omitzero"`
	Licence   string `json:"licence,omitzero"`
	// Gained and Lost are the kinds of evidence in which the reviewed release differs.
	Gained []string `json:"evidenceGained,omitempty"`
	Lost   []string `json:"evidenceLost,omitempty"`
	// Compared says that the files of the two were compared, and Flagged is what that found.
	Compared bool           `json:"compared,omitzero"`
	Flagged  []upgrade.Fact `json:"flagged,omitempty"`
}

// A Detail is one phrase about a release. Words are provgate's own, and Quoted, which follows them, may be anybody's.
type Detail struct{ Words, Quoted string }

func (d Detail) String() string { return strings.TrimSpace(d.Words + " " + d.Quoted) }

// Title names the release, and the version that it replaces.
func (r Reviewed) Title() string {
	if r.Kind == Changed {
		return r.Name + " " + r.From + " → " + r.Version
	}
	return r.Package
}

// Details words all but the concerns and the facts.
func (r Reviewed) Details() (details []Detail) {
	say := func(applies bool, words, quoted string) {
		if applies {
			details = append(details, Detail{words, quoted})
		}
	}
	say(r.Approved, "approved already", "")
	say(!r.Approved && r.ApprovedBefore, "approved before, though not for this lockfile", "")
	say(!r.ApprovedBefore && r.NewName, "never approved", "")
	say(!r.ApprovedBefore && !r.NewName, "this version never approved", "")
	say(len(r.Files) > 0, "only the files", strings.Join(r.Files, ", "))
	say(len(r.InstalledAs) > 0, "installed as", strings.Join(r.InstalledAs, ", "))
	say(len(r.Path) == 1, "direct", "")
	if len(r.Path) > 1 {
		say(true, "via", strings.Join(r.Path[:len(r.Path)-1], " > "))
	}
	if r.Evidence == nil {
		return details
	}
	say(!r.Published.IsZero() && !r.FirstSeen, age(time.Since(r.Published))+" old", "")
	say(r.FirstSeen, "first seen "+age(time.Since(r.Published))+" ago", "")
	say(r.Published.IsZero(), "age unknown", "")
	say(r.Publisher != "", "published by", r.Publisher)
	say(r.Publisher == "", "publisher unknown", "")
	say(r.Publisher == "" && r.Author != "", "names as its author", r.Author)
	say(r.Licence != "", "licence", r.Licence)
	say(r.Licence == "", "licence unknown", "")
	say(len(r.Evidence) > 1, "evidence", strings.Join(r.Evidence[1:], ", "))
	if r.Earlier != nil {
		say(len(r.Earlier.Gained) > 0, "gained", strings.Join(r.Earlier.Gained, ", "))
		say(r.Earlier.Compared && len(r.Earlier.Flagged) == 0, "nothing flagged in its files", "")
	}
	return details
}

func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*day:
		return text.Count(int(max(d, 0)/time.Hour), "hour")
	case d < 2*365*day:
		return text.Count(int(d/day), "day")
	}
	return text.Count(int(d/(365*day)), "year")
}

// Counts says how many of the reviewed releases are of each kind, and how many others are gone.
func (c Change) Counts() string {
	kinds := map[string]int{}
	for _, reviewed := range c.Review {
		kinds[reviewed.Kind]++
	}
	if c.Review == nil {
		kinds = map[string]int{Added: len(c.Added), Changed: len(c.Changed)}
	}
	var counts []string
	count := func(n int, label string) {
		if n > 0 {
			counts = append(counts, strconv.Itoa(n)+" "+label)
		}
	}
	count(kinds[Added], "new")
	count(kinds[Changed], "changed")
	count(len(c.Removed), "removed")
	if len(counts) == 0 {
		counts = []string{"no version changes"}
	}
	count(kinds[Unchanged], "unchanged but not approved")
	return strings.Join(counts, ", ")
}
