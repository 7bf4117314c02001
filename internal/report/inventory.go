package report

import (
	"context"
	"errors"
	"slices"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// An Inventory is what was approved for one lockfile or name. It may have been
// revoked since, which is just when people ask what is in it.
type Inventory struct {
	*manifest.Manifest
	// Dependencies maps each release's purl, and "" for the project, to those it needs.
	Dependencies map[string][]string
}

// Inventories returns those of the project's lockfiles, or that of a recorded name.
func Inventories(ctx context.Context, s *session.Session, name string) (inventories []Inventory, err error) {
	keys := []string{approve.NameKey(name)}
	if name == "" {
		if err := admit.CoverProject(ctx, s); err != nil {
			return nil, err
		}
		if keys, err = s.LockfileKeys(); err != nil {
			return nil, err
		}
	}
	for _, key := range keys {
		var inventory Inventory
		err = trust.ErrNotFound
		if s.Repo != nil {
			inventory.Manifest, err = s.Repo.Approved(key)
		}
		if errors.Is(err, trust.ErrNotFound) {
			return nil, problem.Refuse("to report on packages that are not approved").Hint("to review them: provgate approve")
		}
		if err != nil {
			return nil, err
		}
		eco, err := all.Named(inventory.Ecosystem)
		if err == nil {
			inventory.Dependencies, err = eco.Dependencies(inventory.Plan)
		}
		if err != nil {
			return nil, err
		}
		inventory.Packages = slices.DeleteFunc(inventory.Packages, func(p manifest.Package) bool { return p.Metadata })
		inventories = append(inventories, inventory)
	}
	return inventories, nil
}
