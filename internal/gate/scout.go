package gate

import (
	"cmp"
	"net/http"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

// recognise gives a refusal a better reason if the request shows its host to be a registry. A network grant would let that
// registry's packages in unchecked.
func recognise(services []Service, to policy.Endpoint, r *http.Request, refusal error) error {
	for _, registry := range services {
		if scout, is := registry.Ecosystem.(ecosystem.Scout); is && isRead(r) {
			refusal = cmp.Or(scout.Recognise(to.String()+r.URL.Path, registry.Mirrored), refusal)
		}
	}
	return refusal
}
