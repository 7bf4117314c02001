package approve

import (
	"context"
	"errors"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

const releasePrefix = "release-"

// ReleaseKey is that of the manifest for one package that a mirror's client has asked for. Each has its own, found by its purl.
func ReleaseKey(purl string) string { return releasePrefix + manifest.Sum([]byte(purl)).Hex() }

// IsReleaseKey reports whether a key is that of such a manifest.
func IsReleaseKey(key string) bool { return strings.HasPrefix(key, releasePrefix) }

// Release returns the request for the one artifact that has p's name, version and file. It contacts nobody.
func (c *Checker) Release(p manifest.Package) (*ecosystem.Request, error) {
	if c.Ecosystem.Traits().Recorded {
		return nil, problem.Refuse("%s: %s packages are approved by recording a command, not one by one", p, c.Ecosystem.Name())
	}
	// It goes through Route as a client's request does, or a name or a file could hold the path of another package.
	ask := c.Ecosystem.Route("", c.Ecosystem.Path(p))
	if ask.Kind != ecosystem.Artifact || ask.Name != p.Name || ask.Version != p.Version || ask.File != p.File {
		return nil, problem.Refuse("%s: no client could have asked for it", p)
	}
	pin := c.registry.Pin(ask)
	request := &ecosystem.Request{Key: ReleaseKey(pin.PURL), Name: pin.String(), Pins: []*ecosystem.Pin{pin}}
	if pin.File != "" {
		request.Name += " (" + pin.File + ")"
	}
	request.Plan = func() ([]byte, error) { return c.registry.Recorded(request.Pins, ecosystem.Transcript{}) }
	return request, nil
}

// CheckListing makes those checks of a release that take only its source's listing. It downloads no artifact.
func CheckListing(ctx context.Context, c *Checker, release *ecosystem.Request) error {
	if _, err := c.owners.assignSources(release.Pins); err != nil {
		return err
	}
	pin := release.Pins[0]
	if _, problems := c.inspector.screen(ctx, release.Pins); len(problems) > 0 {
		return problems[0]
	}
	if err := ecosystem.IgnoreMissing(c.registry.Resolve(ctx, release.Pins)); err != nil {
		return err
	}
	if _, err := c.inspector.adoptListing(pin); err != nil {
		return err
	}
	if err := c.Repo.Revoked(pin.Package); err != nil || pin.Published.IsZero() {
		return err
	}
	return c.Policy.JudgeAge(pin.Package, c.now)
}

// An Owner is the one source of a name.
type Owner struct {
	URL string
	// Specific says that the name has been given to it, and is not just left to the default source.
	Specific bool
}

// OwnerOf returns the registry that a mirror may ask about a name which a client has chosen. It contacts nobody.
func OwnerOf(c *Checker, name string) (Owner, error) {
	source, specific, err := c.owners.sourceOf(name, "")
	if err == nil && source == upstream.Direct {
		return Owner{}, problem.Refuse("%s: it would come from the host that its name spells, and a mirror asks only registries", name).
			Hint("to approve it: run provgate approve in a project that locks it")
	}
	return Owner{source, specific}, err
}

var errPending = errors.New("it is not approved yet")

// OfferAtMirror is [Checker.Offer]. With pending, it lists no version, and has those that the policy would accept as pending omissions.
func OfferAtMirror(ctx context.Context, c *Checker, ask ecosystem.Ask, pending bool) (*ecosystem.Offer, error) {
	offer, err := c.offer(ctx, ask, func(p manifest.Package) error {
		if pending {
			return problem.Refuse("%s: %w", p, errPending)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i := range offer.Omitted {
		offer.Omitted[i].Pending = errors.Is(offer.Omitted[i].Reason, errPending)
	}
	return offer, nil
}
