package policy

import (
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Rights are what one chain of programs may do: whatever the profile and every
// chain block on the way all allow. So they can only narrow.
type Rights struct {
	profile *Profile
	chains  []Chain
}

// A Denial says who withholds a right: a chain block, or the profile if Chain is empty.
type Denial struct{ Chain string }

// Rights returns the rights of a run's first program.
func (p *Profile) Rights() Rights { return Rights{profile: p} }

// LimitsPrograms reports whether the profile cares which programs start.
func (p *Profile) LimitsPrograms() bool {
	return len(p.Chains) > 0 || !slices.Contains(p.Values(Command), "*")
}

// Values returns the values of the profile's capabilities of one kind.
func (p *Profile) Values(kind string) (values []string) {
	for _, c := range p.Capabilities {
		if c.Kind == kind {
			values = append(values, c.Value)
		}
	}
	return values
}

// Endpoints returns the profile's network grants.
func (p *Profile) Endpoints() (endpoints []Endpoint) {
	for _, c := range p.Capabilities {
		if c.Kind == Net || c.Kind == PrivateNet {
			endpoints = append(endpoints, c.Endpoint)
		}
	}
	return endpoints
}

// Grants reports whether a capability of the profile, such as env or listen, matches value.
func (p *Profile) Grants(kind, value string) bool {
	return slices.ContainsFunc(p.Values(kind), func(pattern string) bool { return Glob(pattern, value) })
}

// Narrow returns the rights of a program that goes by any of these paths.
func (r Rights) Narrow(paths ...string) Rights {
	for _, chain := range r.profile.Chains {
		matches := func(name string) bool { return Glob(chain.Pattern, name) || Glob(chain.Pattern, path.Base(name)) }
		if slices.ContainsFunc(paths, matches) && !slices.Contains(r.Chains(), chain.Pattern) {
			r.chains = append(slices.Clip(r.chains), chain)
		}
	}
	return r
}

// Chains names the chain blocks in force.
func (r Rights) Chains() (patterns []string) {
	for _, chain := range r.chains {
		patterns = append(patterns, chain.Pattern)
	}
	return patterns
}

func (r Rights) check(grants func(Capability) bool) *Denial {
	if !slices.ContainsFunc(r.profile.Capabilities, grants) {
		return &Denial{}
	}
	for _, chain := range r.chains {
		if !slices.ContainsFunc(chain.Capabilities, grants) {
			return &Denial{chain.Pattern}
		}
	}
	return nil
}

// Start judges a program. is reports whether it is the one that a command grant names.
func (r Rights) Start(is func(grant string) bool) *Denial {
	return r.check(func(c Capability) bool { return c.Kind == Command && (c.Value == "*" || is(c.Value)) })
}

// HostPort judges a connection to the host's loopback.
func (r Rights) HostPort(port uint16) *Denial {
	return r.check(func(c Capability) bool { return c.Kind == HostPort && c.Value == strconv.Itoa(int(port)) })
}

// Reach judges a connection. private says whether it may end at a private
// address: if every grant says so, or if the host is an address or localhost.
func (r Rights) Reach(to Endpoint) (denial *Denial, private bool) {
	denial = r.check(func(c Capability) bool { return c.Endpoint.Covers(to) })
	_, notAddress := netip.ParseAddr(to.Host)
	private = notAddress == nil || to.Host == "localhost" ||
		r.check(func(c Capability) bool { return c.Kind == PrivateNet && c.Endpoint.Covers(to) }) == nil
	return denial, private
}

// Covers reports whether the grant e opens to.
func (e Endpoint) Covers(to Endpoint) bool {
	return e.Scheme == to.Scheme && e.Port == to.Port && e.CoversHost(to.Host)
}

// CoversHost reports whether the grant e names host. A wildcard never covers an address.
func (e Endpoint) CoversHost(host string) bool {
	if suffix, wildcard := strings.CutPrefix(e.Host, "*"); wildcard {
		_, notAddress := netip.ParseAddr(host)
		return notAddress != nil && strings.HasSuffix(host, suffix)
	}
	return e.Host == host
}
