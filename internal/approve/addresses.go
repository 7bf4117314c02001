package approve

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/upstream"
)

// Addresses returns the URLs and repositories that a review would contact, other than those on a source's host and
// those that were approved before. It contacts nobody, and first refuses what can be refused without asking.
func (c *Checker) Addresses(request *ecosystem.Request) (addresses []string, err error) {
	if err := c.owners.checkSources(request); err != nil {
		return nil, err
	}
	for _, pin := range request.Pins {
		if fetch.FromGit(pin.Package) && slices.ContainsFunc(c.Contacts().Agreed, upstream.RepositoryOf(pin.URL).Is) {
			continue
		}
		if c.owners.isStrange(pin) {
			addresses = append(addresses, pin.URL)
		} else if c.isNewRepository(pin) {
			addresses = append(addresses, pin.Name)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses), nil
}

// isNewRepository reports whether a pin is fetched from the address that its name spells, for the first time.
func (c *Checker) isNewRepository(pin *ecosystem.Pin) bool {
	_, admitted := c.admitted.Load(pin.PURL)
	return pin.Source == upstream.Direct && !admitted && c.owners.lastSource(pin.Name) != upstream.Direct
}

func (o *owners) isStrange(pin *ecosystem.Pin) bool {
	if pin.Registry || strings.HasPrefix(pin.URL, "file:") || o.history.Packages[pin.PURL].URL == pin.URL {
		return false
	}
	return !o.isAtSource(strings.TrimPrefix(pin.URL, "git+"))
}

// isAtSource reports whether an address is on the host of one of the user's sources.
func (o *owners) isAtSource(address string) bool {
	sources := o.Config.Bases()
	for _, source := range o.Policy.SourcesOf(o.Ecosystem.Name()) {
		sources = append(sources, source.URL)
	}
	origin := ecosystem.Origin(address)
	return slices.ContainsFunc(sources, func(source string) bool { return ecosystem.Origin(source) == origin })
}
