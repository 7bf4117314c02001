package admit

import (
	"context"
	"encoding/json"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
)

// MirrorChecker returns the checks that a mirror's requests share. Unless it admits, they put no root for evidence in the repository.
func MirrorChecker(s *session.Session, eco ecosystem.Ecosystem, admits bool) (*approve.Checker, error) {
	dir := s.Project.Dir
	return newChecker(s, ecosystem.Lockfile{Ecosystem: eco, Dir: dir}, approve.Options{FilesDir: dir, SignsNothing: !admits})
}

// SignUnasked returns the proposal for a [Release], with one signature. No person has seen it: the policy's admit is the consent.
func SignUnasked(s *session.Session, c *Candidate) ([]byte, error) {
	if len(c.manifest.Packages) != 1 || !s.Policy.Approval.Admits(c.manifest.Packages[0].PURL) {
		return nil, problem.Refuse("to admit %s: the policy's admit does not match it", c.manifest.Name)
	}
	return trust.SignOnce(s.Repo, &c.manifest)
}

// PassOn puts such a proposal in a queue, and returns its id.
func PassOn(ctx context.Context, q *queue.Queue, proposal []byte) (id string, err error) {
	bare, links, err := trust.Unlink(proposal)
	if err != nil {
		return "", err
	}
	encoded, err := json.Marshal(envelope{Proposal: bare})
	if err != nil {
		return "", err
	}
	return q.Add(ctx, encoded, links...)
}
