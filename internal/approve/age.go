package approve

import (
	"slices"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
)

// earliestRelease is before every registry. Servers that have lost a file's date give 1970, 1980 or 1985.
var earliestRelease = time.Date(1995, time.January, 1, 0, 0, 0, 0, time.UTC)

// justNow covers a proxy that gives the time of the request as Last-Modified, by a clock that is a little behind.
const justNow = 10 * time.Second

func isUndated(pin *ecosystem.Pin) bool {
	return pin.Registry && pin.Published.IsZero() && !pin.Metadata
}

// needsDate reports whether a pin must be downloaded for the sake of its Last-Modified.
func (i *inspector) needsDate(pin *ecosystem.Pin) bool {
	settings := i.Policy.Approval
	needsAge := i.Remade == nil && i.Policy.MinAge(pin.Package) > 0 && !slices.Contains(settings.Undated, pin.Source)
	return isUndated(pin) && needsAge && !settings.IgnoresLastModified
}

// date gives an age to a pin whose source lists none: that of its Last-Modified, unless its bytes were seen here before then.
func (i *inspector) date(pin *ecosystem.Pin, modified time.Time) {
	seen := i.history.firstSeen(pin.Digest, i.now)
	if i.FirstSeen != nil {
		seen = i.FirstSeen(pin.Digest, seen)
	}
	if !i.Policy.Approval.IgnoresLastModified && modified.After(earliestRelease) && modified.Before(seen.Add(-justNow)) {
		pin.Published = modified
		pin.LastModified = true
		return
	}
	pin.Published = seen
	pin.FirstSeen = true
}
