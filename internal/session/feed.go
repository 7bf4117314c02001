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
	return osv.Open(placeOf(s, signed), s.UI.Notice)
}

// FeedAtHand is Feed for those who only run what is approved. It contacts nobody, and says nothing.
func FeedAtHand(s *Session) *osv.Feed {
	offline := *s
	offline.Offline = true
	return osv.Open(placeOf(&offline, s.Policy), func(string, ...any) {})
}

func placeOf(s *Session, signed *policy.Policy) osv.Place {
	cache := filepath.Join(s.Dirs.Advisories(), statedir.Name(signed.OSV))
	return osv.Place{Location: signed.OSV, Cache: cache, Offline: s.Offline}
}
