package session

import (
	"errors"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/tufrepo"
)

// Named returns the manifest that was recorded under a name.
func (s *Session) Named(name string) (Approval, error) {
	verified, err := s.Repo.Manifest(approve.NameKey(name))
	if errors.Is(err, tufrepo.ErrNotFound) {
		return Approval{}, problem.Refuse("the manifest %q: none is approved under that name", name).
			Hint("to record one: %s -- COMMAND", problem.Command("approve", "--manifest", name))
	}
	if err != nil {
		return Approval{}, err
	}
	eco, err := all.Named(verified.Summary().Ecosystem)
	return Approval{Lockfile: ecosystem.Lockfile{Ecosystem: eco, Root: s.Project.Root, Dir: s.Project.Dir}, Manifest: verified}, err
}
