package runlog

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/text"
)

// A node is a process, or an event, as the views show it.
type node struct {
	Class    string // "process", or an event's kind
	Text     string
	Note     string
	Hints    []string
	Failed   bool
	Children []*node
}

func (p *Process) line(limit int) string {
	line := []rune(shellescape.QuoteCommand(p.Command))
	if len(line) > limit {
		return string(line[:limit]) + "..."
	}
	return string(line)
}

func (p *Process) chainNote() string {
	if len(p.Chains) == 0 {
		return ""
	}
	return fmt.Sprintf(" [chain %s]", strings.Join(p.Chains, ", "))
}

// tree hangs each process under its parent, and each event under its process.
func (r *Run) tree() []*node {
	const fewFetches = 5
	nodes := map[int]*node{0: {}}
	at := func(id int) *node { return cmp.Or(nodes[id], nodes[0]) }
	for _, p := range r.Processes {
		n := &node{Class: "process", Text: p.line(160), Note: strings.TrimSpace(p.chainNote())}
		if n.Failed = p.Status != nil && *p.Status != 0; n.Failed {
			n.Note = strings.TrimSpace(fmt.Sprintf("%s exit %d", n.Note, *p.Status))
		}
		at(p.Parent).Children = append(at(p.Parent).Children, n)
		nodes[p.ID] = n
	}
	fetched := map[int][]string{}
	for _, e := range r.Of(Fetch) {
		fetched[e.Process] = append(fetched[e.Process], strings.ReplaceAll(e.Subject, "%40", "@"))
	}
	for _, e := range r.Events {
		n := &node{Class: e.Kind, Text: e.Reason, Hints: e.Hints}
		if e.Count > 1 {
			n.Note = fmt.Sprintf("%d times", e.Count)
		}
		switch e.Kind {
		case Fetch:
			if fetched[e.Process] == nil {
				continue
			}
			n.Text = "fetched " + text.Few(fetched[e.Process], fewFetches)
			n.Note = ""
			fetched[e.Process] = nil
		case Connect:
			n.Text = "connected to " + e.Subject
		case Change:
			n.Text = "changed " + e.Subject + ", which the host might execute"
		case Unseen:
			n.Text = "stopped looking in " + e.Subject + " for files that the host might execute"
		}
		at(e.Process).Children = append(at(e.Process).Children, n)
	}
	return nodes[0].Children
}

// ToReview says which files that the host might execute the run has changed, and where there may be more.
func (r *Run) ToReview() (lines []string) {
	const mostNamed = 10
	changed := r.subjects(Change)
	if len(changed) > 0 {
		lines = append(lines, "the run changed files that the host might execute; review them: "+text.Few(changed, mostNamed))
	}
	if len(changed) > mostNamed {
		lines = append(lines, "to list them all: provgate log "+r.ID)
	}
	if unseen := r.subjects(Unseen); len(unseen) > 0 {
		where := text.Few(unseen, mostNamed)
		lines = append(lines, "stopped looking for files that the host might execute; too large or unreadable: "+where)
	}
	return lines
}

func (r *Run) subjects(kind string) (subjects []string) {
	for _, e := range r.Of(kind) {
		subjects = append(subjects, e.Subject)
	}
	return subjects
}

// Outcome says how the run ended.
func (r *Run) Outcome() string {
	if r.Status == nil {
		return "still running, or killed"
	}
	return fmt.Sprintf("exit %d after %s", *r.Status, r.Ended.Sub(r.Started).Round(time.Millisecond))
}

// CommandLine returns the command as it would be typed.
func (r *Run) CommandLine() string { return shellescape.QuoteCommand(r.Command) }

// facts are the label and value pairs above the tree.
func (r *Run) facts() [][2]string {
	facts := [][2]string{
		{"run", r.ID}, {"command", r.CommandLine()}, {"project", r.Project}, {"profile", r.Profile},
		{"started", r.Started.Local().Format(time.DateTime)}, {"result", r.Outcome()},
	}
	if r.Analysis != nil {
		facts = append(facts, r.Analysis.facts()...)
	}
	for _, m := range r.Manifests {
		value := fmt.Sprintf("%s, %s, %.19s", m.Name, text.Count(m.Packages, "package"), m.Digest)
		if m.Snapshot != "" {
			value += fmt.Sprintf(", snapshot %.19s", m.Snapshot)
		}
		facts = append(facts, [2]string{"manifest", value})
	}
	if r.Runtime != "" {
		facts = append(facts, [2]string{"runtime", r.Runtime})
	}
	for _, gap := range r.Gaps {
		facts = append(facts, [2]string{"gap", gap})
	}
	if r.Omitted > 0 {
		facts = append(facts, [2]string{"omitted", fmt.Sprintf("%d processes and events, past the log's limit", r.Omitted)})
	}
	return facts
}

// WriteText draws the run for a terminal.
func (r *Run) WriteText(w io.Writer) error {
	var b strings.Builder
	for _, fact := range r.facts() {
		fmt.Fprintf(&b, "%-9s%s\n", fact[0], text.Line(fact[1]))
	}
	var draw func(n *node, first, rest string)
	draw = func(n *node, first, rest string) {
		marks := map[string]string{Refusal: "✗ ", Skip: "! ", Change: "! ", Unseen: "! ", Fetch: "↓ ", Connect: "→ "}
		fmt.Fprintf(&b, "%s%s%s\n", first, marks[n.Class], text.Line(strings.TrimSpace(n.Text+"  "+n.Note)))
		for _, hint := range n.Hints {
			fmt.Fprintf(&b, "%s  %s\n", rest, text.Line(hint))
		}
		const deepest = 400 // bytes of indent, so that a long series of execs cannot square the output
		rest = rest[:min(len(rest), deepest)]
		for i, child := range n.Children {
			if i < len(n.Children)-1 {
				draw(child, rest+"├─ ", rest+"│  ")
			} else {
				draw(child, rest+"└─ ", rest+"   ")
			}
		}
	}
	b.WriteString("\n")
	for _, root := range r.tree() {
		draw(root, "", "")
	}
	r.writeAnalysis(&b)
	_, err := io.WriteString(w, strings.ToValidUTF8(b.String(), ""))
	return err
}

//go:embed page.html
var page string

// WriteHTML writes the run as one page that loads nothing and runs no script.
func (r *Run) WriteHTML(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{"line": text.Line}).Parse(page)
	if err != nil {
		return err
	}
	type refusal struct {
		Reason, Asker string
		Hints         []string
	}
	var refusals []refusal
	for _, e := range r.Of(Refusal) {
		refusals = append(refusals, refusal{e.Reason, r.Asker(e), e.Hints})
	}
	return t.Execute(w, map[string]any{
		"Command": r.CommandLine(), "Facts": r.facts(), "Refusals": refusals, "Tree": r.tree(), "Fetches": r.Of(Fetch),
		"Analysis": r.Analysis, "Sections": r.sections(),
	})
}
