package report

import (
	"context"

	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

// An Audit says what the policy's feed has on all that is approved.
type Audit struct {
	Location string      `json:"location"`
	Feed     osv.Summary `json:"feed"`
	session.Survey
}

// Audited holds every approval that stands against the feed.
func Audited(ctx context.Context, s *session.Session) (Audit, error) {
	if s.Repo != nil {
		if err := s.CatchUp(); err != nil {
			return Audit{}, err
		}
	}
	feed := session.Feed(s)
	if feed == nil {
		return Audit{}, problem.Fail("nothing was checked: the policy names no feed of advisories").
			Hint("run provgate policy edit, and add a block: advisories { osv = \"URL\" }").
			Hint("URL is the address, or the absolute path, of OSV records such as an all.zip")
	}
	index, err := feed.Index(ctx)
	if err != nil {
		return Audit{}, err
	}
	survey, err := session.Affected(s, index)
	return Audit{Location: s.Policy.OSV, Feed: index.Summary(), Survey: survey}, err
}

// Judge refuses if a package that is not revoked has an advisory of one of osv.Levels, or a worse one.
func (a Audit) Judge(level string) error {
	count := 0
	for _, f := range a.Findings {
		if !f.Revoked && f.Advisories[0].Reaches(level) {
			count++
		}
	}
	if count == 0 {
		return nil
	}
	refusal := problem.Refuse("%s with an advisory at or above the level %q", text.Count(count, "approved package"), level)
	return refusal.Hint("provgate trust renew revokes malware, and provgate revoke PURL any other package")
}
