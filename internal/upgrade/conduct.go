package upgrade

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// conducts makes a fact of what it cannot read, so that no archive keeps its other facts or its diff from being shown.
func (c *Comparison) conducts() (before, after ecosystem.Conduct, unread []Fact) {
	read := func(release Release, differing []*file) ecosystem.Conduct {
		var names []string
		for _, f := range differing {
			names = append(names, f.inUnit)
		}
		conduct, err := c.comparing.Conduct(release.Files, names)
		if err != nil {
			unread = append(unread, newFact(kindUnread, "scripts and dependencies not all read", release.Version, err.Error()))
		}
		return conduct
	}
	earlier, later := sidesOf(c.pairs)
	before = read(c.from, earlier)
	after = read(c.to, later)
	return before, after, unread
}

// triggerFacts reports each trigger that is new, says something else, or runs other code than it did.
func (c *Comparison) triggerFacts(kind, noun string, before, after map[string]ecosystem.Trigger) (facts []Fact, err error) {
	earlierPairs := map[string]pair{}
	laterPairs := map[string]pair{}
	for _, p := range c.pairs {
		if p.before != nil {
			earlierPairs[p.before.inUnit] = p
		}
		if p.after != nil {
			laterPairs[p.after.inUnit] = p
		}
	}
	for name, trigger := range ecosystem.InOrder(after) {
		earlier, existed := before[name]
		if !existed {
			facts = append(facts, newFact(kind, "new "+noun, name, trigger.Text))
			continue
		}
		if earlier.Text != trigger.Text {
			facts = append(facts, newFact(kind, "changed "+noun, name, "now "+trigger.Text))
			continue
		}
		changed, err := c.changedAmong(pairsOf(earlier.Files, earlierPairs), pairsOf(trigger.Files, laterPairs))
		if err != nil {
			return nil, err
		}
		if len(changed) > 0 {
			facts = append(facts, newFact(kind, "changed "+noun, name, "in "+text.Few(changed, 3)))
		}
	}
	return facts, nil
}

func pairsOf(names []string, pairs map[string]pair) (found []pair) {
	for _, inUnit := range names {
		if p, differs := pairs[inUnit]; differs {
			found = append(found, p)
		}
	}
	return found
}

// changedAmong names the files that make a trigger do something else, given those that differ of what it ran and of what it runs.
// A file that moves counts with the same bytes too: it may have lain idle, or have kept another from being found.
func (c *Comparison) changedAmong(ran, runs []pair) (changed []string, err error) {
	isMoved := func(p pair) bool { return p.before == nil || p.after == nil || p.before.name != p.after.name }
	for _, p := range ran {
		if isMoved(p) {
			changed = append(changed, p.before.name)
		}
	}
	for _, p := range runs {
		same := false
		if !isMoved(p) {
			if same, err = c.sameButForVersion(p); err != nil {
				return nil, err
			}
		}
		if !same {
			changed = append(changed, p.after.name)
		}
	}
	return changed, nil
}

// sameButForVersion spares the many scripts that spell their own release's version.
func (c *Comparison) sameButForVersion(p pair) (bool, error) {
	if max(p.before.size, p.after.size) > mostRead {
		return false, nil
	}
	before, err := p.before.read(mostRead)
	if err != nil {
		return false, err
	}
	after, err := p.after.read(mostRead)
	return err == nil && c.withOneVersion(before) == c.withOneVersion(after), err
}

// plainVersion is one that cannot spell code, as a prerelease's name could.
var plainVersion = text.Pattern(`^\d{1,10}(\.\d{1,10}){1,3}$`)

func (c *Comparison) withOneVersion(content []byte) string {
	longer := c.to.Version
	shorter := c.from.Version
	if !plainVersion().MatchString(longer) || !plainVersion().MatchString(shorter) {
		return string(content)
	}
	if len(shorter) > len(longer) {
		longer = c.from.Version
		shorter = c.to.Version
	}
	return strings.NewReplacer(longer, longer, shorter, longer).Replace(string(content))
}

// merged makes one of the demands for a name, so that none can hide another.
func merged(demands []ecosystem.Dependency) ecosystem.Dependency {
	var origins []string
	optional := true
	for _, demand := range demands {
		if demand.Origin != "" {
			origins = append(origins, demand.Origin)
		}
		optional = optional && demand.Optional
	}
	slices.Sort(origins)
	return ecosystem.Dependency{Origin: strings.Join(slices.Compact(origins), " or "), Optional: optional}
}

func dependencyFacts(before, after map[string][]ecosystem.Dependency) (facts []Fact) {
	for name, demands := range ecosystem.InOrder(after) {
		now := merged(demands)
		then := merged(before[name])
		switch _, existed := before[name]; {
		case !existed && now.Optional:
			facts = append(facts, newFact(kindDependency, "new optional dependency", name, now.Origin))
		case !existed || (then.Optional && !now.Optional):
			facts = append(facts, newFact(kindDependency, "new dependency", name, now.Origin))
		case now.Origin != then.Origin && now.Origin != "":
			facts = append(facts, newFact(kindDependency, "moved dependency", name, "now "+now.Origin))
		case now.Origin != then.Origin:
			facts = append(facts, newFact(kindDependency, "moved dependency", name, "now the registry's package of that name"))
		}
	}
	return facts
}
