// Package analyze installs and imports a suspect package among decoy credentials, and reports what it did.
//
// [Run] is one job with no grants, in a made-up project. All that it reports is observed from outside the sandbox,
// so the package cannot edit its own report. It can still stay quiet, and a quiet result proves nothing.
package analyze

import (
	"os"
	"path/filepath"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/view"
)

// suspectProcesses leaves room for compiling an addon.
const suspectProcesses = 256

// Run installs and imports a suspect among decoys, and returns the log of what it did. It approves nothing.
func Run(s *session.Session, suspect Suspect, limit time.Duration) (*runlog.Run, error) {
	checker, err := admit.SuspectChecker(s, suspect.eco)
	if err != nil {
		return nil, err
	}
	// The made-up project has nothing of the real one. The host may have a folder of its own at that path.
	root := filepath.Join(s.Project.Home, "project")
	elsewhere := s.In(root, root)
	w, err := job.NewWorkshop(elsewhere, root)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	elsewhere.Sources.StandIn = w.StandIn
	elsewhere.Sources.Impersonal = true // a preference like npm's min-release-age would hold a suspect back
	stdio, err := w.Quiet()
	if err != nil {
		return nil, err
	}
	a := &analysis{plan: suspect.eco.Traits().Alone.Trial(suspect.Name, suspect.Version), phase: ecosystem.InstallPhase}
	defer a.decoys.close()
	private := filepath.Join(w.Work, "private")
	contents, err := a.furnish(w.StandIn, private)
	if err != nil {
		return nil, err
	}
	// The user's project may lie in a system folder or a toolchain, as /usr/src/app does.
	if own := s.Project.Root; !s.Project.HoldsHome(own) && filepath.Dir(own) != "/" {
		contents.Hidden = []string{own}
	}
	profile := job.AnyProgram("analysis")
	profile.Time = limit
	profile.Processes = suspectProcesses

	s.UI.Notice("installing and importing %s among decoys, for at most %s", suspect, limit)
	outcome, err := job.Run(elsewhere, job.Spec{
		Args:     []string{"/bin/sh", planFile},
		Stdio:    stdio,
		Profile:  profile,
		Sees:     contents,
		Home:     job.Home{Folder: private},
		Gate:     job.Recording(checker),
		Scripts:  job.EveryScript,
		Observer: a,
	})
	if err != nil {
		return nil, err
	}
	if a.failed() {
		w.ShowOutput()
	}
	return a.conclude(s, suspect, checker, outcome)
}

// furnish puts the plan and the decoys in place.
func (a *analysis) furnish(standIn, private string) (view.Contents, error) {
	homeDir := filepath.Join(private, home.Folder)
	a.areas = []*area{
		{dir: homeDir, shownAs: "~"},
		{dir: standIn, shownAs: "."},
		{dir: filepath.Join(private, view.TmpFolder), shownAs: "/tmp"},
		{dir: filepath.Join(private, view.VarTmpFolder), shownAs: "/var/tmp"},
	}
	contents := view.Contents{StandIn: standIn, Locale: true}
	contents.Mounts = []sandbox.Mount{{Kind: sandbox.File, Target: planFile, Source: string(script(a.plan))}}
	for name, content := range a.plan.Tools {
		contents.Mounts = append(contents.Mounts, sandbox.Mount{Kind: sandbox.File, Target: name, Source: string(content)})
	}
	for name, content := range a.plan.Project {
		if err := os.WriteFile(filepath.Join(standIn, name), content, 0o644); err != nil {
			return contents, err
		}
	}
	env, err := a.decoys.plant(homeDir, standIn)
	contents.Env = append(env, a.plan.Env...)
	return contents, err
}

func (a *analysis) conclude(s *session.Session, suspect Suspect, checker *approve.Checker, outcome *job.Outcome) (*runlog.Run, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	log := outcome.Log
	fetched := suspect.among(checker.Admitted())
	// The log is kept under the user's project, where provgate log looks for it.
	log.Project = s.Project.Root
	log.Command = []string{"provgate", "analyze", suspect.String()}
	log.Status = new(0)
	log.Gaps = append(log.Gaps, a.gaps...)
	a.report.Package = suspect.String()
	a.report.Phases = a.phases(outcome.Limit)
	a.report.Objections = checker.Objections()
	var failure error
	if fetched != "" && a.ranSuspect() {
		a.report.Package = fetched
	} else {
		failure = notFetched(suspect, outcome)
		log.Status = new(problem.StatusFailed)
	}
	if err := a.log.Conclude(log, a.report); err != nil { // the report can be shown all the same
		s.UI.Notice("%v", err)
	}
	return log, failure
}

// among returns the release of the suspect that was fetched, if one was.
func (s Suspect) among(admitted []*ecosystem.Pin) string {
	for _, pin := range admitted {
		if id := policy.Identify(pin.PURL); s.Covers(id) {
			return id.String()
		}
	}
	return ""
}

func notFetched(suspect Suspect, outcome *job.Outcome) error {
	failure := problem.Fail("%s, or a package that it needs, could not be fetched, so it was not analyzed", suspect)
	refusals := outcome.Log.Of(runlog.Refusal)
	switch {
	case outcome.Limit != "":
		failure = failure.Hint("the %s came first; --time raises the one on time", outcome.Limit)
	case len(refusals) == 0:
		failure = failure.Hint("check the name and version, and that its package manager is on PATH")
	default:
		for _, line := range append([]string{refusals[0].Reason}, refusals[0].Hints...) {
			failure = failure.Hint("%s", line)
		}
	}
	return failure.Hint("to see what ran: provgate log %s", outcome.Log.ID)
}
