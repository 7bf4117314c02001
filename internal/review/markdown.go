package review

import (
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/text"
)

const (
	// mostBytes leaves a caller room for lines of its own, under GitHub's limit of 65,536 characters for a comment.
	mostBytes = 60000
	// mostQuoted bounds each piece of outside text, so that one package cannot crowd out the others.
	mostQuoted = 400
	// mostConcerns does the same for a release with many files.
	mostConcerns = 10
)

// An entry is one item of a list, in full and by name alone.
type entry struct{ full, brief string }

// Markdown words a report for a pull request's comment. Where it would be too long, the least risky packages
// lose their details, and then their names. It says how many did.
func Markdown(r Report) string {
	var page strings.Builder
	page.WriteString("## Dependency review\n\n")
	if r.Base != "" {
		fmt.Fprintf(&page, "Compared with %s.\n\n", quote(r.Base))
	}
	lockfiles := slices.DeleteFunc(slices.Clone(r.Lockfiles), Lockfile.Quiet)
	if quiet := len(r.Lockfiles) - len(lockfiles); quiet > 0 {
		fmt.Fprintf(&page, "Approved, with nothing to review: %s.\n\n", text.Count(quiet, "lockfile"))
	}
	// The short ones come first, so that the room which they leave goes to the long ones.
	slices.SortStableFunc(lockfiles, func(a, b Lockfile) int { return len(a.Change.Review) - len(b.Change.Review) })
	const leastRoom = 6000
	for i, lock := range lockfiles {
		room := mostBytes - page.Len()
		if room < leastRoom {
			fmt.Fprintf(&page, "**Left out for lack of room: %s.** `provgate review` shows all.\n", text.Count(len(lockfiles)-i, "lockfile"))
			break
		}
		page.WriteString(section(lock, max(room/(len(lockfiles)-i), leastRoom)))
	}
	return page.String()
}

// Quiet reports whether there is nothing to say about a lockfile but that it is approved.
func (l Lockfile) Quiet() bool {
	return l.State == Approved && len(l.Change.Review) == 0 && len(l.Change.Removed) == 0
}

func section(lock Lockfile, room int) string {
	if lock.Reason != "" {
		return fmt.Sprintf("### %s: %s\n\n%s\n\n", quote(lock.Path), lock.State, quote(lock.Reason))
	}
	heading := fmt.Sprintf("### %s: %s\n\n%s.\n\n", quote(lock.Path), lock.State, lock.Summary())
	if with := lock.Change.ComparedWith; with != nil {
		heading += "Compared with the approval " + quote(with.String()) + ".\n\n"
	}
	var entries []entry
	plain := func(words string, items []string) {
		for _, item := range items {
			line := "- " + words + " " + quote(item) + "\n"
			entries = append(entries, entry{line, line})
		}
	}
	plain("**Refused:**", lock.Refusals)
	for _, reviewed := range lock.Change.Review {
		entries = append(entries, entryOf(reviewed))
	}
	plain("Note:", lock.Change.Notes)
	plain("Removed:", lock.Change.Removed)
	plain("Not approved, and only its description is used:", lock.Change.MetadataOnly)
	const closing = 200 // for what fit says it has left out
	return heading + fit(entries, room-len(heading)-closing) + "\n"
}

// Summary counts what a lockfile's review holds.
func (l Lockfile) Summary() string {
	approved := 0
	for _, reviewed := range l.Change.Review {
		if reviewed.Approved {
			approved++
		}
	}
	summary := fmt.Sprintf("%s: %s", text.Count(l.Change.Packages, "package"), l.Change.Counts())
	if len(l.Change.Review) > 0 {
		summary += fmt.Sprintf("; %d not approved", len(l.Change.Review)-approved)
	}
	if approved > 0 {
		summary += fmt.Sprintf(", %d approved already", approved)
	}
	return summary
}

func entryOf(r approve.Reviewed) entry {
	state := "**Not approved:**"
	if r.Refusal != "" {
		state = "**Refused:**"
	} else if r.Approved {
		state = "Approved:"
	}
	title := fmt.Sprintf("- %s %s (%s)", state, quote(r.Title()), r.Kind)
	full := title
	for _, detail := range r.Details() {
		full += "; " + detail.Words
		if detail.Quoted != "" {
			full += " " + quote(detail.Quoted)
		}
	}
	lines := slices.Concat(r.Concerns, r.Facts)
	for i, line := range lines[:min(len(lines), mostConcerns)] {
		full += "\n  - "
		if i < len(r.Concerns) {
			full += "⚠ "
		}
		full += quote(line)
	}
	if len(lines) > mostConcerns {
		full += fmt.Sprintf("\n  - and %d more", len(lines)-mostConcerns)
	}
	if len(r.Concerns) > 0 {
		title += " ⚠"
	}
	return entry{full + "\n", title + "\n"}
}

// fit writes as many entries in full as leave room for the names of the rest. The riskiest may always have half the room.
func fit(entries []entry, room int) string {
	briefs := 0
	for _, e := range entries {
		briefs += len(e.brief)
	}
	var list strings.Builder
	shortened := 0
	for i, e := range entries {
		briefs -= len(e.brief)
		switch length := list.Len() + len(e.full); {
		case shortened == 0 && (length+briefs <= room || length <= room/2):
			list.WriteString(e.full)
		case list.Len()+len(e.brief) <= room:
			list.WriteString(e.brief)
			if e.brief != e.full {
				shortened++
			}
		default:
			return list.String() + leftOut(shortened, len(entries)-i)
		}
	}
	return list.String() + leftOut(shortened, 0)
}

func leftOut(shortened, omitted int) string {
	if shortened+omitted == 0 {
		return ""
	}
	const words = "\n**Left out for lack of room: the details of %s, and %s.** `provgate review` shows all.\n"
	return fmt.Sprintf(words, text.Count(shortened, "package"), text.Count(omitted, "further line"))
}

func quote(outside string) string { return text.Code(outside, mostQuoted) }
