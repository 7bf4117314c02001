package run

import (
	"context"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/materialize"
	"github.com/provgate/provgate/snapshots"
)

// A Tree is a snapshot with the place where it belongs.
type Tree struct {
	*snapshots.Snapshot
	eco     ecosystem.Ecosystem
	dir     string // of the lockfile
	mounted []string
	skipped []skip
	sealed  bool // install scripts have shaped it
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

// Prepare returns the snapshot that a run of an approval mounts: the packages as
// published, or what the allowed install scripts have made of them.
func Prepare(ctx context.Context, s *session.Session, a session.Approval, profile policy.Profile, rehash bool) (*Tree, error) {
	base, err := s.Snapshot(ctx, a, profile.Scratch, rehash)
	if err != nil {
		return nil, err
	}
	t := &Tree{Snapshot: base, eco: a.Ecosystem, dir: a.Dir}
	scripts, err := t.chooseScripts(s, a, profile)
	if err == nil && len(scripts.packages) == 0 && scripts.own == nil {
		return t, nil
	}
	defer base.Close()
	if err != nil {
		return nil, err
	}
	t.Snapshot, err = scripts.seal(rehash)
	t.sealed = true
	return t, err
}

func (t *Tree) chooseScripts(s *session.Session, a session.Approval, profile policy.Profile) (*scripts, error) {
	chosen := &scripts{Session: s, approval: a, base: t.Snapshot}
	scripted, err := materialize.Scripted(t.Snapshot)
	if err != nil {
		return nil, err
	}
	for _, purl := range scripted {
		if s.Policy.AllowsScripts(purl) {
			chosen.packages = append(chosen.packages, purl)
		} else {
			t.skipped = append(t.skipped, skippedScript(purl))
		}
	}
	own, err := a.Ecosystem.OwnScripts(a.Dir)
	if err != nil || own == nil {
		return chosen, err
	}
	if !profile.Grants(policy.Scripts, policy.OwnScripts) {
		reason := problem.Fail("the project's own %s script did not run", strings.Join(own.Steps, " and "))
		t.skipped = append(t.skipped, skip{policy.OwnScripts, reason.Allow(policy.Scripts + ":" + policy.OwnScripts)})
		return chosen, nil
	}
	chosen.own = own
	chosen.inputs, err = readInputs(a.Dir, append(own.Inputs, profile.Values(policy.ScriptInput)...), s.Policy.Limits.Document)
	return chosen, err
}
