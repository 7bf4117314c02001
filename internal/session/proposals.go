package session

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/trust"
)

// Proposed reports whether err only says that others must sign or publish.
func Proposed(err error) bool { return errors.As(err, new(*trust.Pending)) }

// Propose writes the proposal of a pending change, and says what to do with it. Any other error passes through.
func (s *Session) Propose(name string, err error) error {
	var pending *trust.Pending
	if !errors.As(err, &pending) {
		return err
	}
	file := filepath.Join(s.Dirs.Proposals(), statedir.Name(string(pending.Proposal))[:12]+".json")
	if s.Proposal != "" {
		// A project with several lockfiles has a proposal for each.
		file, s.Proposal = s.locate(s.Proposal), strings.TrimSuffix(s.Proposal, ".json")+"+.json"
	}
	if err := durable.WriteFile(file, pending.Proposal, 0o644); err != nil {
		return err
	}
	refusal := problem.Refuse("%s for now: %w", name, pending)
	if pending.Missing > 0 {
		return refusal.Hint("pass the proposal on; in a checkout of this project, an approver runs: %s", problem.Command("trust", "sign", file))
	}
	return refusal.Hint("pass the proposal on; whoever has the online key runs: %s", problem.Command("trust", "publish", file))
}

// Publish takes proposals that have all their signatures, and publishes them in one step.
func (s *Session) Publish(files ...string) (err error) {
	proposals := map[string][]byte{}
	for _, file := range files {
		if proposals[file], err = s.ReadDocument(file); err != nil {
			return problem.Fail("%s: %w", file, err)
		}
	}
	return s.Adopt(s.Repo.Publish(proposals))
}
