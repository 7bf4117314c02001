package approve

import (
	"context"
	"io"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A citation is a name of the project's own that one of a source's packages depends on.
type citation struct{ name, source string }

// noteCited looks through an artifact that has passed its checks.
func (o *owners) noteCited(pin *ecosystem.Pin, blob io.ReaderAt) {
	citing, cites := o.registry.(ecosystem.Citing)
	if !cites || len(o.private) == 0 {
		return
	}
	for _, name := range citing.Cites(pin, io.NewSectionReader(blob, 0, o.Policy.Limits.Document)) {
		if slices.Contains(o.private, name) {
			o.cited.Store(citation{name, pin.Source}, true)
		}
	}
}

// isKnownAt reports whether a name of the project's own is no secret to a source, which has named it or served it before.
func (o *owners) isKnownAt(name, source string) bool {
	_, cites := o.registry.(ecosystem.Citing)
	_, cited := o.cited.Load(citation{name, source})
	return cited || (cites && o.lastSource(name) == source)
}

// checkCitersFirst checks a name of the project's own only once the packages that may cite it have been read, as a recording does.
func (c *Checker) checkCitersFirst(ctx context.Context, pins []*ecosystem.Pin, progress Progress) error {
	var own, others []*ecosystem.Pin
	for _, pin := range pins {
		if slices.Contains(c.owners.private, pin.Name) {
			own = append(own, pin)
		} else {
			others = append(others, pin)
		}
	}
	if err := c.inspector.checkAll(ctx, others, progress); err != nil || len(own) == 0 {
		return err
	}
	for _, pin := range others {
		blob, err := c.fetcher.Examine(ctx, pin.Package)
		if err != nil {
			return err
		}
		c.owners.noteCited(pin, blob)
		_ = blob.Close()
	}
	return c.inspector.checkAll(ctx, own, progress)
}
