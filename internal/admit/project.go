package admit

import (
	"context"
	"errors"
	"slices"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// A Wish says how to deal with the lockfiles that have no approval.
type Wish struct {
	// Consent says that the user has agreed beforehand, with --yes or --approve.
	Consent bool
	// Afresh resolves a project that keeps no lockfile again, though it is approved, and records the rebuilds that an approval lacks.
	Afresh bool
	// Own gives a lockfile an approval of its own, though others cover it.
	Own bool
	// Beside, if set, returns more to ask about in the same question, given the lockfiles. They are left out of the result.
	Beside func(Wish, []ecosystem.Lockfile) []ecosystem.Lockfile
}

// Approvals is what has become of a project's lockfiles.
type Approvals struct {
	// Approved keeps their order.
	Approved []session.Approval
	// Unrecorded are those that only a recorded command can approve.
	Unrecorded []ecosystem.Lockfile
	// Passed are those that have no approval, and that the command can do without.
	Passed []ecosystem.Lockfile
}

// A pending lockfile has passed its checks, and awaits the one question that is asked about them all.
type pending struct {
	slot      int
	lock      ecosystem.Lockfile
	candidate *Candidate
}

// A round approves the lockfiles of one command.
type round struct {
	Wish
	Approvals
	session *session.Session
	// slots has an entry for each lockfile, with no manifest for those that the command goes without.
	slots   []session.Approval
	pending []pending
}

// Project returns a verified manifest for each lockfile that it can. Those that need approval are checked, shown
// together, and signed if consent is given in the wish or on the terminal.
func Project(ctx context.Context, s *session.Session, lockfiles []ecosystem.Lockfile, wish Wish) (Approvals, error) {
	r := &round{Wish: wish, session: s}
	own := len(lockfiles)
	if wish.Beside != nil {
		lockfiles = slices.Concat(lockfiles, wish.Beside(wish, lockfiles))
	}
	for slot, lock := range lockfiles {
		r.slots = append(r.slots, session.Approval{Lockfile: lock})
		if err := r.consider(ctx, slot); err != nil && !s.LeaveOut(lock, err) {
			return Approvals{}, err
		}
	}
	err := r.settle()
	r.Approved = slices.DeleteFunc(r.slots[:own], func(a session.Approval) bool { return a.Manifest == nil })
	return r.Approvals, err
}

func (r *round) consider(ctx context.Context, slot int) error {
	s := r.session
	lock := r.slots[slot].Lockfile
	read := &reading{lock: lock}
	key, verified, err := r.lookup(ctx, read)
	r.slots[slot].Manifest = verified
	afresh := err == nil && (r.Afresh && (lock.Declared || lock.Standalone) || r.Own && trust.IsCovered(s.Repo, key))
	afresh = afresh || (r.Afresh && lacksRebuilds(s, key, err))
	switch {
	case !afresh && !needsApproval(s, key, err, r.Consent):
		return err
	case r.keepsEarlier(slot):
		return nil
	case lock.Need == ecosystem.Unneeded, lock.Optional() && !r.canApprove():
		if !afresh {
			r.Passed = append(r.Passed, lock)
		}
		return nil
	case lock.Ecosystem.Traits().Recorded && lock.Tool == "":
		r.Unrecorded = append(r.Unrecorded, lock)
		return nil
	case !r.canApprove():
		return r.refusal(lock, ReasonUncovered(err))
	}
	candidate := r.builtFor(key)
	if candidate == nil {
		if candidate, err = Build(ctx, s, Lockfile{Lockfile: lock, read: read}, r.Consent); err != nil {
			return err
		}
	}
	r.pending = append(r.pending, pending{slot, lock, candidate})
	return nil
}

// lookup covers only what the command may use, since that fetches its packages.
func (r *round) lookup(ctx context.Context, read *reading) (string, *manifest.Verified, error) {
	if r.Own || read.lock.Need == ecosystem.Unneeded {
		return session.LookupWith(r.session, read.lock, read.peek)
	}
	return lookUp(ctx, r.session, read, approve.Options{})
}

// keepsEarlier lets a run go on with the approval that a lockfile had when less of its project was read.
func (r *round) keepsEarlier(slot int) bool {
	s := r.session
	lock := r.slots[slot].Lockfile
	eco, has := lock.Ecosystem.(ecosystem.Rekeyed)
	if !has || r.Consent || !s.Hurried || s.Repo == nil {
		return false
	}
	key := eco.EarlierKey(lock)
	if key == "" {
		return false
	}
	earlier, err := s.Repo.Manifest(key)
	if err != nil {
		return false
	}
	r.slots[slot].Manifest = earlier
	s.UI.Notice("the approval of %s lacks some of what the project declares; to add that, run with --approve",
		s.Project.Relative(lock.Dir, lock.File))
	return true
}

// canApprove reports whether to download and check anything. In a team, a run does not turn into a proposal unasked.
func (r *round) canApprove() bool {
	s := r.session
	return r.Consent || (s.UI.Interactive() && (!s.Repo.Team() || !s.Hurried))
}

// builtFor finds the candidate of a twin, such as the same tool in another folder.
func (r *round) builtFor(key string) *Candidate {
	for _, p := range r.pending {
		if p.candidate.manifest.Key == key {
			return p.candidate
		}
	}
	return nil
}

// refusal is for a lockfile that cannot be approved now. uncovered says why other approvals do not cover it, if they might have.
func (r *round) refusal(lock ecosystem.Lockfile, uncovered error) error {
	file := r.session.Project.Relative(lock.Dir, lock.File)
	if uncovered != nil && !errors.Is(uncovered, approve.ErrUncovered) {
		return uncovered
	}
	// A comparison would fetch all that the team has approved.
	if r.session.Repo.Team() {
		refusal := problem.Refuse("%s: the team has not approved it", file)
		if uncovered != nil {
			refusal = refusal.Hint("%v", uncovered)
		}
		return refusal.Hint("to approve or propose it: provgate approve; without a terminal, add --yes")
	}
	if err := preview(r.session, lock); err != nil {
		return err
	}
	return problem.Refuse("%s: it is not approved", file).
		Hint("to review it: provgate approve; to approve it unasked: provgate approve --yes, or run with --approve")
}

// settle asks about all that is pending, and signs it.
func (r *round) settle() error {
	var candidates []*Candidate
	required := false
	for _, p := range r.pending {
		if !slices.Contains(candidates, p.candidate) {
			candidates = append(candidates, p.candidate)
		}
		required = required || !p.lock.Optional()
	}
	if len(candidates) == 0 {
		return nil
	}
	if err := askAbout(r.session, candidates, r.Consent); err != nil {
		return r.passOver(err, required)
	}
	var proposed problem.List
	for _, candidate := range candidates {
		if err := Sign(r.session, candidate); Proposed(err) {
			proposed = append(proposed, err)
		} else if err != nil {
			return err
		} else if err := r.fill(candidate); err != nil {
			return err
		}
	}
	if len(proposed) == 0 {
		return nil
	}
	return r.passOver(Together(proposed), required)
}

// passOver lets a run go on after a refusal, if that was only of what it can do without.
func (r *round) passOver(refusal error, required bool) error {
	if required || !r.session.Hurried || !problem.Refused(refusal) {
		return refusal
	}
	r.session.UI.Notice("%v", refusal)
	for _, hint := range problem.Hints(refusal) {
		r.session.UI.Notice("hint: %s", hint)
	}
	for _, p := range r.pending {
		if r.slots[p.slot].Manifest == nil {
			r.Passed = append(r.Passed, p.lock)
		}
	}
	return nil
}

// fill looks up the lockfiles of a candidate that has been signed, which leaves a shortcut for the next run.
func (r *round) fill(signed *Candidate) (err error) {
	for _, p := range r.pending {
		if p.candidate != signed {
			continue
		}
		r.slots[p.slot].Change = &signed.Change
		if _, r.slots[p.slot].Manifest, err = r.session.Lookup(p.lock); err != nil {
			return err
		}
	}
	return nil
}

// preview shows what approving a lockfile would change, as far as that is known without contacting anybody.
func preview(s *session.Session, lock ecosystem.Lockfile) error {
	request, err := lock.Request()
	if err != nil {
		return err
	}
	change, err := Preview(s, lock, request)
	if err == nil && (change.Packages > 0 || request.Rounds == nil) {
		s.UI.ShowChange(change)
	}
	return err
}
