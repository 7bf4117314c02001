//go:build linux

package main

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"strconv"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// publish leaves a team's repository with count manifests, and a member who has run the project once.
// With covered, the member has run two more.
func publish(ctx context.Context, dir string, count int, covered bool) error {
	s, err := newSite(dir)
	if err != nil {
		return err
	}
	defer s.registry.Close()
	if err := inTurn(s.provgate(ctx, "admin", "trust", "init", s.path("published")),
		s.provgate(ctx, "admin", "approve", "--yes")); err != nil {
		return err
	}
	// Without the online key, approving gives a proposal.
	repo, err := trust.OpenWith(s.path("admin/team"), trust.Options{Keys: func() ([]crypto.Signer, error) {
		key, err := keyring.Open(s.path("admin/keys/approver.key"))
		return []crypto.Signer{key}, err
	}})
	if err != nil {
		return err
	}
	if count > 1 {
		if err := s.publishCopies(ctx, repo, count-1); err != nil {
			return err
		}
	}
	if repo, err = repo.Update(); err != nil {
		return err
	}
	keys, keysErr := repo.Keys()
	status, statusErr := repo.Status()
	if err := errors.Join(keysErr, statusErr); err != nil {
		return err
	}
	if len(keys) != count {
		return fmt.Errorf("%d manifests are published, not %d", len(keys), count)
	}
	err = inTurn(
		s.provgate(ctx, "member", "trust", "follow", s.path("published"), "--root", string(status.Root)),
		s.provgate(ctx, "member", "run", "--", "grep", "-q", packageName+"@1.0.0", "node_modules/"+packageName+"/index.js"),
	)
	if err != nil || !covered {
		return err
	}
	return s.addCovered(ctx)
}

// publishCopies signs the project's manifest under other keys and names.
func (s *site) publishCopies(ctx context.Context, repo *trust.Repository, count int) error {
	m, err := onlyManifest(repo)
	if err != nil {
		return err
	}
	cmd := s.provgate(ctx, "admin", "trust", "publish")
	cmd.Dir = s.path("proposals")
	for i := range count {
		m.Name = strconv.Itoa(i)
		m.Key = m.Ecosystem + "-" + manifest.Sum([]byte(m.Name)).Hex()
		var pending *trust.Pending
		if _, err := repo.Approve(m); !errors.As(err, &pending) {
			return errors.Join(errors.New("approving gave no proposal"), err)
		}
		if err := s.write("proposals/"+m.Name, string(pending.Proposal)); err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, m.Name)
	}
	return inTurn(cmd)
}
