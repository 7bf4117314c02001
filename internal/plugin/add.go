package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// An addition is a plugin on its way in.
type addition struct {
	session *session.Session
	name    string
	consent bool
	block   policy.Plugin
	// earlier is what has the name so far. Its source is empty if nothing has.
	earlier record
	work    string

	// Examining the source sets the rest.
	record
	artifact manifest.Package
	// bindKey and bindValue are the line for a block that binds nothing.
	bindKey, bindValue string
	staged             string
	unsigned           []*admit.Candidate
	changes            []approve.Change
}

// Add examines a source, shows what it is and wishes for, and given consent signs what is missing and installs it.
func Add(ctx context.Context, s *session.Session, name string, source Source, consent bool) (added Listed, err error) {
	s = s.In(ecosystem.PluginDir, ecosystem.PluginDir)
	if err := durable.Format(s.Dirs.Plugins(), formatVersion); err != nil {
		return added, err
	}
	if err := s.CatchUp(); err != nil {
		return added, err
	}
	work, discard, err := s.Throwaway()
	if err != nil {
		return added, err
	}
	defer discard()
	a := &addition{session: s, name: name, consent: consent, work: work}
	a.block, _ = s.Policy.Plugin(name)
	a.earlier, _ = readRecord(s, name) // a damaged one is replaced
	if err := a.examine(ctx, source); err != nil {
		return added, err
	}
	if err := a.decide(); err != nil {
		return added, err
	}
	if err := a.install(ctx); err != nil {
		return added, err
	}
	return describe(s, name), nil
}

func (a *addition) examine(ctx context.Context, source Source) error {
	if source.image != "" {
		return a.examineImage(ctx, source.image)
	}
	hold, err := a.session.Store.Hold() // while unpacked files are read
	if err != nil {
		return err
	}
	defer hold.Close()
	if source.archive != "" {
		return a.examineArchive(ctx, source.archive)
	}
	return a.examineRelease(ctx, source.release)
}

// satisfies reports whether the block takes an artifact as it stands, or has yet to be bound.
func (a *addition) satisfies(artifact manifest.Package) bool {
	return len(a.block.Binding()) == 0 || judge(a.session, a.block, artifact) == nil
}

// decide never changes a block that is bound: its grants would pass to whatever took the name.
func (a *addition) decide() (err error) {
	a.Signers = signersOf(a.artifact)
	for _, change := range a.changes {
		a.session.UI.ShowChange(change)
	}
	a.showPlugin()
	_, hasBlock := a.session.Policy.Plugin(a.name)
	var bound []byte
	if len(a.block.Binding()) == 0 {
		if bound, err = policy.BindPlugin(a.session.PolicyText(), a.name, a.bindKey, a.bindValue); err != nil {
			return err
		}
		proposed, err := policy.Parse("sandbox.hcl", bound)
		if err != nil {
			return err
		}
		a.block, _ = proposed.Plugin(a.name)
	}
	if err := judge(a.session, a.block, a.artifact); err != nil {
		return err
	}
	a.showBlock(hasBlock, bound != nil)
	unchanged := bound == nil && len(a.unsigned) == 0 && a.earlier.Source == a.Source
	switch {
	case a.consent || unchanged:
	case !a.session.UI.Interactive():
		return problem.Refuse("plugin %q: there is no terminal to ask on", a.name).Hint("to add it unasked, add --yes")
	case !a.session.UI.Confirm(fmt.Sprintf("Add %s?", a.name)):
		return problem.Refuse("plugin %q: you did not agree to it", a.name)
	}
	if bound != nil {
		if _, err := admit.ApplyPolicy(a.session, bound); err != nil {
			return problem.Fail("the block for plugin %q was not signed: %w", a.name, err).
				Hint("whoever has the policy key can add the plugin first")
		}
	}
	return admit.SignAll(a.session, a.unsigned)
}

// install goes the way of a run, so that what is added is known to be ready.
func (a *addition) install(ctx context.Context) error {
	prepared, err := restore(ctx, a.session, a.name, a.Source, a.staged)
	if err != nil {
		return err
	}
	defer prepared.Close()
	if _, err := prepared.entry(nil); err != nil { // it may have no program to start
		return err
	}
	return writeRecord(a.session, a.name, a.record, a.staged)
}

// buried returns the error of a lookup that approving anew must not hide. A revoked package is checked again anyway.
func (a *addition) buried(key string, lookup error) error {
	if !errors.Is(lookup, policy.ErrRevoked) {
		return nil
	}
	if was, err := a.session.Repo.Approved(key); err == nil &&
		slices.ContainsFunc(was.Packages, func(p manifest.Package) bool { return a.session.Repo.Revoked(p) != nil }) {
		return nil
	}
	return lookup
}
