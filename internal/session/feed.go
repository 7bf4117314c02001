package session

import (
	"path/filepath"

	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/statedir"
)

// Feed returns the advisories that the policy names, or nil. Nothing is read until they are asked for.
func Feed(s *Session) *osv.Feed { return FeedOf(s, s.Policy) }

// FeedOf is Feed for a policy that is newer than the session's.
func FeedOf(s *Session, signed *policy.Policy) *osv.Feed {
	cache := filepath.Join(s.Dirs.Advisories(), statedir.Name(signed.OSV))
	return osv.Open(osv.Place{Location: signed.OSV, Cache: cache, Offline: s.Offline}, s.UI.Notice)
}
