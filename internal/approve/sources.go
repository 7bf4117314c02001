package approve

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

const everyName = "*"

// proposed returns the source that tool configuration gives a name, and by which pattern.
func proposed(sources map[string]string, name string) (source, pattern string) {
	for candidate, url := range sources {
		if len(candidate) > len(pattern) && policy.Glob(strings.ToLower(candidate), strings.ToLower(name)) {
			source, pattern = url, candidate
		}
	}
	return source, pattern
}

// SourceOf returns the one source that may be asked about a name. Every refusal
// here comes before any request, so that a private name is never disclosed.
// Refusals name patterns rather than packages where they can, and so read the same for many.
func (c *Checker) SourceOf(name string) (source string, specific bool, err error) {
	eco := c.Ecosystem.Name()
	if c.Config.ProjectErr != nil {
		return "", false, c.Config.ProjectErr
	}
	owner, ownedAs, owned := c.Policy.Owner(eco, name)
	if owned && ownedAs != everyName {
		return owner.URL, true, nil
	}
	source, pattern := proposed(c.Config.User, name)
	if owned && pattern != everyName && source != owner.URL {
		return "", false, problem.Refuse("%s: your configuration gives it to %s, and the policy gives every name to %s", pattern, source, owner.URL).Allow(c.sourceGrant(pattern, source))
	}
	if owned {
		source = owner.URL
	}
	if slices.Contains(c.private, name) {
		return "", false, problem.Refuse("%s: it is one of this project's workspaces, and the lockfile takes it from a registry", name).
			Hint("if a published copy is really meant, name its source").Allow(c.sourceGrant(name, source))
	}
	// The project's default registry does not speak for a scope that the user has placed.
	if wished, wishedAs := proposed(c.Config.Project, name); wished != "" && wished != source && len(wishedAs) >= len(pattern) {
		// With a variable for an address, the project defers to the user, who must then have placed those names.
		if strings.Contains(wished, "${") {
			if wishedAs == pattern {
				return c.unchanged(name, source, pattern, owned)
			}
			wished = "URL"
		}
		return "", false, problem.Refuse("the registry %s for %s: only the project declares it, and a project cannot choose its own sources", wished, wishedAs).
			Allow(c.sourceGrant(wishedAs, wished))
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
			if changed = name; pattern != everyName {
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
			if counts[p.Source]++; counts[p.Source] > counts[source] {
				source = p.Source
			}
		}
	}
	return source
}
