package approve

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

const namePrefix = "name-"

// NameKey returns the key of the manifest that is recorded under a name.
func NameKey(name string) string { return namePrefix + manifest.Sum([]byte(name)).Hex() }

// IsNamed reports whether a key is a name's and not a lockfile's.
func IsNamed(key string) bool { return strings.HasPrefix(key, namePrefix) }

// wish returns the registry that a recorded tool has chosen by asking it.
// If that is where it asks for everything, the lockfile's word stands.
func (c *Checker) wish(ask ecosystem.Ask) string {
	if slices.Contains(c.Config.Named, ask.Base) {
		return ask.Base
	}
	index, _ := c.stated.Load(ask.Name)
	stated, _ := index.(string)
	return stated
}

// Expect prepares for a recording in a project that has a lockfile already. Its wishes are refused before any name is sent.
func (c *Checker) Expect(request *ecosystem.Request) error {
	for _, pin := range request.Pins {
		if pin.Index != "" && slices.Contains(c.Config.Named, pin.Index) {
			c.stated.Store(pin.Name, pin.Index)
		}
	}
	return c.owners.checkIndexes(request)
}

// Offer returns the versions of a name that a recorded command may choose from:
// those of its one source that are not revoked, are no known malware and are old enough.
func (c *Checker) Offer(ctx context.Context, ask ecosystem.Ask) (*ecosystem.Offer, error) {
	if err := c.Remade.checkDocument(ctx, c, ask); err != nil {
		return nil, err
	}
	offer, err := c.offer(ctx, ask, func(manifest.Package) error { return nil })
	if errors.Is(err, upstream.ErrNotFound) {
		c.told.absent(c.Ecosystem, ask)
	} else if err == nil {
		c.told.document(c.Ecosystem, ask, offer.Body)
	}
	return offer, err
}

// offer leaves the last word on each version that passes to further.
func (c *Checker) offer(ctx context.Context, ask ecosystem.Ask, further ecosystem.Judge) (*ecosystem.Offer, error) {
	// A tool that goes through its registries in turn must find the name at its owner, and write that in its lockfile.
	owner, pattern, owned := c.Policy.Owner(c.Ecosystem.Name(), ask.Name)
	if owned && pattern != everyName && slices.Contains(c.Config.Named, ask.Base) && ask.Base != owner.URL {
		return nil, upstream.ErrNotFound
	}
	source, _, err := c.owners.sourceOf(ask.Name, c.wish(ask))
	if err != nil {
		return nil, err
	}
	if c.OnlyReuses {
		return c.inspector.offerReused(ctx, source, ask)
	}
	// Without this, a feed that is down would look like a name with no versions.
	if _, err := c.Feed.Index(ctx); c.inspector.spare(err) != nil {
		return nil, err
	}
	judge := func(p manifest.Package) error {
		if c.Suspect {
			return nil
		}
		p.Source = source
		if _, err := c.consult(ctx, p); err != nil {
			return err
		}
		if c.Remade != nil {
			return cmp.Or(c.Remade.judge(p), c.Repo.Revoked(p))
		}
		// With no publish time, the clock starts when the version is chosen.
		if err := c.Repo.Revoked(p); err != nil || p.Published.IsZero() {
			return err
		}
		if !c.AsOf.IsZero() && p.Published.After(c.AsOf) {
			return problem.Refuse("%s: it was published after the proposal was made", p)
		}
		return c.Policy.JudgeAge(p, cmp.Or(c.AsOf, c.now))
	}
	return c.registry.Offer(ctx, source, ask, func(p manifest.Package) error { return cmp.Or(judge(p), further(p)) })
}

// Admit puts one artifact through every check, and returns its bytes.
func (c *Checker) Admit(ctx context.Context, ask ecosystem.Ask) (*ecosystem.Pin, *os.File, error) {
	pin := c.registry.Pin(ask)
	pin.Index = cmp.Or(pin.Index, c.wish(ask))
	if err := c.inspector.checkAll(ctx, []*ecosystem.Pin{pin}, func(int, int) {}); err != nil {
		if errors.Is(err, ErrUnlisted) {
			c.told.absent(c.Ecosystem, ask)
		}
		return nil, nil, cmp.Or(c.history.save(), err)
	}
	c.admitted.Store(pin.PURL, pin)
	blob, err := c.fetcher.Examine(ctx, pin.Package)
	if err == nil {
		c.owners.noteCited(pin, blob)
	}
	return pin, blob, err
}

// Admitted returns the artifacts that Admit has let through, to be checked again as part of a request.
func (c *Checker) Admitted() (pins []*ecosystem.Pin) {
	c.admitted.Range(func(_, admitted any) bool {
		again := *admitted.(*ecosystem.Pin)
		pins = append(pins, &again)
		return true
	})
	slices.SortFunc(pins, func(a, b *ecosystem.Pin) int { return strings.Compare(a.PURL, b.PURL) })
	return pins
}

// Forget empties what Admitted returns.
func (c *Checker) Forget() { c.admitted.Clear() }

// Record completes a request with all that was admitted and told, and with the packages and the transcript of an earlier recording.
func (c *Checker) Record(request *ecosystem.Request, transcript ecosystem.Transcript, earlier []manifest.Package) {
	request.Pins = c.Admitted()
	for _, p := range earlier {
		if _, again := c.admitted.Load(p.PURL); !again {
			request.Pins = append(request.Pins, &ecosystem.Pin{Package: p, Registry: true, Index: p.Source, Foreign: true})
		}
	}
	request.Plan = func() ([]byte, error) { return c.registry.Recorded(request.Pins, c.told.addTo(transcript)) }
}
