package run

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/session"
)

// mentions reports whether a command line names one of an ecosystem's tools, in a shell's script too.
func mentions(args []string, eco ecosystem.Ecosystem) bool {
	words := strings.FieldsFunc(strings.Join(args, " "), func(r rune) bool { return strings.ContainsRune(" \t\n;&|()'\"`", r) })
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(eco.Traits().Tools, path.Base(word)) })
}

// approveProject returns the project's approvals. Where only a recording shows what the command needs, it makes one first.
// If the recorded command fails, its outcome is returned, and is that of the run.
func approveProject(ctx context.Context, s *session.Session, o Options, profile policy.Profile) ([]session.Approval, *job.Outcome, error) {
	approvals, unrecorded, err := admit.Project(ctx, s, o.Approve)
	if err != nil || o.Manifest != "" {
		return approvals, nil, err
	}
	var wanted []ecosystem.Ecosystem
	for _, eco := range all.Ecosystems {
		if !eco.Traits().Recorded || !mentions(o.Args, eco) {
			continue
		}
		implicit, err := s.Implicit(eco)
		if err != nil {
			return nil, nil, err
		}
		known := slices.Concat(approvals, implicit)
		first := slices.IndexFunc(unrecorded, func(lock ecosystem.Lockfile) bool { return lock.Ecosystem == eco })
		none := !slices.ContainsFunc(known, func(a session.Approval) bool { return a.Ecosystem == eco })
		switch {
		case o.Approve && (first >= 0 || !none || len(eco.Traits().Lockfiles) == 0) && !recordedFor(known, eco, o.Args):
			wanted = append(wanted, eco)
		case first < 0 || !none:
		case s.UI.Interactive():
			wanted = append(wanted, eco)
		default:
			return nil, nil, problem.Refuse("%s: it is not approved", s.Project.Relative(unrecorded[first].Dir, unrecorded[first].File)).
				Hint("to record and review what it needs: %s; to approve it unasked, run with --approve", ecosystem.Record(o.Args...))
		}
	}
	if len(wanted) == 0 {
		return approvals, nil, nil
	}
	if failed, err := rehearse(ctx, s, o, profile, approvals, wanted); err != nil || failed != nil {
		return nil, failed, err
	}
	approvals, _, err = admit.Project(ctx, s, o.Approve)
	return approvals, nil, err
}

// recordedFor goes by the nearest approval.
func recordedFor(approvals []session.Approval, eco ecosystem.Ecosystem, args []string) bool {
	for _, a := range slices.Backward(approvals) {
		if a.Ecosystem == eco {
			transcript, err := ecosystem.TranscriptOf(a.Manifest)
			return err == nil && transcript.Ran(args)
		}
	}
	return false
}

// rehearse records the command quietly. It may fail there, as a test does: what
// it fetched is approved all the same, so that the real run can show the failure.
func rehearse(
	ctx context.Context, s *session.Session, o Options, profile policy.Profile, approvals []session.Approval, wanted []ecosystem.Ecosystem,
) (failed *job.Outcome, err error) {
	s.UI.Notice("no file lists what this command fetches, so it is first recorded, on a copy of the project")
	r, err := newRecording(s, RecordOptions{Args: o.Args, Consent: o.Approve})
	if err != nil {
		return nil, err
	}
	defer r.workshop.Close()
	stdio, err := r.workshop.Quiet()
	if err != nil {
		return nil, err
	}
	lockfiles, err := s.Lockfiles()
	if err != nil {
		return nil, err
	}
	outcome, err := r.run(ctx, stdio, prepare.Options{Profile: profile}, approvals, lockfiles, wanted)
	if err != nil {
		return nil, err
	}
	if outcome.Status != 0 && (!outcome.Failed() || len(outcome.Log.Of(runlog.Refusal)) > 0 && !r.fetchedAny()) {
		r.workshop.ShowOutput()
		return outcome, nil
	}
	for _, eco := range wanted {
		if outcome.Status != 0 && !r.recorders[eco].FetchedAny() {
			continue
		}
		for _, lock := range r.recordedInto(eco, lockfiles) {
			if _, err := r.decide(ctx, lock, lock.Dir, nil, outcome.Status == 0); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}
