package published

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/chain"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/session"
)

const (
	// buildTime bounds each way to build.
	buildTime = 30 * time.Minute
	// What is shown of a build that has failed.
	mostLines, mostRefusals, longestLine = 20, 3, 300
)

var errInterrupted = errors.New("the build was interrupted")

// An attempt is what came of one way to build: a comparison, or a failure.
type attempt struct {
	what, run string
	compare.Result
	source  *build.Source
	product chain.Product
	unmet   []string
	failure *Failure
}

func (a *attempt) distance() int { return len(a.Differences) + a.Omitted }

// try builds on a fresh checkout, with a gate that has handed out nothing yet.
func (r *rebuild) try(ctx context.Context, w way) (*attempt, error) {
	s := r.session
	a := r.artifact
	checker, err := admit.RemakingChecker(s, a.Ecosystem, &approve.Remade{Package: a.Package, Digests: a.Digests})
	if err != nil {
		return nil, err
	}
	source := *r.report.Source
	s.UI.Notice("building %s from commit %.12s: %s", a.Package, source.Commit, w.what)
	built, err := tryBuild(ctx, s, build.Attempt{
		Source: source, Recipe: w.Recipe, Checker: checker, Limit: buildTime, CheckOut: r.checkOut(ctx, source.Commit),
	})
	if err != nil {
		return nil, err
	}
	defer built.Discard()
	tried := &attempt{what: w.what, run: built.Log.ID, source: built.Source, unmet: built.Unmet}
	// A refusal sets the status even where the build does without that package, so its output is what counts.
	output, missing := built.Counterpart(a.fileName())
	if missing != nil || built.Failed() || built.Limit != "" {
		tried.failure = explain(w, built, missing)
		return tried, nil
	}
	if tried.Result, err = compare.Files(a.Path, output, s.Policy.Limits, a.Ecosystem.Traits().Rebuilding.Normalisations...); err != nil {
		return nil, err
	}
	tried.product = built.Product(a.fileName(), a.Digests, tried.Verdict)
	tried.product.Command = w.Command
	tried.product.Dependencies = dependencies(checker)
	return tried, nil
}

func (r *rebuild) checkOut(ctx context.Context, commit string) func(dir string) (time.Time, error) {
	return func(dir string) (time.Time, error) {
		return r.clone.CheckOut(ctx, commit, dir, r.session.Policy.Limits.Unpacked)
	}
}

// tryBuild listens for an interruption itself. A build can exit with any status, and one package must not end the work on all others.
func tryBuild(ctx context.Context, s *session.Session, a build.Attempt) (*build.Attempted, error) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	built, err := build.Try(ctx, s, a)
	if ctx.Err() == nil {
		return built, err
	}
	if err == nil {
		built.Discard()
	}
	return nil, errInterrupted
}

func dependencies(checker *approve.Checker) (fetched []chain.Dependency) {
	for _, pin := range checker.Admitted() {
		fetched = append(fetched, chain.Dependency{PURL: pin.PURL, Digest: pin.Digest})
	}
	return fetched
}

func explain(w way, built *build.Attempted, missing error) *Failure {
	failure := &Failure{Cause: fmt.Sprintf("%q failed with status %d", w.what, built.Status), Run: built.Log.ID}
	switch {
	case built.Limit != "":
		failure.Cause = fmt.Sprintf("%q was ended at its %s", w.what, built.Limit)
	case built.NotStarted != nil:
		failure.Cause = fmt.Sprintf("%s could not be started: %v", w.Command[0], built.NotStarted)
	case built.Status == 0:
		failure.Cause = missing.Error()
	}
	for _, refusal := range built.Log.Of(runlog.Refusal) {
		if len(failure.Hints) < mostRefusals && !slices.Contains(failure.Hints, refusal.Reason) {
			failure.Hints = append(failure.Hints, refusal.Reason)
		}
	}
	failure.Hints = append(failure.Hints, built.Unmet...)
	lines := strings.FieldsFunc(string(built.Output), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range lines[max(len(lines)-mostLines, 0):] {
		failure.Output = append(failure.Output, strings.ToValidUTF8(line[:min(len(line), longestLine)], "?"))
	}
	return failure
}
