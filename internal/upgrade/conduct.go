package upgrade

import (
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

// triggerFacts reports each trigger that is new, says something else, or runs a file that has changed.
func (c *Comparison) triggerFacts(kind, noun string, before, after map[string]ecosystem.Trigger) (facts []Fact, err error) {
	differing := map[string]pair{}
	for _, p := range c.pairs {
		if p.after != nil {
			differing[p.after.inUnit] = p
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
		var changed []string
		for _, inUnit := range trigger.Files {
			p, differs := differing[inUnit]
			if !differs {
				continue
			}
			if same, err := c.sameButForVersion(p); err != nil {
				return nil, err
			} else if !same {
				changed = append(changed, p.after.name)
			}
		}
		if len(changed) > 0 {
			facts = append(facts, newFact(kind, "changed "+noun, name, "in "+text.Few(changed, 3)))
		}
	}
	return facts, nil
}

// sameButForVersion spares the many scripts that spell their own release's version.
func (c *Comparison) sameButForVersion(p pair) (bool, error) {
	if p.before == nil || max(p.before.size, p.after.size) > mostRead {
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

func dependencyFacts(before, after map[string]ecosystem.Dependency) (facts []Fact) {
	for name, now := range ecosystem.InOrder(after) {
		switch then, existed := before[name]; {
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
