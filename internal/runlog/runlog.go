// Package runlog records what a run mounted, started, fetched and was refused, and shows it.
//
// [Start] returns a [Recorder] for the job and its gate to report to, and [Find] reads a log back. The command is
// untrusted and chooses much of what is logged, so a log is bounded, and what looks like a secret is blanked.
package runlog

import (
	"cmp"
	"crypto/rand"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/problem"

	"github.com/provgate/provgate/internal/text"
)

// Version is the format of a Run.
const Version = 1

// Bounds on one log.
const (
	maxProcesses = 5000
	maxEvents    = 5000
	maxRefusals  = 500 // kept even when the rest is full
	maxText      = 600 // bytes of a command line or reason
)

// A Run is the record of one command.
type Run struct {
	Version   int        `json:"version"`
	ID        string     `json:"id"`
	Project   string     `json:"project"`
	Profile   string     `json:"profile"`
	Command   []string   `json:"command"`
	Policy    string     `json:"policy"` // digest of the signed policy
	Manifests []Manifest `json:"manifests"`
	// Runtime is the name and digest of what the command ran under, if not the host's kernel.
	Runtime string `json:"runtime,omitempty"`
	// Gaps names the protections that this run did not have.
	Gaps    []string  `json:"gaps,omitempty"`
	Started time.Time `json:"started"`
	// Ended and Status are absent while it runs, and if provgate was killed.
	Ended     time.Time  `json:"ended,omitzero"`
	Status    *int       `json:"status,omitempty"`
	Processes []*Process `json:"processes"`
	Events    []*Event   `json:"events"`
	// Omitted counts the processes and events beyond the log's bounds.
	Omitted int `json:"omitted,omitzero"`
	// Analysis is set if the run was of provgate analyze.
	Analysis *Analysis `json:"analysis,omitempty"`
}

// A Manifest is an approval that a run used.
type Manifest struct {
	Name     string `json:"name"`
	Key      string `json:"key"`
	Digest   string `json:"digest"`
	Snapshot string `json:"snapshot,omitzero"`
	Packages int    `json:"packages"`
}

// A Process is one exec. Parent is the ID of the program that led to it, or 0.
type Process struct {
	ID      int      `json:"id"`
	Parent  int      `json:"parent,omitzero"`
	Command []string `json:"command"`
	Chains  []string `json:"chains,omitempty"`
	// Status is absent for a program that replaced itself with its child.
	Status *int `json:"status,omitempty"`

	parent *Process
}

// The kinds of event.
const (
	Fetch   = "fetch"
	Connect = "connect"
	Refusal = "refusal"
	Skip    = "skip"   // an install script that did not run
	Change  = "change" // a file that the host might execute
	Unseen  = "unseen" // a folder that was not searched to its end for such files
)

// An Event is something a process did. Repeats are counted, not listed.
type Event struct {
	Kind    string   `json:"kind"`
	Subject string   `json:"subject"`
	Process int      `json:"process,omitzero"`
	Reason  string   `json:"reason,omitzero"`
	Hints   []string `json:"hints,omitempty"`
	Count   int      `json:"count"`
}

// A Recorder fills in a Run. Its methods may be called concurrently.
type Recorder struct {
	mu       sync.Mutex
	run      Run
	secrets  []string
	seen     map[eventKey]*Event
	refusals int
	file     *logFile
}

type eventKey struct {
	kind, subject string
	process       *Process
}

// Start begins the log of a run in dir. Any of the secrets that turns up in it is blanked.
func Start(dir string, run Run, secrets []string) (*Recorder, error) {
	r := &Recorder{run: run, secrets: secrets, seen: map[eventKey]*Event{}}
	r.run.Version = Version
	r.run.Started = time.Now().UTC()
	r.run.Command = r.cleanCommand(run.Command)
	r.run.ID = r.run.Started.Format(idTime) + "-" + strings.ToLower(rand.Text()[:6])
	var err error
	r.file, err = create(dir, &r.run)
	return r, err
}

// Exec notes a program. parent may be nil.
func (r *Recorder) Exec(parent *Process, command, chains []string) *Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &Process{Command: command, Chains: chains, parent: parent}
	if len(r.run.Processes) < maxProcesses {
		r.list(p)
	} else {
		r.run.Omitted++
		// An endless series of execs must not keep every one of them alive.
		if parent != nil && parent.ID == 0 {
			p.parent = parent.parent
		}
	}
	return p
}

func (r *Recorder) list(p *Process) {
	if p == nil || p.ID != 0 {
		return
	}
	r.list(p.parent)
	if p.parent != nil {
		p.Parent = p.parent.ID
	}
	r.run.Processes = append(r.run.Processes, p)
	p.ID = len(r.run.Processes)
}

// Exit notes how a program ended.
func (r *Recorder) Exit(p *Process, status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.Status = &status
}

// Note records an event. p and reason may be nil.
func (r *Recorder) Note(kind string, p *Process, subject string, reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := eventKey{kind, subject, p}
	if e := r.seen[key]; e != nil {
		e.Count++
		return
	}
	if kind == Refusal {
		r.refusals++
	}
	if len(r.run.Events) >= maxEvents && kind != Change && kind != Unseen && (kind != Refusal || r.refusals > maxRefusals) {
		r.run.Omitted++
		return
	}
	e := &Event{Kind: kind, Subject: r.clean(subject), Count: 1}
	r.list(p)
	if p != nil {
		e.Process = p.ID
	}
	if reason != nil {
		e.Reason = r.clean(reason.Error())
		for _, hint := range problem.Hints(reason) {
			e.Hints = append(e.Hints, r.clean(hint))
		}
	}
	r.seen[key] = e
	r.run.Events = append(r.run.Events, e)
}

// Refused reports whether anything has been refused.
func (r *Recorder) Refused() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refusals > 0
}

// Discard removes the log of a run whose sandbox could not be built.
func (r *Recorder) Discard() { r.file.discard() }

// Finish writes the log and returns it.
func (r *Recorder) Finish(status int) (*Run, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	finished := r.run
	finished.Ended = time.Now().UTC()
	finished.Status = &status
	finished.Processes = []*Process{}
	finished.Events = []*Event{}
	// Copies, since a connection may still report in.
	for _, p := range r.run.Processes {
		finished.Processes = append(finished.Processes,
			&Process{ID: p.ID, Parent: p.Parent, Command: r.cleanCommand(p.Command), Chains: p.Chains, Status: p.Status})
	}
	for _, e := range r.run.Events {
		finished.Events = append(finished.Events, new(*e))
	}
	return &finished, r.file.finish(&finished)
}

const secretWord = `(?i:token|secret|passw(?:or)?d|api[-_]?key|authorization|credential)`

var (
	// What looks like a secret, whoever's it is: NAME=value, "Name: Bearer value", "--name value", user:password@.
	secretValue = text.Pattern(`(` + secretWord + `[\w-]*(?:=|: *)(?:(?i:bearer|basic|token) +)?|--[\w-]*` + secretWord + ` +)[^\s&]+`)
	queryValue  = text.Pattern(`([?&][\w-]*` + secretWord + `[\w-]*=)[^\s&]+`)
	userInfo    = text.Pattern(`://[^/\s@]+@`)
	secretFlag  = text.Pattern(`^(--[\w-]*` + secretWord + `|--user)$`)
)

const blank = "[hidden]"

// clean blanks secrets in provgate's own words, which must stay usable: there, a
// short value such as "production" is more likely part of a name than a secret.
func (r *Recorder) clean(s string) string { return r.blank(s, 16, queryValue) }

func (r *Recorder) blank(s string, shortest int, pattern func() *regexp.Regexp) string {
	for _, secret := range r.secrets {
		if len(secret) >= shortest {
			s = strings.ReplaceAll(s, secret, blank)
		}
	}
	if s = shorten(s); strings.ContainsAny(s, "=: ") {
		s = pattern().ReplaceAllString(userInfo().ReplaceAllString(s, "://"+blank+"@"), "${1}"+blank)
	}
	return strings.ToValidUTF8(s, "?")
}

func (r *Recorder) cleanCommand(args []string) (cleaned []string) {
	size := 0
	for i, arg := range args {
		if size += len(arg) + 1; size-len(arg) > maxText {
			return append(cleaned, "...")
		}
		if previous := args[max(i-1, 0)]; i > 0 && strings.HasPrefix(previous, "--") && secretFlag().MatchString(previous) {
			arg = blank
		}
		cleaned = append(cleaned, r.blank(arg, 8, secretValue)) // "true" and "1" are no secrets
	}
	return cleaned
}

// Of returns the run's events of one kind.
func (r *Run) Of(kind string) (events []*Event) {
	for _, e := range r.Events {
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

// Asker names the program behind an event, with the chain blocks that bound it.
func (r *Run) Asker(e *Event) string {
	if e.Process < 1 || e.Process > len(r.Processes) {
		return ""
	}
	p := r.Processes[e.Process-1]
	return cmp.Or(p.line(100), "?") + p.chainNote()
}
