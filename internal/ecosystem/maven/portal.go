package maven

import (
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

const (
	// markerEnding follows a plugin's id in the name of its marker, the POM that says which artifact holds the plugin.
	markerEnding = ".gradle.plugin"
	// portalNames matches every marker, and nearly every artifact that only a plugin portal has.
	portalNames = "*gradle*"
)

// Recognise knows a plugin portal by a request for a marker, whose name also shows where the repository's base URL ends.
func (Ecosystem) Recognise(address string, mirrored bool) error {
	before, _, isMarker := strings.Cut(address, markerEnding+"/")
	if !isMarker {
		return nil
	}
	id := before[strings.LastIndex(before, "/")+1:]
	base, inItsGroup := strings.CutSuffix(before, "/"+strings.ReplaceAll(id, ".", "/")+"/"+id)
	source, err := policy.SourceURL(base)
	if !inItsGroup || err != nil {
		return nil //nolint:nilerr // it is no repository's address
	}
	refusal := problem.Refuse("Gradle's plugins from %s: it is not one of your sources", source)
	// A private name may have "gradle" in it too.
	if mirrored {
		return refusal.Hint("the grant covers the names that start as this plugin's does; a mirror that has the portal's plugins needs none").
			Allow(policy.SourceGrant("maven", "", id+"*", source))
	}
	return refusal.
		Hint("the grant makes it the one source of the names with \"gradle\" in them, other than those that you gave to another").
		Allow(policy.SourceGrant("maven", "", portalNames, source))
}

// checkClaims keeps a name from the portal if another source owns it too. The longer pattern would win, which may be the portal's.
func (r *registry) checkClaims(name, source string) error {
	if _, pattern, _ := r.Policy.Owner("maven", name); pattern != portalNames {
		return nil
	}
	for _, other := range r.Policy.SourcesOf("maven") {
		for _, owned := range other.Owns {
			if other.URL != source && owned != ecosystem.EveryName && policy.MatchesName("maven", owned, name) {
				return problem.Refuse("%s: both %s and %s own that name, and neither was asked", name, other.URL, source).
					Allow(policy.SourceGrant("maven", "", name, other.URL))
			}
		}
	}
	return nil
}
