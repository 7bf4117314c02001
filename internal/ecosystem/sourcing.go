package ecosystem

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

// SourcingPath is where a provgate mirror has an ecosystem's [Sourcing], below [Mirror.Path]. No package has that name.
const SourcingPath = "/-/provgate/sources"

// A Sourcing is a mirror's account of where it takes names from. It proposes, as the user's own configuration does.
type Sourcing struct {
	// Version is 1.
	Version int `json:"provgate"`
	// Sources maps name patterns to base URLs. Pooled is as in Config.
	Sources map[string]string `json:"sources"`
	Pooled  []string          `json:"pooled,omitempty"`
	// Settings are those of Config.Settings that Mirror.Sourced names.
	Settings map[string]string `json:"settings,omitempty"`
}

// MayBeAt reports whether a base URL has the form of this ecosystem's at a provgate mirror.
func (m Mirror) MayBeAt(base string) bool {
	return m.Path != "" && IsWeb(base) && strings.HasSuffix(base, m.Path)
}

// Beside returns the configuration of a user who knows that a base URL is a mirror's, and so no source.
func (c *Config) Beside(mirror string) *Config {
	next := *c
	next.Mirrors = append(slices.Clone(c.Mirrors), mirror)
	next.Project = maps.Clone(c.Project)
	maps.DeleteFunc(next.Project, func(_, base string) bool { return base == mirror })
	return &next
}

// Behind returns the configuration with a mirror's own sources in the mirror's place. The user's other sources stay.
// The mirror cannot direct the user's credentials: they go only to origins that the user or the stated sources have.
func (c *Config) Behind(mirror string, told Sourcing, stated []policy.Source) *Config {
	next := c.Beside(mirror)
	next.User = map[string]string{}
	source := func(address string) string {
		base, err := policy.SourceURL(address)
		next.Fail("a source that "+mirror+" names", err)
		return base
	}
	for pattern, address := range told.Sources {
		next.User[pattern] = source(address)
	}
	for pattern, base := range c.User {
		if base != mirror {
			next.User[pattern] = base
		}
	}
	next.Pooled = slices.DeleteFunc(slices.Clone(c.Pooled), func(base string) bool { return base == mirror })
	for _, address := range told.Pooled {
		next.Pooled = append(next.Pooled, source(address))
	}
	next.Settings = maps.Clone(c.Settings)
	next.Hearsay = c.hearsay(told, stated)
	for _, origin := range next.Hearsay {
		if c.wouldExpose(origin) {
			next.Fail("a source that "+mirror+" names", problem.Fail("your login for its host would go to %s, which you have not named", origin).
				Hint("if that address is right, name it in the policy with a source block"))
		}
	}
	return next
}

// wouldExpose reports whether a run, which knows nothing of the mirror, would send a source a credential in the clear or at another port.
func (c *Config) wouldExpose(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil {
		return false
	}
	isFor := func(credentials map[string]string, host string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(credentials)), func(key string) bool { return strings.HasPrefix(key, "//"+host+"/") })
	}
	inTheClear := u.Scheme == "http" && (isFor(c.Credentials, u.Host) || isFor(c.Logins, u.Host))
	return inTheClear || (u.Port() != "" && isFor(c.Logins, u.Hostname()))
}

func (c *Config) hearsay(told Sourcing, stated []policy.Source) (origins []string) {
	own := slices.Concat(slices.Collect(maps.Values(c.User)), c.Named, c.Pooled)
	for _, source := range stated {
		own = append(own, source.URL)
	}
	named := slices.Concat(slices.Collect(maps.Values(told.Sources)), told.Pooled)
	for _, setting := range told.Settings {
		named = append(named, strings.Fields(setting)...)
	}
	for _, address := range named {
		base, _ := policy.SourceURL(address) // it is contacted in either spelling, or not at all
		origins = append(origins, upstream.Origin(address), upstream.Origin(base))
	}
	return slices.DeleteFunc(origins, func(origin string) bool {
		return origin == "" || slices.ContainsFunc(own, func(base string) bool { return upstream.Origin(base) == origin })
	})
}
