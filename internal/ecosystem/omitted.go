package ecosystem

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// An Omission is an artifact that a source has and an index leaves out. Its Listing is the source's own entry.
//
// A request for an index does not say which version is wanted. So a mirror's index mentions each omission in a way that
// the asking tool passes over while another version fits, and shows when none does.
type Omission struct {
	manifest.Package
	Reason error
	// Pending says that it only lacks an approval. A tool that needs it should ask for the artifact, so that the mirror hears of it.
	Pending bool
}

// Omit notes that the offer leaves a package out.
func (o *Offer) Omit(p manifest.Package, reason error) {
	o.Withheld[p.Version] = reason
	o.Omitted = append(o.Omitted, Omission{Package: p, Reason: reason})
}

// Telling returns a reason with its hints as one line of printable ASCII, which is safe in a header.
func Telling(reason error) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, strings.Join(append([]string{"provgate: " + reason.Error()}, problem.Hints(reason)...), "; "))
}

// Hyphenated returns an omission's reason for a place that takes only letters, digits and hyphens.
func (o Omission) Hyphenated() string {
	const longest = 300
	isBreak := func(r rune) bool { return !Only(string(r), "") }
	joined := strings.Join(strings.FieldsFunc("provgate "+o.Reason.Error(), isBreak), "-")
	return joined[:min(len(joined), longest)]
}

// Newest returns up to count omissions, the latest published first. Without times, the end of a source's list counts as latest.
func Newest(omitted []Omission, count int) []Omission {
	sorted := slices.Clone(omitted)
	slices.Reverse(sorted)
	slices.SortStableFunc(sorted, func(a, b Omission) int { return b.Published.Compare(a.Published) })
	return sorted[:min(len(sorted), count)]
}

// A Refusal is the form in which a tool is told that it may not have something.
type Refusal struct {
	Status      int
	ContentType string
}
