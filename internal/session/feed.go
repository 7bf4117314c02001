package session

import (
	"path/filepath"

	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/statedir"
)

// Feed returns the advisories that the policy names, or nil. Nothing is read until they are asked for.
func Feed(s *Session) *osv.Feed {
	cache := filepath.Join(s.Dirs.Advisories(), statedir.Name(s.Policy.OSV))
	return osv.Open(osv.Place{Location: s.Policy.OSV, Cache: cache, Offline: s.Offline}, s.UI.Notice)
}
