package osv

import (
	"cmp"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
)

// An Advisory is what one record says of one release. Its text is the feed's, and must be made safe where it is shown.
type Advisory struct {
	ID      string   `json:"id"`
	Aliases []string `json:"aliases,omitempty"`
	Summary string   `json:"summary,omitzero"`
	// Severity is critical, high, moderate or low, or empty if the record does not say.
	Severity  string `json:"severity,omitzero"`
	Malicious bool   `json:"malicious,omitzero"`
	// Range is the affected version, or the range that it lies in, like ">=1.2.0,<1.3.0". It is empty if all versions are affected.
	Range string `json:"-"`
	// Fixed is the version that ends the affected range, if there is one.
	Fixed string `json:"fixed,omitzero"`
	// Bundled is the purl of the affected package, if that is one that comes inside the release.
	Bundled string `json:"bundled,omitzero"`
}

const (
	unrated = "unrated"
	malware = "malware"
)

// Levels are in rising order. Those between the first and the last are a record's severities.
var Levels = []string{unrated, "low", "moderate", "high", "critical", malware}

// Compare sorts the worst advisory first.
func Compare(a, b Advisory) int { return cmp.Or(b.rank()-a.rank(), strings.Compare(a.ID, b.ID)) }

func (a Advisory) rank() int { return slices.Index(Levels, a.Level()) }

// Level says in one word how bad it is.
func (a Advisory) Level() string {
	if a.Malicious {
		return malware
	}
	return cmp.Or(a.Severity, unrated)
}

// Reaches reports whether it is at least as bad as one of the Levels.
func (a Advisory) Reaches(level string) bool { return a.rank() >= slices.Index(Levels, level) }

// isCalled reports whether one of the IDs is the advisory's own, or an alias of it.
func (a Advisory) isCalled(ids []string) bool {
	return slices.ContainsFunc(ids, func(id string) bool {
		same := func(own string) bool { return strings.EqualFold(own, id) }
		return same(a.ID) || slices.ContainsFunc(a.Aliases, same)
	})
}

// advisory returns what a record says of all its packages.
func (r *record) advisory() Advisory {
	const longestSummary = 300
	a := Advisory{ID: r.ID, Aliases: r.Aliases, Malicious: r.malicious()}
	a.Summary = strings.ToValidUTF8(r.Summary[:min(len(r.Summary), longestSummary)], "")
	stated, _ := r.DatabaseSpecific.Severity.(string)
	stated = strings.Replace(strings.ToLower(stated), "medium", "moderate", 1)
	if slices.Contains(Levels[1:len(Levels)-1], stated) {
		a.Severity = stated
	}
	return a
}

// An entry is what an index holds of one record for one package.
type entry struct {
	Key      string   `json:"k"`
	Advisory Advisory `json:"a"`
	// Release, if set, is the one release of a distribution that it is about.
	Release  string   `json:"r,omitzero"`
	Versions []string `json:"v,omitempty"`
	Spans    []span   `json:"s,omitempty"`
}

// keyOf is the same for all the spellings of a name that its registry takes for one.
func keyOf(ecosystem, name string) string { return ecosystem + "/" + policy.Canonical(ecosystem, name) }

// about returns the entry's advisory, if it affects a release of its package.
func (e entry) about(release policy.Pattern) (advisory Advisory, affected bool) {
	covers := func(versions string) bool {
		return policy.Pattern{Ecosystem: release.Ecosystem, Name: release.Name, Version: versions}.Covers(release)
	}
	advisory = e.Advisory
	for _, s := range e.Spans {
		if covers(s.Bounds) {
			advisory.Range = s.Bounds
			advisory.Fixed = s.Fixed
			return advisory, true
		}
	}
	advisory.Range = release.Version
	// Beside a range, an ordinary record lists hundreds of versions that only repeat it. Parsing each would find no more.
	if len(e.Spans) > 0 && !advisory.Malicious {
		return advisory, slices.Contains(e.Versions, release.Version)
	}
	return advisory, slices.ContainsFunc(e.Versions, covers)
}

// distinct sorts advisories, and keeps the worst of those that are one under several IDs.
func distinct(advisories []Advisory) (kept []Advisory) {
	slices.SortStableFunc(advisories, Compare)
	for _, a := range advisories {
		ids := append([]string{a.ID}, a.Aliases...)
		if at := slices.IndexFunc(kept, func(k Advisory) bool { return k.Malicious == a.Malicious && k.isCalled(ids) }); at >= 0 {
			kept[at].Fixed = cmp.Or(kept[at].Fixed, a.Fixed)
		} else {
			kept = append(kept, a)
		}
	}
	return kept
}
