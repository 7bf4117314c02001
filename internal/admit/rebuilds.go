package admit

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

// Rebuilds returns a package's evidence with that of the links on this machine added.
// If those do not meet the demand, it first takes what colleagues have left in the queue.
func Rebuilds(ctx context.Context, s *session.Session, pkg manifest.Package, demand policy.RebuildDemand) ([]manifest.Evidence, error) {
	evidence, err := withKeptRebuilds(s, pkg)
	if err != nil || demand.Count == 0 {
		return evidence, err
	}
	standing, err := trust.StandingEvidence(s.Repo, evidence)
	if err != nil || demand.Met(standing) {
		return evidence, err
	}
	if err := fetchRebuilds(ctx, s, pkg.Digest); err != nil {
		return nil, problem.Fail("looking for rebuilds of %s: %w", pkg, err)
	}
	return withKeptRebuilds(s, pkg)
}

func withKeptRebuilds(s *session.Session, pkg manifest.Package) ([]manifest.Evidence, error) {
	evidence := slices.Clip(pkg.Evidence)
	kept, err := verify.Rebuilds(s, pkg.Digest)
	for _, e := range kept {
		if !slices.Contains(evidence, e) {
			evidence = append(evidence, e)
		}
	}
	return evidence, err
}

func sharesRebuilds(s *session.Session) bool { return queueOf(s) != "" && !s.Offline }

func fetchRebuilds(ctx context.Context, s *session.Session, artifact manifest.Digest) error {
	if !sharesRebuilds(s) {
		return nil
	}
	q, err := OpenQueue(s)
	if err != nil {
		return err
	}
	links, err := q.Rebuilds(ctx, artifact)
	for _, link := range links {
		err = errors.Join(err, verify.Receive(s, link))
	}
	return err
}

// ShareRebuilds is SendRebuilds where a failure is only a warning: the links count here anyway.
func ShareRebuilds(ctx context.Context, s *session.Session, artifact manifest.Digest) {
	if err := SendRebuilds(ctx, s, artifact); err != nil {
		s.UI.Notice("warning: a rebuild could not be shared with the team: %v", err)
	}
}

// SendRebuilds leaves this machine's links for an artifact in the team's queue, if there is one.
// The builder's goes too, since it shows whose rebuild is not independent.
func SendRebuilds(ctx context.Context, s *session.Session, artifact manifest.Digest) error {
	if !sharesRebuilds(s) {
		return nil
	}
	q, openErr := OpenQueue(s)
	links, readErr := verify.KeptLinks(s, artifact)
	err := errors.Join(openErr, readErr)
	for _, link := range links {
		if err == nil {
			err = q.AddRebuild(ctx, link.Raw, link.Digests)
		}
	}
	return err
}

// VetRebuild is a [queue.VetRebuild]. It takes a link only as provgate writes it, so that nobody can make many of one signature.
func VetRebuild(repo *trust.Repository, raw []byte) []manifest.Digest {
	link, _ := verify.ReadLink(repo, raw) // what cannot be checked is kept out
	if link == nil || !bytes.Equal(link.Raw, raw) {
		return nil
	}
	return link.Digests
}

func rebuiltIn(m *manifest.Manifest) []manifest.Package {
	return slices.DeleteFunc(slices.Clone(m.Packages), func(pkg manifest.Package) bool {
		_, rebuilt := pkg.Find(manifest.Rebuilt)
		return !rebuilt
	})
}

// carryRebuilds gives a proposal that goes to a file the links that its signers will need.
func carryRebuilds(s *session.Session, pending *trust.Pending, m *manifest.Manifest) error {
	var carried []string
	for _, pkg := range rebuiltIn(m) {
		links, err := verify.KeptLinks(s, pkg.Digest)
		if err != nil {
			return err
		}
		for _, link := range links {
			carried = append(carried, string(link.Raw))
		}
	}
	return pending.Carry(carried)
}

// receiveRebuilds verifies and keeps the links that a proposal carries. For a rebuild that it claims beyond those, it asks the queue.
// The proposal's own word for a rebuild is never taken.
func receiveRebuilds(ctx context.Context, s *session.Session, proposal []byte, proposed *manifest.Manifest) error {
	for _, link := range trust.CarriedRebuilds(proposal) {
		if err := verify.Receive(s, []byte(link)); err != nil {
			return err
		}
	}
	for _, pkg := range rebuiltIn(proposed) {
		if _, err := manifest.ParseDigest(string(pkg.Digest)); err != nil {
			return differs("the digest of " + pkg.String())
		}
		kept, err := verify.Rebuilds(s, pkg.Digest)
		if err != nil {
			return err
		}
		isUnknown := func(e manifest.Evidence) bool { return e.Kind == manifest.Rebuilt && !slices.Contains(kept, e) }
		if !slices.ContainsFunc(pkg.Evidence, isUnknown) {
			continue
		}
		// An earlier approval may have it, and otherwise the comparison fails.
		if err := fetchRebuilds(ctx, s, pkg.Digest); err != nil {
			s.UI.Notice("warning: looking for the rebuilds that the proposal names: %v", err)
			break
		}
	}
	return nil
}

// lacksRebuilds reports whether this machine has a link that the approval under a key does not record.
// lookup is the error of looking that key up: approving again must not bury a revocation.
func lacksRebuilds(s *session.Session, key string, lookup error) bool {
	if key == "" || (lookup != nil && !problem.Refused(lookup)) || errors.Is(lookup, policy.ErrRevoked) {
		return false
	}
	approved, err := s.Repo.Approved(key)
	return err == nil && slices.ContainsFunc(approved.Packages, func(pkg manifest.Package) bool {
		evidence, err := withKeptRebuilds(s, pkg)
		return err == nil && len(evidence) > len(pkg.Evidence)
	})
}
