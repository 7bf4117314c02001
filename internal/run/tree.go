package run

import (
	"context"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/snapshots"
)

// A Tree is a snapshot with the place where it belongs.
type Tree struct {
	*snapshots.Snapshot
	eco     ecosystem.Ecosystem
	dir     string // of the lockfile
	mounted []string
	skipped []skip
}

// A skip is an install script that did not run.
type skip struct {
	subject string
	reason  error
}

func skippedScript(purl string) skip {
	id := policy.Identify(purl)
	return skip{purl, problem.Fail("the install script of %s did not run", id.Name).Allow("scripts:" + id.String())}
}

// Skipped says which install scripts did not run.
func (t *Tree) Skipped() (reasons []error) {
	for _, skipped := range t.skipped {
		reasons = append(reasons, skipped.reason)
	}
	return reasons
}

// Prepare returns the snapshot that a run of an approval mounts.
func Prepare(ctx context.Context, s *session.Session, a session.Approval, profile policy.Profile, rehash bool) (*Tree, error) {
	snapshot, err := s.Snapshot(ctx, a, profile.Scratch, rehash)
	if err != nil {
		return nil, err
	}
	t := &Tree{Snapshot: snapshot, eco: a.Ecosystem, dir: a.Dir}
	for _, purl := range a.Manifest.Summary().Scripted {
		t.skipped = append(t.skipped, skippedScript(purl))
	}
	return t, nil
}
