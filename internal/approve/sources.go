package approve

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

const everyName = ecosystem.EveryName

// proposed returns the source that tool configuration gives a name, and by which pattern.
func (c *Checker) proposed(sources map[string]string, name string) (source, pattern string) {
	for candidate, url := range sources {
		if len(candidate) > len(pattern) && policy.MatchesName(c.Ecosystem.Name(), candidate, name) {
			source = url
			pattern = candidate
		}
	}
	return source, pattern
}

func (c *Checker) onlyTheProject(pattern, index string) error {
	return problem.Refuse("the registry %s for %s: only the project declares it, and a project cannot choose its own sources", index, pattern).
		Allow(c.sourceGrant(pattern, index))
}

// checkIndexes refuses the registries that a lockfile wants for all names, unless the user has chosen them too.
func (c *Checker) checkIndexes(request *ecosystem.Request) error {
	_, _, stated := c.Policy.Owner(c.Ecosystem.Name(), everyName)
	if request.Index != "" && !stated && !slices.Contains(c.Config.Bases(), request.Index) {
		return c.onlyTheProject(everyName, request.Index)
	}
	if c.Config.MirrorsAll {
		return nil
	}
	return c.checkPooled(request.Pooled)
}

// checkPooled refuses to guess which of several indexes has a name.
func (c *Checker) checkPooled(indexes []string) error {
	eco := c.Ecosystem.Name()
	if _, _, stated := c.Policy.Owner(eco, everyName); stated {
		return nil
	}
	for _, index := range indexes {
		owns := slices.ContainsFunc(c.Policy.SourcesOf(eco), func(s policy.Source) bool { return s.URL == index })
		if first := c.Config.User[everyName]; !owns && index != first {
			return problem.Refuse("to search both %s and %s: nothing states which names each owns, and no name was sent to either", first, index).
				Hint("to state it, with your names in place of NAMES: %s", problem.Command("allow", c.sourceGrant("NAMES*", index))).
				Hint("or, if the first has all that you need: %s", problem.Command("allow", c.sourceGrant(everyName, first)))
		}
	}
	return nil
}

// SourceOf returns the one source that may be asked about a name. index is where a
// lockfile says it is from, if one does. Every refusal here comes before any request,
// so that a private name is never disclosed. Refusals name patterns rather than
// packages where they can, and so read the same for many.
func (c *Checker) SourceOf(name, index string) (source string, specific bool, err error) {
	if c.Config.Err != nil {
		return "", false, c.Config.Err
	}
	source, pattern := c.proposed(c.Config.User, name)
	if c.Config.Private != nil && c.Config.Private(name) {
		source = upstream.Direct
		pattern = name
	}
	elsewhere := index != "" && index != c.Config.Public && index != c.Config.User[everyName]
	owner, ownedAs, owned := c.Policy.Owner(c.Ecosystem.Name(), name)
	switch {
	case owned && ownedAs != everyName && elsewhere && index != owner.URL:
		return "", false, c.confusion(name, owner.URL, index)
	case owned && ownedAs != everyName:
		return owner.URL, true, nil
	case pattern == everyName && index == "":
		if err := c.checkPooled(c.Config.Pooled); err != nil {
			return "", false, err
		}
	case !elsewhere || index == source || (owned && index == owner.URL):
	case pattern != everyName:
		return "", false, c.confusion(name, source, index)
	case slices.Contains(c.Config.Bases(), index):
		source = index
		pattern = name
	default:
		return "", false, c.onlyTheProject(name, index)
	}
	if owned && pattern != everyName && source != owner.URL {
		return "", false, problem.Refuse("%s: your configuration gives it to %s, and the policy gives every name to %s", pattern, source,
			owner.URL).Allow(c.sourceGrant(pattern, source))
	}
	if owned {
		source = owner.URL
	}
	if source == "" {
		return "", false, problem.Fail("no source is configured for %s packages", c.Ecosystem.Name()).
			Hint("install the ecosystem's tools, or name one: %s", problem.Command("allow", c.sourceGrant(everyName, "URL")))
	}
	if slices.Contains(c.private, name) {
		return "", false, problem.Refuse("%s: it is one of this project's workspaces, and the lockfile takes it from a registry", name).
			Hint("if a published copy is really meant, name its source").Allow(c.sourceGrant(name, source))
	}
	// The project's default registry does not speak for a scope that the user has placed.
	if wished, wishedAs := c.proposed(c.Config.Project, name); wished != "" && wished != source && len(wishedAs) >= len(pattern) {
		// With a variable for an address, the project defers to the user, who must then have placed those names.
		if strings.Contains(wished, "${") {
			if wishedAs == pattern {
				return c.unchanged(name, source, pattern, owned)
			}
			wished = "URL"
		}
		return "", false, c.onlyTheProject(wishedAs, wished)
	}
	return c.unchanged(name, source, pattern, owned)
}

// unchanged refuses a name whose source is not the one it was approved from.
func (c *Checker) unchanged(name, source, pattern string, owned bool) (_ string, specific bool, err error) {
	if before := c.lastSource(name); before != "" && before != source {
		// A new default source in the policy covers the names that had the old default, and no private ones.
		usual := before == c.usualSource()
		if usual && owned {
			return source, false, nil
		}
		changed := everyName
		if !usual || pattern != everyName {
			changed = name
			if pattern != everyName {
				changed = pattern
			}
		}
		return "", false, problem.Refuse("%s: it was approved from %s, and would now come from %s", changed, before, source).
			Hint("if your configuration lost a line, restore it").Allow(c.sourceGrant(changed, source))
	}
	return source, pattern != everyName, nil
}

func (c *Checker) sourceGrant(pattern, url string) string {
	return "source:" + c.Ecosystem.Name() + ":" + pattern + "=" + url
}

func (c *Checker) lastSource(name string) string {
	versions := c.history.versions(c.Ecosystem.Name(), name)
	if len(versions) == 0 {
		return ""
	}
	return slices.MaxFunc(versions, func(a, b pastPackage) int { return a.Approved.Compare(b.Approved) }).Source
}

// commonestSource returns the source of most unscoped names, which stands for the old default.
func (h *history) commonestSource(ecosystem string) (source string) {
	counts := map[string]int{}
	for _, p := range h.Packages {
		if p.Ecosystem == ecosystem && p.Source != "" && !strings.HasPrefix(p.Name, "@") {
			counts[p.Source]++
			if counts[p.Source] > counts[source] {
				source = p.Source
			}
		}
	}
	return source
}
