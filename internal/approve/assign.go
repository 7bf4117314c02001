package approve

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// checkSources refuses a request that takes a name from another source than its owner.
func (o *owners) checkSources(request *ecosystem.Request) error {
	if err := o.checkIndexes(request); err != nil {
		return err
	}
	_, err := o.assignSources(request.Pins)
	return err
}

// assignSources gives each pin its owner, without asking anybody, and groups the pins by name.
func (o *owners) assignSources(pins []*ecosystem.Pin) (groups [][]*ecosystem.Pin, err error) {
	var refusals problem.List
	said := map[string]bool{}
	refuse := func(err error) {
		if message := err.Error(); !said[message] {
			said[message] = true
			refusals = append(refusals, err)
		}
	}
	groupOf := map[string]int{}
	for _, pin := range pins {
		if !pin.Registry {
			if err := cmp.Or(o.Repo.Check(pin.Package), o.checkAddress(pin)); err != nil {
				refuse(err)
			}
			groups = append(groups, []*ecosystem.Pin{pin})
			continue
		}
		source, specific, err := o.sourceOf(pin.Name, pin.Index)
		if err != nil {
			refuse(err)
			continue
		}
		pin.Source = source
		// For the default source a foreign host is usually a colleague's mirror, and is simply not used.
		for _, alias := range pin.Aliases {
			if specific && pin.Index != source && hostOf(alias) != hostOf(source) && !o.isAtMirror(alias) {
				refuse(o.confusion(pin.String(), source, alias))
			}
		}
		if at, exists := groupOf[pin.Name]; exists {
			if other := groups[at][0].Source; other != source {
				refuse(problem.Refuse("%s: the lockfile takes it from both %s and %s, and a name has one source", pin.Name, other, source))
			}
			groups[at] = append(groups[at], pin)
		} else {
			groupOf[pin.Name] = len(groups)
			groups = append(groups, []*ecosystem.Pin{pin})
		}
	}
	return groups, refusals.Err()
}

// checkAddress keeps a private name from being fetched elsewhere in the guise of a URL dependency.
func (o *owners) checkAddress(pin *ecosystem.Pin) error {
	if !strings.HasPrefix(pin.URL, "http") {
		return nil
	}
	if slices.Contains(o.private, pin.Name) {
		return problem.Refuse("%s: it is one of this project's workspaces, and the lockfile takes it from %s", pin.Name, pin.URL)
	}
	source, specific, err := o.sourceOf(pin.Name, o.Config.Public)
	if err == nil && specific && hostOf(source) != hostOf(pin.URL) {
		return o.confusion(pin.String(), source, pin.URL)
	}
	return err
}

func (o *owners) confusion(subject, source, address string) error {
	return problem.Refuse("%s: %s owns that name, but the lockfile points it at %s", subject, source, address).
		Hint("this is what dependency confusion looks like; %s was not asked", hostOf(address)).
		Hint("find out who changed the lockfile, remove the entry, and lock it again: %s",
			o.Ecosystem.Remedy(ecosystem.Want{Lockfile: o.Lockfile}))
}

func (o *owners) isAtMirror(address string) bool {
	return slices.ContainsFunc(o.Config.Mirrors, func(mirror string) bool { return strings.HasPrefix(address, mirror+"/") })
}

func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	return strings.TrimSuffix(strings.ToLower(u.Host), ":443")
}
