package approve

import (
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
