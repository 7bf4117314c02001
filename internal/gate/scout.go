package gate

import (
	"net/http"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

// admitRequest is admit, with a better reason for a request that shows its host to be a registry. A network grant would
// let that registry's packages in unchecked.
func (g *Gate) admitRequest(caller Caller, to policy.Endpoint, r *http.Request) (private bool, err error) {
	if private, err = g.decide(caller, to); err == nil {
		return private, nil
	}
	for _, registry := range g.Services {
		if scout, is := registry.Ecosystem.(ecosystem.Scout); is && isRead(r) {
			if reason := scout.Recognise(to.String()+r.URL.Path, registry.Mirrored); reason != nil {
				err = reason
			}
		}
	}
	caller.RefusedConnection(to.String(), err)
	return false, err
}
