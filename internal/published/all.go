package published

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// mostAtOnce bounds the builds that run side by side. Each may take a processor and a gigabyte.
const mostAtOnce = 8

// A Survey is what has come of rebuilding a project's packages.
type Survey struct {
	Packages []Outcome `json:"packages"`
	LeftOut  []LeftOut `json:"leftOut"`
	// QueueFailure says what was left undone for want of the team's queue.
	QueueFailure error `json:"-"`
}

// An Outcome is the verdict on one artifact.
type Outcome struct {
	PURL    string          `json:"purl"`
	Digest  manifest.Digest `json:"digest,omitzero"`
	Verdict string          `json:"verdict"`
	// KnownBy is empty if it was built just now.
	KnownBy string `json:"knownBy,omitzero"`
	// Repository is empty for a match whose commit was not fetched from a repository's branches or tags.
	Repository string `json:"repository,omitzero"`
	Commit     string `json:"commit,omitzero"`
	// Paths are those that differ, and Cause is why it could not be built.
	Paths []string `json:"paths,omitempty"`
	Cause string   `json:"cause,omitzero"`
	// Lacks says what the policy still demands of one that matches.
	Lacks string `json:"lacks,omitzero"`
	// Unsent marks a signed match that has not reached the team's queue.
	Unsent bool `json:"unsent,omitzero"`
}

// Verdict returns the gravest of the verdicts, or "" if all match.
func (s *Survey) Verdict() string {
	for _, verdict := range []string{compare.Different, CouldNotBuild} {
		if slices.ContainsFunc(s.Packages, func(o Outcome) bool { return o.Verdict == verdict }) {
			return verdict
		}
	}
	return ""
}

// A surveyor goes through the packages of one project.
type surveyor struct {
	repositories Repositories
	queue        teamQueue
	// retry passes over the verdicts that are remembered, though not over links.
	retry bool
}

// RebuildAll rebuilds those of the project's packages on which there is no verdict yet.
// Each verdict is stored as soon as it is reached, so an interruption loses only the builds that are under way.
func RebuildAll(ctx context.Context, s *session.Session, retry bool) (*Survey, error) {
	if err := s.CatchUp(); err != nil {
		return nil, err
	}
	tasks, leftOut, err := listTasks(s)
	if err != nil {
		return nil, err
	}
	survey := &Survey{Packages: make([]Outcome, len(tasks)), LeftOut: leftOut}
	v := &surveyor{retry: retry}
	defer v.repositories.Close()
	var done atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(min(runtime.NumCPU(), mostAtOnce))
	for i, t := range tasks {
		workers.Go(func() error {
			outcome, err := v.settle(ctx, t)
			if err != nil {
				return err
			}
			survey.Packages[i] = outcome
			count := done.Add(1)
			if outcome.KnownBy == "" {
				s.UI.Notice("%d of %d, %s: %s", count, len(tasks), outcome.Verdict, outcome.PURL)
			}
			return nil
		})
	}
	err = workers.Wait()
	survey.QueueFailure = v.queue.err()
	if errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	if errors.Is(err, errInterrupted) {
		s.UI.Notice("%d of %d have a verdict; to go on: provgate rebuild --all", done.Load(), len(tasks))
	}
	return survey, err
}

// settle returns the verdict on a task. It fails only for what would stop every other task too.
func (v *surveyor) settle(ctx context.Context, t *task) (Outcome, error) {
	if err := ctx.Err(); err != nil {
		return Outcome{}, err
	}
	defer t.close()
	if t.Digest == "" {
		if err := t.fetch(ctx); err != nil {
			return t.unfetched(err), ctx.Err()
		}
	}
	// Another process that is at this artifact leaves a link or a verdict, which is then not reached twice.
	memory, err := openMemory(t.session, t.Digest)
	if err != nil {
		return Outcome{}, err
	}
	defer memory.Close()
	demand := policy.RebuildDemandOf(t.session.Policy, t.PURL)
	tally, err := v.queue.count(ctx, t, policy.RebuildDemand{Count: max(demand.Count, 1), Repository: demand.Repository})
	if err != nil {
		return Outcome{}, err
	}
	outcome, known := t.byEvidence(tally)
	isColleagues := known && !tally.hasOwn()
	if !known && !v.retry {
		outcome, known = memory.recall(demand.Source(), tally.Key)
	}
	if !known {
		if outcome, err = v.build(ctx, t, memory, tally); err != nil {
			return outcome, err
		}
	}
	outcome.PURL = policy.ArtifactPURL(t.Package)
	outcome.Digest = t.Digest
	// One that is known goes too, since an earlier run may not have reached the queue.
	if outcome.matches() && !isColleagues {
		outcome.Unsent = v.queue.send(ctx, t)
	}
	if outcome.matches() && demand.Count > 0 {
		tally, err = v.queue.count(ctx, t, demand)
		outcome.Lacks = tally.Lacks()
	}
	return outcome, err
}

func (o Outcome) matches() bool { return o.Verdict != compare.Different && o.Verdict != CouldNotBuild }

func (v *surveyor) build(ctx context.Context, t *task, memory *memory, tally Tally) (Outcome, error) {
	if err := t.fetch(ctx); err != nil {
		return t.unfetched(err), ctx.Err()
	}
	rebuilt, err := RebuildArtifact(ctx, t.session, t.artifact, Options{Silent: true, Unshared: true, Repositories: &v.repositories})
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{Verdict: rebuilt.Verdict}
	if origin := rebuilt.Origin; origin != nil {
		outcome.Commit = origin.Commit
		if origin.Fetched || !rebuilt.Matched() {
			outcome.Repository = origin.Repository
		}
	}
	if rebuilt.Verdict == CouldNotBuild {
		outcome.Cause = rebuilt.Failure.Cause
	} else {
		for _, difference := range rebuilt.Differences {
			outcome.Paths = append(outcome.Paths, difference.Path)
		}
	}
	if blamesTheDisk(rebuilt.Failure) {
		t.session.UI.Notice("%s: its build reports %v; make room, and it is tried again next time", t.Package, syscall.ENOSPC)
		return outcome, nil
	}
	// What failed before it had a checkout cost no build, and may be the network's fault, or this machine's.
	if outcome.Commit == "" || t.session.Offline || (rebuilt.Failure != nil && rebuilt.Failure.local) {
		return outcome, nil
	}
	return outcome, memory.keep(outcome, tally.Demand.Source(), tally.Key)
}

// blamesTheDisk goes by words, since the disk has room again once the build's files are gone.
// A package that says them falsely gains only that it is built again.
func blamesTheDisk(failure *Failure) bool {
	if failure == nil {
		return false
	}
	said := strings.ToLower(failure.Cause + strings.Join(failure.Output, "\n"))
	return strings.Contains(said, syscall.ENOSPC.Error()) || strings.Contains(said, syscall.EDQUOT.Error())
}
