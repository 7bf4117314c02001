package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// A printer writes one line, with outside text escaped.
type printer = func(format string, args ...any)

// mostDetailed is how many packages get a line each before a question. Of more, most are only named.
const mostDetailed = 50

var marks = map[string]string{approve.Added: "+", approve.Changed: "~", approve.Unchanged: "="}

// ShowChange implements session.UI. What deserves a look comes first, and no name is left out.
func (u *ui) ShowChange(c approve.Change) {
	u.line("%s has %s to approve: %s.", c.Name, text.Count(c.Packages, "package"), c.Counts())
	detailed := len(c.Review)
	if detailed > mostDetailed {
		withConcerns := slices.IndexFunc(c.Review, func(r approve.Reviewed) bool { return len(r.Concerns) == 0 })
		if withConcerns >= 0 {
			detailed = max(withConcerns, mostShown)
		}
	}
	printChange(u.line, c, detailed)
	if c.Evidence[manifest.Pinned] > 0 {
		u.line("  evidence: %s", evidenceCounts(c.Evidence))
	}
	if detailed < len(c.Review) && len(c.Attention) > 0 {
		u.line("  see the %s marked ! at the top", text.Count(len(c.Attention), "line"))
	}
}

// printChange gives the details of the first packages, and names the others.
func printChange(line printer, c approve.Change, detailed int) {
	for _, remark := range c.Attention {
		line("  ! %s %s", remark.Package, remark.Reason)
	}
	for _, note := range c.Notes {
		line("  ! %s", note)
	}
	for _, reviewed := range c.Review[:detailed] {
		var details []string
		for _, detail := range reviewed.Details() {
			details = append(details, detail.String())
		}
		line("  %s %s  %s", marks[reviewed.Kind], reviewed.Title(), strings.Join(details, "; "))
		for _, fact := range reviewed.Facts {
			line("      %s", fact)
		}
	}
	named := map[string][]string{}
	for _, reviewed := range c.Review[detailed:] {
		named[reviewed.Kind] = append(named[reviewed.Kind], reviewed.Title())
	}
	if len(named) > 0 {
		line("  nothing stands out about these %d, whose details provgate review gives:", len(c.Review)-detailed)
	}
	if c.Review == nil {
		named[approve.Added] = c.Added
		for _, upgrade := range c.Changed {
			named[approve.Changed] = append(named[approve.Changed], fmt.Sprintf("%s %s → %s", upgrade.Name, upgrade.From, upgrade.To))
		}
	}
	for _, kind := range []string{approve.Added, approve.Changed, approve.Unchanged} {
		printWrapped(line, marks[kind], named[kind])
	}
	printWrapped(line, "-", c.Removed)
	printWrapped(line, "only the description of", c.MetadataOnly)
	if c.ComparedWith != nil {
		line("  compared with the approval %s", c.ComparedWith.String())
	}
	for _, signed := range c.Signed {
		line("  %s", signed)
	}
}

// printWrapped fills lines with all the items, and starts each with the mark.
func printWrapped(line printer, mark string, items []string) {
	const width = 110
	for len(items) > 0 {
		count := 1
		for count < len(items) && len(mark)+len(strings.Join(items[:count+1], ", ")) <= width {
			count++
		}
		line("  %s %s", mark, strings.Join(items[:count], ", "))
		items = items[count:]
	}
}

func evidenceCounts(evidence map[string]int) string {
	return fmt.Sprintf("%d pinned, %d signed by the registry, %d attested", evidence[manifest.Pinned], evidence[manifest.Registry],
		evidence[manifest.Attested])
}

// ShowAddresses implements session.UI. It leaves none out.
func (u *ui) ShowAddresses(name string, addresses []string) {
	u.line("To check %s, this machine must contact addresses that belong to none of your sources:", name)
	for _, address := range addresses {
		u.line("  %s", address)
	}
}
