package approve

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Addresses returns the URLs and repositories that a review would contact, other than those on a source's host and
// those that were approved before. It contacts nobody, and first refuses what can be refused without asking.
func (c *Checker) Addresses(request *ecosystem.Request) (addresses []string, err error) {
	if !slices.ContainsFunc(request.Pins, c.isStrange) {
		return nil, nil
	}
	if err := c.checkSources(request); err != nil {
		return nil, err
	}
	for _, pin := range request.Pins {
		if c.isStrange(pin) {
			addresses = append(addresses, pin.URL)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses), nil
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
