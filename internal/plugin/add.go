package plugin

import (
	"bytes"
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
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// An addition is a plugin on its way in.
type addition struct {
	session *session.Session
	name    string
	consent bool
	block   policy.Plugin
	// grants are proposed for the block, and agreed to with the plugin.
	grants []string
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
func Add(ctx context.Context, s *session.Session, name string, source Source, consent bool) (Listed, error) {
	return add(ctx, s, name, source, nil, consent)
}

func add(ctx context.Context, outer *session.Session, name string, source Source, grants []string, consent bool) (added Listed, err error) {
	s := outer.In(ecosystem.PluginDir, ecosystem.PluginDir)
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
	a := &addition{session: s, name: name, grants: grants, consent: consent, work: work}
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
	return describe(s, name), outer.Adopt(s.Repo, nil) // the next addition starts from this one's policy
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

// satisfies reports whether a block takes an artifact as it stands, or will once it is bound.
func satisfies(s *session.Session, block policy.Plugin, artifact manifest.Package) bool {
	if len(block.Binding()) == 0 {
		return isRebuilt(s, block.Rebuilds, artifact)
	}
	return judge(s, block, artifact) == nil
}

func isRebuilt(s *session.Session, demand policy.RebuildDemand, artifact manifest.Package) bool {
	evidence, err := trust.StandingEvidence(s.Repo, artifact.Evidence)
	return err == nil && demand.Met(evidence)
}

// decide shows all that would be signed, asks once, and signs it.
func (a *addition) decide() error {
	a.Signers = signersOf(a.artifact)
	for _, change := range a.changes {
		a.session.UI.ShowChange(change)
	}
	a.showPlugin()
	_, hasBlock := a.session.Policy.Plugin(a.name)
	binding := len(a.block.Binding()) == 0
	granted := a.block.Granted()
	proposed, err := a.editBlock(a.session.PolicyText())
	if err != nil {
		return err
	}
	a.showBlock(hasBlock, binding, granted)
	edited := !bytes.Equal(proposed, a.session.PolicyText())
	unchanged := !edited && len(a.unsigned) == 0 && a.earlier.Source == a.Source
	switch {
	case a.consent || unchanged:
	case !a.session.UI.Interactive():
		return problem.Refuse("plugin %q: there is no terminal to ask on", a.name).Hint("to add it unasked, add --yes")
	case !a.session.UI.Confirm(fmt.Sprintf("Add %s?", a.name)):
		return problem.Refuse("plugin %q: you did not agree to it", a.name)
	}
	if edited {
		// The edit is made again, since the user may have allowed something else meanwhile.
		if _, err := admit.EditPolicy(a.session, a.editBlock); err != nil {
			return problem.Fail("the block for plugin %q was not signed: %w", a.name, err).
				Hint("whoever has the policy key can add the plugin first")
		}
	}
	return admit.SignAll(a.session, a.unsigned)
}

// editBlock returns a policy in which the plugin's block is bound and has the proposed grants, if that block takes the artifact.
// It never binds a block that is bound: its grants would pass to whatever took the name.
func (a *addition) editBlock(text []byte) (_ []byte, err error) {
	if err := a.readBlock(text); err != nil {
		return nil, err
	}
	if len(a.block.Binding()) == 0 {
		if text, err = policy.BindPlugin(text, a.name, a.bindKey, a.bindValue); err != nil {
			return nil, err
		}
	}
	for _, grant := range a.grants {
		if text, err = policy.Allow(text, grant, policy.Scope{Plugin: a.name}); err != nil {
			return nil, err
		}
	}
	if err := a.readBlock(text); err != nil {
		return nil, err
	}
	return text, judge(a.session, a.block, a.artifact)
}

func (a *addition) readBlock(text []byte) error {
	parsed, err := policy.Parse("sandbox.hcl", text)
	if err == nil {
		a.block, _ = parsed.Plugin(a.name)
	}
	return err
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
