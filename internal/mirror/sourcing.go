package mirror

import (
	"encoding/json"
	"maps"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/upstream"
)

// tellSources lets a client's provgate approve from the mirror's sources, as if the mirror were not there.
// Anything beyond a default source that is public takes a token, since a pattern may give private names away.
func (s *section) tellSources(e *exchange) {
	told := ecosystem.Sourcing{Version: 1, Sources: maps.Clone(s.config.User), Pooled: s.config.Pooled, Settings: map[string]string{}}
	told.Sources[ecosystem.EveryName] = s.usual
	e.private = len(told.Sources) > 1 || len(told.Pooled) > 0 || (s.usual != s.config.Public && s.isPrivateSource(s.usual))
	for setting, isPrivate := range s.Ecosystem.Traits().Mirror.Sourced {
		told.Settings[setting] = s.config.Settings[setting]
		e.private = e.private || (isPrivate && told.Settings[setting] != "")
	}
	if e.admitted() {
		e.Header().Set("Content-Type", upstream.JSON)
		_ = json.NewEncoder(e).Encode(told) // a client that left needs no answer
	}
}
