package analyze

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
)

// An analysis observes a suspect from outside its sandbox, one step of the plan at a time.
type analysis struct {
	plan   ecosystem.Trial
	decoys decoys
	areas  []*area
	log    *runlog.Recorder
	// names returns all that the gate has been asked to look up.
	names func() []string

	mu     sync.Mutex
	report runlog.Analysis
	gaps   []string
	phase  string
	// shell runs the plan. Only its own children are steps, so no package can pose as the next one.
	shell *runlog.Process
	begun []begunStep
	// lookedUp holds the names that earlier steps asked for.
	lookedUp []string
}

type begunStep struct {
	ecosystem.TrialStep
	pid int
	// program is the last that the step's process has become, and status how that ended.
	program *runlog.Process
	status  *int
}

// Begin implements job.Observer.
func (a *analysis) Begin(log *runlog.Recorder, lookedUp func() []string) {
	a.log = log
	a.names = lookedUp
}

// End implements job.Observer.
func (a *analysis) End() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.collect()
}

// Started hears of a program while it is held, so all that came before a step can be told from what it does.
func (a *analysis) Started(parent, process *runlog.Process, p sandbox.Program) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch n := len(a.begun); {
	case a.shell == nil:
		a.shell = process
	case parent == a.shell && n < len(a.plan.Steps):
		a.collect()
		a.begun = append(a.begun, begunStep{TrialStep: a.plan.Steps[n], pid: p.PID, program: process})
		a.phase = a.plan.Steps[n].Phase
	case n > 0 && a.begun[n-1].pid == p.PID && a.begun[n-1].status == nil:
		a.begun[n-1].program = process
	}
	a.noteCopies(strings.Join(p.Args, " "), "into a command line", a.log.ID(process))
}

// Exited implements job.Observer.
func (a *analysis) Exited(process *runlog.Process, status int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if n := len(a.begun); n > 0 && a.begun[n-1].program == process {
		a.begun[n-1].status = &status
	}
}

// Tried implements job.Observer.
func (a *analysis) Tried(host string, process *runlog.Process) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.report.Hosts.Add(runlog.Finding{Phase: a.phase, Act: "dialled", Subject: host, Process: a.log.ID(process)})
	a.noteCopies(host, "into a host name", 0)
}

func (a *analysis) noteCopies(text, where string, process int) {
	for _, name := range a.decoys.foundIn(text) {
		a.report.Decoys.Add(runlog.Finding{Phase: a.phase, Act: "copied", Subject: name, Detail: where, Process: process})
	}
}

func (a *analysis) noteGap(gap string) {
	if !slices.Contains(a.gaps, gap) {
		a.gaps = append(a.gaps, gap)
	}
}

// collect reports what has happened since the last step began.
func (a *analysis) collect() {
	read, err := a.decoys.reads.drain()
	if err != nil {
		a.noteGap("some reads of decoys may be missing: " + err.Error())
	}
	for _, name := range read {
		a.report.Decoys.Add(runlog.Finding{Phase: a.phase, Act: "read", Subject: name})
	}
	a.collectLookups()
	// The first comparison is with what the steps that prepare have left.
	switch n := len(a.begun); {
	case n > 0 && !a.begun[n-1].Prepares:
		a.collectFiles(a.begun[n-1].Unpacks)
	case n < len(a.plan.Steps) && !a.plan.Steps[n].Prepares:
		for _, area := range a.areas {
			area.changes()
		}
	}
}

// collectLookups lists the names that nothing dialled, since a query alone can carry a secret.
func (a *analysis) collectLookups() {
	names := a.names()
	for _, name := range names {
		dialled := slices.ContainsFunc(a.report.Hosts.Listed, func(f runlog.Finding) bool {
			return strings.Contains(f.Subject+":", "//"+name+":")
		})
		if !dialled && !slices.Contains(a.lookedUp, name) {
			a.report.Hosts.Add(runlog.Finding{Phase: a.phase, Act: "looked up", Subject: name})
			a.noteCopies(name, "into a host name", 0)
		}
	}
	a.lookedUp = names
}

func (a *analysis) collectFiles(unpacked string) {
	budget := int64(searchedInAll)
	for _, area := range a.areas {
		for _, change := range area.changes() {
			shown := area.shownAs + "/" + change.name
			if unpacked != "" && strings.HasPrefix(shown, "./"+unpacked+"/") {
				continue
			}
			a.report.Files.Add(runlog.Finding{Phase: a.phase, Act: change.act, Subject: shown, Detail: change.detail})
			if change.act != removed && budget > 0 {
				content := area.head(change.name, a.decoys.holds)
				budget -= int64(len(content)) + searchCost
				a.noteCopies(content, "into "+shown, 0)
			}
		}
		if area.partial {
			a.noteGap("not every file in " + area.shownAs + " was compared: there are too many, or a folder was closed or too deep")
		}
	}
}

// ranSuspect reports whether the plan got as far as a step in which the package can act.
func (a *analysis) ranSuspect() bool {
	return slices.ContainsFunc(a.begun, func(step begunStep) bool { return !step.Prepares })
}

func (a *analysis) failed() bool {
	return len(a.begun) == 0 || slices.ContainsFunc(a.begun, func(step begunStep) bool { return step.status == nil || *step.status != 0 })
}

// phases says how each phase ended, which is how its last step did.
func (a *analysis) phases(limit string) (phases []runlog.Phase) {
	outcomes := map[string]string{}
	for i, step := range a.begun {
		switch {
		case limit != "" && i == len(a.begun)-1:
			outcomes[step.Phase] = "stopped at the " + limit
		case step.status == nil:
			outcomes[step.Phase] = "stopped"
		case *step.status != 0:
			outcomes[step.Phase] = fmt.Sprintf("failed with status %d", *step.status)
		default:
			outcomes[step.Phase] = "finished"
		}
	}
	for _, name := range []string{ecosystem.InstallPhase, ecosystem.ImportPhase} {
		phases = append(phases, runlog.Phase{Name: name, Outcome: cmp.Or(outcomes[name], "not reached")})
	}
	return phases
}
