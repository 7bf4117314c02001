package mirror

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
)

// tellingPatience is the most that a source delays the index of a mirror that takes no requests.
const tellingPatience = 3 * time.Second

// telling is the catalog of a mirror that neither admits nor queues. It serves what is approved, and its indexes mention
// the other versions, so that a client prints why it cannot have one. Only a name that is approved is sent to a source.
type telling struct {
	gate.Catalog
	visit *visit
}

func (t telling) Index(ctx context.Context, ask ecosystem.Ask) (ecosystem.Document, error) {
	approved, err := t.Catalog.Index(ctx, ask)
	eco := t.visit.exchange.section.Ecosystem
	desk := t.visit.desk
	if err != nil || ask.File != "" || desk.template.Offline || !slices.Contains(eco.Traits().Mirror.Told, ask.Tool) {
		return approved, err
	}
	// Such a mirror may have no way to its sources at all, and must not wait for them at each request.
	if failed, has := desk.outOfReach.Load(eco.Name()); has && time.Since(failed.(time.Time)) < shiftLength {
		return approved, nil
	}
	patient, cancel := context.WithTimeout(ctx, tellingPatience)
	defer cancel()
	widened, err := t.visit.widen(patient, ask, approved, nil)
	if err == nil {
		return widened, nil
	}
	if ctx.Err() == nil && !problem.Refused(err) && !errors.Is(err, upstream.ErrNotFound) && !errors.As(err, new(*tooOften)) {
		desk.outOfReach.Store(eco.Name(), time.Now())
	}
	return approved, nil
}
