package session

import (
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// Adopt moves the session to the state that opening or publishing returned.
func (s *Session) Adopt(repo *trust.Repository, err error) error {
	if err != nil {
		return err
	}
	s.Repo = repo
	return s.readPolicy()
}

func (s *Session) readPolicy() (err error) {
	if s.Policy, err = policy.Parse("sandbox.hcl", s.PolicyText()); err == nil {
		s.Sources.Policy = s.Policy
	}
	return err
}

// PolicyText returns the signed policy, or the built-in one if nothing is signed yet.
func (s *Session) PolicyText() []byte {
	if s.Repo == nil {
		return []byte(policy.BuiltIn)
	}
	return s.Repo.Policy()
}

// CatchUp asks a team's repository for news, once. If it is out of reach, what is cached serves.
func (s *Session) CatchUp() error {
	if !s.Repo.Team() || s.Offline || s.CaughtUp {
		return nil
	}
	s.CaughtUp = true
	if err := s.Adopt(s.Repo.Update()); problem.Refused(err) {
		return err
	}
	return nil
}

// Accepted returns the manifest with that key, if it is approved and today's policy and revocations accept it.
// For one that is missing, a team's repository is asked again: it may have been approved a minute ago.
func (s *Session) Accepted(key string) (*manifest.Verified, error) {
	verified, err := s.Repo.Manifest(key)
	if !s.Unapproved(err) || !s.Repo.Team() {
		return verified, err
	}
	if err := s.CatchUp(); err != nil {
		return nil, err
	}
	return s.Repo.Manifest(key)
}
