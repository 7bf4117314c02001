package main

import (
	"fmt"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// ShowChange implements session.UI. It shows a change, not a wall: what deserves a look comes first.
func (u *ui) ShowChange(c approve.Change) {
	var changed, counts []string
	for _, upgrade := range c.Changed {
		changed = append(changed, fmt.Sprintf("%s %s → %s", upgrade.Name, upgrade.From, upgrade.To))
	}
	lists := []struct {
		mark, label string
		items       []string
	}{{"+", "new", c.Added}, {"~", "changed", changed}, {"-", "removed", c.Removed}}
	for _, list := range lists {
		if len(list.items) > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", len(list.items), list.label))
		}
	}
	if len(counts) == 0 {
		counts = []string{"no version changes"}
	}
	u.line("%s has %s to approve: %s.", c.Name, text.Count(c.Packages, "package"), strings.Join(counts, ", "))
	for _, remark := range c.Attention {
		u.line("  ! %s %s", remark.Package, remark.Reason)
	}
	for _, note := range c.Notes {
		u.line("  ! %s", note)
	}
	for _, list := range lists {
		// A first approval's list would be the whole lockfile.
		if len(list.items) > 0 && (len(list.items) < c.Packages || c.Packages <= mostShown) {
			u.line("  %s %s", list.mark, text.Few(list.items, mostShown))
		}
	}
	for _, signed := range c.Signed {
		u.line("  %s", signed)
	}
	if c.Evidence[manifest.Pinned] > 0 {
		u.line("  evidence: %s", evidenceCounts(c.Evidence))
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
