package runlog

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/text"
)

// maxFindings bounds each list for each phase, so that a noisy install cannot crowd out the import.
const maxFindings = 200

const caveat = "A quiet result proves nothing: a package can wait, notice the sandbox, or act only when it is called."

// An Analysis is what a suspect package was seen to do.
type Analysis struct {
	Package string   `json:"package"`
	Phases  []Phase  `json:"phases"`
	Hosts   Findings `json:"hosts"`
	Decoys  Findings `json:"decoys"`
	Files   Findings `json:"files"`
	// Objections are the reasons why an approval would fail.
	Objections []string `json:"objections"`
	Caveat     string   `json:"caveat"`
}

// A Phase is the install or the import, and how it ended.
type Phase struct {
	Name    string `json:"name"`
	Outcome string `json:"outcome"`
}

// A Finding is one act. Process is the ID of the program behind it, where that is known.
type Finding struct {
	Phase   string `json:"phase"`
	Act     string `json:"act"`
	Subject string `json:"subject"`
	Detail  string `json:"detail,omitzero"`
	Process int    `json:"process,omitzero"`
}

// Findings is a bounded list without repeats.
type Findings struct {
	Listed  []Finding `json:"listed"`
	Omitted int       `json:"omitted,omitzero"`

	byPhase map[string]int
}

// Add lists a finding, or counts it if the list is full.
func (f *Findings) Add(found Finding) {
	found.Subject = shorten(found.Subject)
	found.Detail = shorten(found.Detail)
	switch {
	case slices.Contains(f.Listed, found):
	case f.byPhase[found.Phase] >= maxFindings:
		f.Omitted++
	default:
		if f.byPhase == nil {
			f.byPhase = map[string]int{}
		}
		f.byPhase[found.Phase]++
		f.Listed = append(f.Listed, found)
	}
}

func shorten(s string) string {
	if len(s) > maxText {
		return s[:maxText] + "..."
	}
	return s
}

// ID returns a process's ID, or 0 if the log does not list it.
func (r *Recorder) ID(p *Process) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p == nil {
		return 0
	}
	return p.ID
}

// Conclude gives a finished run its analysis, and writes the run again.
func (r *Recorder) Conclude(run *Run, a Analysis) error {
	if extra := len(a.Objections) - maxFindings; extra > 0 {
		a.Objections = append(a.Objections[:maxFindings], fmt.Sprintf("and %d more", extra))
	}
	for i, reason := range a.Objections {
		a.Objections[i] = r.clean(strings.TrimPrefix(reason, "refused "))
	}
	for _, list := range []*Findings{&a.Hosts, &a.Decoys, &a.Files} {
		list.Listed = slices.Clone(list.Listed)
		for i, f := range list.Listed {
			list.Listed[i].Subject = r.clean(f.Subject)
			list.Listed[i].Detail = r.clean(f.Detail)
		}
	}
	a.Caveat = caveat
	run.Analysis = &a
	f, err := os.OpenFile(r.file.Name(), os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		_, err = appendRun(f, run)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return fmt.Errorf("writing the run log: %w", err)
	}
	return nil
}

func (a *Analysis) facts() [][2]string {
	facts := [][2]string{{"package", a.Package}}
	for _, phase := range a.Phases {
		facts = append(facts, [2]string{phase.Name, phase.Outcome})
	}
	return facts
}

// A section is one list of an analysis, as the views show it.
type section struct {
	Title, Empty string
	Lines        []string
}

func (r *Run) sections() []section {
	a := r.Analysis
	if a == nil {
		return nil
	}
	const none = "none seen"
	return []section{
		{"Hosts tried", none, r.lines(a.Hosts)}, {"Decoys touched", none, r.lines(a.Decoys)}, {"Files written", none, r.lines(a.Files)},
		{"Approval would refuse", "nothing that was fetched", a.Objections},
	}
}

func (r *Run) lines(list Findings) (lines []string) {
	for _, f := range list.Listed {
		line := strings.TrimSpace(fmt.Sprintf("%-8s %s %s %s", f.Phase, f.Act, f.Subject, f.Detail))
		if asker := r.Asker(&Event{Process: f.Process}); asker != "" {
			line += "  (" + asker + ")"
		}
		lines = append(lines, line)
	}
	if list.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", list.Omitted))
	}
	return lines
}

func (r *Run) writeAnalysis(b *strings.Builder) {
	if r.Analysis == nil {
		return
	}
	for _, s := range r.sections() {
		fmt.Fprintf(b, "\n%s\n", s.Title)
		if len(s.Lines) == 0 {
			s.Lines = []string{s.Empty}
		}
		for _, line := range s.Lines {
			fmt.Fprintf(b, "  %s\n", text.Line(line))
		}
	}
	fmt.Fprintf(b, "\n%s\n", text.Line(r.Analysis.Caveat))
}
