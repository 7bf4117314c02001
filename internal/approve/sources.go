package approve

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

const everyName = ecosystem.EveryName

// The owners decide which one source may be asked about a name. They contact nobody.
type owners struct {
	*basis
	// private holds the names of the project's own workspaces.
	private     []string
	usualSource func() string
	// cited holds citations, as keys.
	cited sync.Map
}

// proposed returns the source that tool configuration gives a name, and by which pattern.
func proposed(eco string, sources map[string]string, name string) (source, pattern string) {
	for candidate, url := range sources {
		if len(candidate) > len(pattern) && policy.MatchesName(eco, candidate, name) {
			source = url
			pattern = candidate
		}
	}
	return source, pattern
}

func (o *owners) onlyTheProject(pattern, index string) error {
	const reason = "the registry %s for %s: only the project declares it, and a project cannot choose its own sources"
	refusal := o.warnOfLogin(problem.Refuse(reason, index, pattern), index)
	if o.Ecosystem.Traits().Mirror.MayBeAt(index) {
		refusal = refusal.Hint("if that is a provgate mirror, do not allow it; make it the default registry in your own configuration")
	}
	return refusal.Allow(o.sourceGrant(pattern, index))
}

// checkIndexes refuses the registries that a lockfile wants for all names, unless the user has chosen them too.
func (o *owners) checkIndexes(request *ecosystem.Request) error {
	_, _, stated := o.Policy.Owner(o.Ecosystem.Name(), everyName)
	if request.Index != "" && !stated && !slices.Contains(o.Config.Bases(), request.Index) {
		return o.onlyTheProject(everyName, request.Index)
	}
	if o.Config.MirrorsAll {
		return nil
	}
	return o.checkPooled(request.Pooled)
}

// checkPooled refuses to guess which of several indexes has a name.
func (o *owners) checkPooled(indexes []string) error {
	eco := o.Ecosystem.Name()
	if _, _, stated := o.Policy.Owner(eco, everyName); stated {
		return nil
	}
	for _, index := range indexes {
		owns := slices.ContainsFunc(o.Policy.SourcesOf(eco), func(s policy.Source) bool { return s.URL == index })
		if first := o.Config.User[everyName]; !owns && index != first {
			const reason = "to search both %s and %s: nothing states which names each owns, and no name was sent to either"
			return o.warnOfLogin(problem.Refuse(reason, first, index), index).
				Hint("to state it, with your names in place of NAMES: %s", problem.Command("allow", o.sourceGrant("NAMES*", index))).
				Hint("or, if the first has all that you need: %s", problem.Command("allow", o.sourceGrant(everyName, first)))
		}
	}
	return nil
}

// sourceOf returns the one source that may be asked about a name. index is where a
// lockfile says it is from, if one does. Every refusal here comes before any request,
// so that a private name is never disclosed. Refusals name patterns rather than
// packages where they can, and so read the same for many.
func (o *owners) sourceOf(name, index string) (source string, specific bool, err error) {
	if o.Config.Err != nil {
		return "", false, o.Config.Err
	}
	source, pattern := proposed(o.Ecosystem.Name(), o.Config.User, name)
	if o.Config.Private != nil && o.Config.Private(name) {
		source = upstream.Direct
		pattern = name
	}
	if slices.Contains(o.Config.Mirrors, index) {
		index = ""
	}
	elsewhere := index != "" && index != o.Config.Public && index != o.Config.User[everyName]
	owner, ownedAs, owned := o.Policy.Owner(o.Ecosystem.Name(), name)
	switch {
	case owned && ownedAs != everyName && elsewhere && index != owner.URL:
		return "", false, o.confusion(name, owner.URL, index)
	case owned && ownedAs != everyName && strings.HasPrefix(ownedAs, everyName):
		return owner.URL, true, o.checkSweptUp(name, owner.URL)
	case owned && ownedAs != everyName:
		return owner.URL, true, nil
	case pattern == everyName && index == "":
		if err := o.checkPooled(o.Config.Pooled); err != nil {
			return "", false, err
		}
	case !elsewhere || index == source || (owned && index == owner.URL):
	case pattern != everyName:
		return "", false, o.confusion(name, source, index)
	case slices.Contains(o.Config.Bases(), index):
		source = index
		pattern = name
	default:
		return "", false, o.onlyTheProject(name, index)
	}
	if owned && pattern != everyName && source != owner.URL {
		return "", false, problem.Refuse("%s: your configuration gives it to %s, and the policy gives every name to %s", pattern, source,
			owner.URL).Allow(o.sourceGrant(pattern, source))
	}
	if owned {
		source = owner.URL
	}
	if source == "" {
		return "", false, problem.Fail("no source is configured for %s packages", o.Ecosystem.Name()).
			Hint("install the ecosystem's tools, or name one: %s", problem.Command("allow", o.sourceGrant(everyName, "URL")))
	}
	if slices.Contains(o.private, name) && !o.isKnownAt(name, source) {
		return "", false, o.isWorkspace(name, source)
	}
	// The project's default registry does not speak for a scope that the user has placed.
	wished, wishedAs := proposed(o.Ecosystem.Name(), o.Config.Project, name)
	if wished != "" && wished != source && len(wishedAs) >= len(pattern) {
		// With a variable for an address, the project defers to the user, who must then have placed those names.
		if strings.Contains(wished, "${") {
			if wishedAs == pattern {
				return o.unchanged(name, source, pattern, owned)
			}
			wished = "URL"
		}
		return "", false, o.onlyTheProject(wishedAs, wished)
	}
	return o.unchanged(name, source, pattern, owned)
}

func (o *owners) isWorkspace(name, source string) error {
	return problem.Refuse("%s: it is one of this project's workspaces, and the lockfile takes it from a registry", name).
		Hint("if a published copy is really meant, name its source").Allow(o.sourceGrant(name, source))
}

// checkSweptUp keeps a name that is known to be private from a pattern such as *gradle*, which reaches into every namespace.
func (o *owners) checkSweptUp(name, source string) error {
	if slices.Contains(o.private, name) && !o.isKnownAt(name, source) {
		return o.isWorkspace(name, source)
	}
	if before := o.lastSource(name); before != "" && before != source && before != o.Config.Public {
		return problem.Refuse("%s: it was approved from %s, and would now come from %s", name, before, source).Allow(o.sourceGrant(name, before))
	}
	return nil
}

// unchanged refuses a name whose source is not the one it was approved from.
func (o *owners) unchanged(name, source, pattern string, owned bool) (_ string, specific bool, err error) {
	if before := o.lastSource(name); before != "" && before != source {
		// A new default source in the policy covers the names that had the old default, and no private ones.
		usual := before == o.usualSource()
		if usual && owned {
			return source, false, nil
		}
		if o.Offline && o.Ecosystem.Traits().Mirror.MayBeAt(source) {
			const reason = "%s: it was approved from %s, and would now come from %s; if that is a provgate mirror, it has not been asked"
			return "", false, problem.Refuse(reason, name, before, source).Hint("to ask it for its sources: provgate approve")
		}
		changed := pattern
		if !usual && pattern == everyName {
			changed = name
		}
		return "", false, problem.Refuse("%s: it was approved from %s, and would now come from %s", changed, before, source).
			Hint("if your configuration lost a line, restore it").Allow(o.sourceGrant(changed, source))
	}
	return source, pattern != everyName, nil
}

func (o *owners) sourceGrant(pattern, url string) string {
	return policy.SourceGrant(o.Ecosystem.Name(), o.Config.LoginName(url), pattern, url)
}

// warnOfLogin says so if the grant for a source would send it a login. The project chose the name, and may be lying.
func (o *owners) warnOfLogin(e *problem.Error, source string) *problem.Error {
	if name := o.Config.LoginName(source); name != "" {
		return e.Hint("the project calls it %q; make sure of the address, because the grant sends it your login for that name", name)
	}
	return e
}

// explainDenial names the settings that were not used. If the user has a login for the project's name of a source,
// it offers the grant that would have sent it.
func (o *owners) explainDenial(pin *ecosystem.Pin, err error) error {
	if !errors.Is(err, upstream.ErrDenied) {
		return err
	}
	denial := problem.Fail("%w", err)
	for _, note := range o.Config.Notes {
		denial = denial.Hint("%s", note)
	}
	if o.Config.LoginName(pin.Source) == "" {
		return denial
	}
	_, pattern, _ := o.Policy.Owner(o.Ecosystem.Name(), pin.Name)
	return o.warnOfLogin(denial, pin.Source).Allow(o.sourceGrant(cmp.Or(pattern, pin.Name), pin.Source))
}

func (o *owners) lastSource(name string) string {
	versions := o.history.versions(o.Ecosystem.Name(), name)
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
