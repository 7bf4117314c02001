package mirror

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

// ClientConfig returns what a tool needs in order to use the mirror at base.
func ClientConfig(s *session.Session, client, base string, withToken bool) (string, error) {
	var known []string
	u, err := url.Parse(base)
	for _, eco := range all.Ecosystems {
		mirror := eco.Traits().Mirror
		known = slices.AppendSeq(known, maps.Keys(mirror.Clients))
		settings, has := mirror.Clients[client]
		if !has || err != nil {
			continue
		}
		if mirror.Sources != nil {
			config, err := s.Sources.Config(eco, s.Project.Dir)
			if err != nil {
				return "", err
			}
			settings.Text = strings.ReplaceAll(settings.Text, "{sources}", mirror.Sources(config, base+mirror.Path))
		}
		return fill(settings, u, base, withToken), nil
	}
	slices.Sort(known)
	return "", problem.Fail("there are no settings for %q at %s", client, base).Hint("the clients are %s", strings.Join(known, ", "))
}

// fill writes the mirror's address into a tool's settings. u is base, parsed.
func fill(settings ecosystem.Settings, u *url.URL, base string, withToken bool) string {
	place := u.Host + u.Path
	login := u.Scheme + "://token:$PROVGATE_TOKEN@" + place
	if !withToken {
		login = base
		settings.Token = ""
	}
	if u.Scheme != "http" {
		settings.Insecure = ""
	}
	before, after, _ := strings.Cut(strings.ReplaceAll(settings.Text, "{insecure}", settings.Insecure), "{token}")
	return strings.NewReplacer("{url}", base, "{place}", place, "{hostname}", u.Hostname(), "{host}", u.Host, "{login}", login).
		Replace(before + settings.Token + after)
}
