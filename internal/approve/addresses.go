package approve

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/upstream"
)

// Addresses returns the URLs and repositories that a review would contact, other than those on a source's host and
// those that were approved before. It contacts nobody, and first refuses what can be refused without asking.
func (c *Checker) Addresses(request *ecosystem.Request) (addresses []string, err error) {
	if err := c.checkSources(request); err != nil {
		return nil, err
	}
	for _, pin := range request.Pins {
		if c.isStrange(pin) {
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
	return pin.Source == upstream.Direct && !admitted && c.lastSource(pin.Name) != upstream.Direct
}

func (c *Checker) isStrange(pin *ecosystem.Pin) bool {
	if pin.Registry || strings.HasPrefix(pin.URL, "file:") || c.history.Packages[pin.PURL].URL == pin.URL {
		return false
	}
	sources := c.Config.Bases()
	for _, source := range c.Policy.SourcesOf(c.Ecosystem.Name()) {
		sources = append(sources, source.URL)
	}
	origin := ecosystem.Origin(strings.TrimPrefix(pin.URL, "git+"))
	return !slices.ContainsFunc(sources, func(source string) bool { return ecosystem.Origin(source) == origin })
}

// checkSources refuses a request that takes a name from another source than its owner.
func (c *Checker) checkSources(request *ecosystem.Request) error {
	if err := c.checkIndexes(request); err != nil {
		return err
	}
	_, err := c.assignSources(request.Pins)
	return err
}
