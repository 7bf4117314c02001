package approve

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

const namePrefix = "name-"

// NameKey returns the key of the manifest that is recorded under a name.
func NameKey(name string) string { return namePrefix + manifest.Sum([]byte(name)).Hex() }

// IsNamed reports whether a key is a name's and not a lockfile's.
func IsNamed(key string) bool { return strings.HasPrefix(key, namePrefix) }

// Offer returns the versions of a name that a recorded command may choose from:
// those of its one source that are not revoked and are old enough.
func (c *Checker) Offer(ctx context.Context, name string) (*ecosystem.Offer, error) {
	source, _, err := c.SourceOf(name)
	if err != nil {
		return nil, err
	}
	return c.Ecosystem.Offer(ctx, c.fetcher.Client, source, name, c.Policy.Limits, func(p manifest.Package) error {
		// With no publish time, the clock starts when the version is chosen.
		if err := c.Repo.Revoked(p); err != nil || p.Published.IsZero() {
			return err
		}
		return c.Policy.JudgeAge(p, c.now)
	})
}

// Admit puts one package through every check, and returns its bytes. No manifest
// opens the store yet, so they are a download of their own, held to the checked digest.
func (c *Checker) Admit(ctx context.Context, name, version string) (*ecosystem.Pin, *os.File, error) {
	pin := c.Ecosystem.Pin(name, version)
	if err := c.checkAll(ctx, []*ecosystem.Pin{pin}, func(int, int) {}); err != nil {
		return nil, nil, cmp.Or(c.history.save(), err)
	}
	c.admitted.Store(pin.PURL, pin)
	file, err := os.CreateTemp("", "provgate-")
	if err != nil {
		return nil, nil, err
	}
	_ = os.Remove(file.Name()) // it lasts while it is open
	err = c.fetcher.Client.Get(ctx, upstream.Request{URL: pin.URL, Limit: c.Policy.Limits.Artifact}, func(body io.Reader) error {
		if err := file.Truncate(0); err != nil {
			return err
		}
		_, err := c.Store.Put(io.TeeReader(body, io.NewOffsetWriter(file, 0)), pin.Digest)
		return err
	})
	if err != nil {
		_ = file.Close()
		return nil, nil, fetch.About(pin.Package, err)
	}
	return pin, file, nil
}

// Recorded returns the request to approve all that was admitted under a name.
func (c *Checker) Recorded(name string, consulted []string) *ecosystem.Request {
	request := &ecosystem.Request{Key: NameKey(name), Name: name}
	c.admitted.Range(func(_, admitted any) bool {
		pin := admitted.(*ecosystem.Pin)
		request.Pins = append(request.Pins, c.Ecosystem.Pin(pin.Name, pin.Version))
		return true
	})
	slices.SortFunc(request.Pins, func(a, b *ecosystem.Pin) int { return strings.Compare(a.PURL, b.PURL) })
	request.Plan = func() ([]byte, error) { return c.Ecosystem.Recorded(request.Pins, consulted) }
	return request
}
