package approve

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// told holds the sources' answers that a plan must repeat. Only an ecosystem that is Recorded has any.
type told struct {
	mu        sync.Mutex
	missing   []string
	documents map[string]string
}

func (t *told) absent(eco ecosystem.Ecosystem, ask ecosystem.Ask) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if eco.Traits().Recorded {
		t.missing = append(t.missing, ask.Key())
	}
}

func (t *told) document(eco ecosystem.Ecosystem, ask ecosystem.Ask, body []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if eco.Traits().Recorded {
		t.documents[ask.Key()] = string(body)
	}
}

func (t *told) addTo(earlier ecosystem.Transcript) ecosystem.Transcript {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := earlier
	all.Documents = map[string]string{}
	maps.Copy(all.Documents, earlier.Documents)
	maps.Copy(all.Documents, t.documents)
	all.Absent = slices.Compact(slices.Sorted(slices.Values(slices.Concat(earlier.Absent, t.missing))))
	// A tool that goes through several registries is told that a name is absent from all but its owner.
	all.Absent = slices.DeleteFunc(all.Absent, func(key string) bool { return t.documents[key] != "" })
	return all
}

// Asked returns the pins that a client would get by asking for packages. It takes none of their facts.
// Each goes through Route as a client's request does, or a name or a file could hold the path of another package.
func (c *Checker) Asked(packages []manifest.Package) (pins []*ecosystem.Pin, err error) {
	for _, p := range packages {
		ask := c.Ecosystem.Route(p.Source, c.Ecosystem.Path(p))
		if ask.Kind != ecosystem.Artifact || ask.Name != p.Name || ask.File != p.File {
			return nil, problem.Refuse("the proposal: no client could have asked for %s", p)
		}
		ask.Base = p.Source
		pin := c.registry.Pin(ask)
		pin.Index = p.Source
		pins = append(pins, pin)
	}
	return pins, nil
}

// Replay asks for what a colleague's recorded command asked for: pins, and the other files that keys name.
// All that Record then reports is the checker's own finding.
func (c *Checker) Replay(ctx context.Context, pins []*ecosystem.Pin, keys []string, progress Progress) error {
	if err := c.checkCitersFirst(ctx, pins, progress); err != nil {
		return cmp.Or(c.history.save(), err)
	}
	for _, pin := range pins {
		c.admitted.Store(pin.PURL, pin)
	}
	transcribed, keeps := c.registry.(ecosystem.Transcribed)
	if !keeps {
		return nil
	}
	for _, key := range keys {
		if err := c.askAgain(ctx, transcribed.AskFor(key)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) askAgain(ctx context.Context, ask ecosystem.Ask) error {
	switch ask.Kind {
	case ecosystem.Index:
		_, err := c.Offer(ctx, ask)
		return ecosystem.IgnoreMissing(err)
	case ecosystem.Artifact:
		_, blob, err := c.Admit(ctx, ask)
		if err == nil {
			return blob.Close()
		}
		if !errors.Is(err, ErrUnlisted) {
			return err
		}
	}
	return nil
}
