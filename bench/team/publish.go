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
	root, err := s.foundTeam(ctx, count)
	if err != nil {
		return err
	}
	err = inTurn(
		s.provgate(ctx, "member", "trust", "follow", s.path("published"), "--root", string(root)),
		s.provgate(ctx, "member", "run", "--", "grep", "-q", packageName+"@1.0.0", "node_modules/"+packageName+"/index.js"),
	)
	if err != nil || !covered {
		return err
	}
	return s.addCovered(ctx)
}

// foundTeam approves the project, publishes count manifests in all, and returns the digest of the first root.
func (s *site) foundTeam(ctx context.Context, count int) (manifest.Digest, error) {
	err := inTurn(s.provgate(ctx, "admin", "trust", "init", s.path("published")), s.provgate(ctx, "admin", "approve", "--yes"))
	if err != nil {
		return "", err
	}
	// Without the online key, approving gives a proposal.
	repo, err := s.openHolding("approver")
	if err == nil && count > 1 {
		err = s.publishCopies(ctx, repo, count-1)
	}
	if err == nil {
		repo, err = repo.Update()
	}
	if err != nil {
		return "", err
	}
	keys, keysErr := repo.Keys()
	status, statusErr := repo.Status()
	if err := errors.Join(keysErr, statusErr); err != nil {
		return "", err
	}
	if len(keys) != count {
		return "", fmt.Errorf("%d manifests are published, not %d", len(keys), count)
	}
	return status.Root, nil
}

// openHolding opens the admin's copy of the repository with the keys of those roles alone.
func (s *site) openHolding(roles ...string) (*trust.Repository, error) {
	return trust.OpenWith(s.path("admin/team"), trust.Options{Keys: func() (signers []crypto.Signer, err error) {
		for _, role := range roles {
			key, err := keyring.Open(s.path("admin/keys/" + role + ".key"))
			if err != nil {
				return nil, err
			}
			signers = append(signers, key)
		}
		return signers, nil
	}})
}

// publishRevocations revokes releases that no project has, as a feed of malicious packages would.
func (s *site) publishRevocations(count int) error {
	revocations := map[string]string{}
	for i := range count {
		revocations[fmt.Sprintf("pkg:npm/malicious-%d@1.0.0", i)] = fmt.Sprint("MAL-2026-", i)
	}
	repo, err := s.openHolding("approver", "online")
	if err == nil {
		_, err = repo.Revoke(revocations, nil)
	}
	return err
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
