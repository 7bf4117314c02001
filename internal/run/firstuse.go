package run

import (
	"context"
	"errors"
	"io/fs"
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
	isTool := func(word string) bool { return slices.Contains(eco.Traits().Tools, path.Base(word)) }
	return slices.ContainsFunc(ecosystem.Words(args...), isTool)
}

// recordsBuild reports whether a command names a tool that is recorded while it builds the project.
// Such builds often ask git for a version.
func recordsBuild(args []string) bool {
	return slices.ContainsFunc(all.Ecosystems, func(eco ecosystem.Ecosystem) bool {
		return eco.Traits().Recorded && len(eco.Traits().Lockfiles) > 0 && mentions(args, eco)
	})
}

// approveLockfiles reads the project's lockfiles, and has them approved.
func approveLockfiles(ctx context.Context, s *session.Session, wish admit.Wish) (admit.Approvals, error) {
	return approveOrPostpone(ctx, s, wish, false)
}

// approveOrPostpone is approveLockfiles. With asksLater, it passes over a tool that the question after a recording will cover.
func approveOrPostpone(ctx context.Context, s *session.Session, wish admit.Wish, asksLater bool) (admit.Approvals, error) {
	lockfiles, err := s.Lockfiles()
	if err != nil {
		return admit.Approvals{}, err
	}
	for i, lock := range lockfiles {
		if isIdleWrapper(lock, s.Command) || (asksLater && waitsForRecording(s, lock, lockfiles)) {
			lockfiles[i].Need = ecosystem.Unneeded
		}
	}
	return admit.Project(ctx, s, lockfiles, wish)
}

// approveProject returns the project's approvals. Where only a recording shows what the command needs, it makes one first.
// If the recorded command fails, its outcome is returned, and is that of the run.
func approveProject(
	ctx context.Context, s *session.Session, o Options, profile policy.Profile,
) (found admit.Approvals, failed *job.Outcome, err error) {
	if lacksProject(s, o) { // a stray lockfile in the home is no project's
		return found, nil, nil
	}
	wish := admit.Wish{Consent: o.Approve}
	if o.tool != nil {
		wish.Beside = o.tool.beside
	}
	asksLater := o.Manifest == "" && !o.Approve && s.UI.Interactive()
	if found, err = approveOrPostpone(ctx, s, wish, asksLater); err != nil || o.Manifest != "" {
		return found, nil, err
	}
	wanted, err := toRecord(s, o, found)
	if err != nil || len(wanted) == 0 {
		return found, nil, err
	}
	if failed, err = rehearse(ctx, s, o, profile, found.Approved, wanted); err != nil || failed != nil {
		return found, failed, err
	}
	if err := approveFetchedTools(ctx, s, found); err != nil {
		return found, nil, err
	}
	found, err = approveLockfiles(ctx, s, wish)
	return found, nil, err
}

// toRecord returns the ecosystems in which the command must be recorded before it runs.
func toRecord(s *session.Session, o Options, found admit.Approvals) (wanted []ecosystem.Ecosystem, err error) {
	approvals := slices.DeleteFunc(slices.Clone(found.Approved), func(a session.Approval) bool { return a.Tool != "" })
	for _, eco := range all.Ecosystems {
		if !eco.Traits().Recorded || !mentions(o.Args, eco) {
			continue
		}
		implicit, err := s.Implicit(eco)
		if err != nil {
			return nil, err
		}
		known := slices.Concat(approvals, implicit)
		first := slices.IndexFunc(found.Unrecorded, func(lock ecosystem.Lockfile) bool { return lock.Ecosystem == eco })
		none := !slices.ContainsFunc(known, func(a session.Approval) bool { return a.Ecosystem == eco })
		// Another release of the tool has other plugins by default.
		newTool := slices.ContainsFunc(found.Approved, func(a session.Approval) bool {
			return a.Ecosystem == eco && a.Tool != "" && a.Change != nil
		})
		switch {
		case o.Approve && (first >= 0 || !none || len(eco.Traits().Lockfiles) == 0) && (newTool || !recordedFor(known, eco, o.Args)):
			wanted = append(wanted, eco)
		case first < 0 || !none:
		case s.UI.Interactive():
			wanted = append(wanted, eco)
		default:
			lock := found.Unrecorded[first]
			return nil, problem.Refuse("%s: it is not approved", s.Project.Relative(lock.Dir, lock.File)).
				Hint("to record and review what it needs: %s; to approve it unasked, run with --approve", ecosystem.Record(o.Args...))
		}
	}
	return wanted, nil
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
	r, err := newRecording(s, RecordOptions{Args: o.Args, Consent: o.Approve}, true)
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
		if errors.Is(outcome.NotStarted, fs.ErrNotExist) && !strings.Contains(o.Args[0], "/") && ecosystem.Program(o.Args[0]) == "" {
			s.UI.Notice("%s is not installed, and the project pins no release that provgate could bring; install it", o.Args[0])
		} else {
			r.workshop.ShowOutput()
		}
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
