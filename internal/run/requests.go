package run

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/statedir"
)

const (
	requestVersion = 1
	// mostRequests bounds what a sandbox can leave, and requestLife keeps a forgotten request from being approved by surprise.
	mostRequests = 16
	requestLife  = 24 * time.Hour
)

// A request asks for a command to be recorded. Where nobody can be asked, it waits in the state folder. It grants nothing.
type request struct {
	Version int      `json:"version"`
	Dir     string   `json:"dir"`
	Command []string `json:"command"`
	// Profile is that of the run which asked. The recording sees no file that is hidden from it.
	Profile string `json:"profile"`
}

func (r request) file(s *session.Session) string {
	return filepath.Join(s.Dirs.Requests(s.Project.Root), statedir.Name(r.Dir+"\x00"+strings.Join(r.Command, "\x00"))+".json")
}

// isKnown reports whether it is for a package manager's edit, or for a tool.
func (r request) isKnown() bool { return isEdit(r.Command) || runsTool(r.Command) }

// settling returns the command that does what it asks.
func (r request) settling(flags ...string) string {
	if runsTool(r.Command) {
		return pinCommand(r.Command, flags...)
	}
	return problem.Command(slices.Concat([]string{"approve"}, flags, []string{"--"}, r.Command)...)
}

// leave stores the request, and returns the refusal of its subject that says so.
func (r request) leave(s *session.Session, subject string) error {
	r.Version = requestVersion
	refusal := problem.Refuse("%s: it is not approved, and there is no terminal to ask on", subject)
	if !utf8.ValidString(r.Dir + strings.Join(r.Command, " ")) {
		return refusal.Hint("no request was left, since its folder or command is not UTF-8")
	}
	waiting, err := waitingRequests(s)
	if err != nil {
		return err
	}
	if len(waiting) >= mostRequests {
		return refusal.Hint("%d requests are waiting already; to review them, outside the sandbox: provgate approve", len(waiting))
	}
	encoded, err := json.Marshal(r)
	if err == nil {
		err = errors.Join(os.MkdirAll(filepath.Dir(r.file(s)), 0o700), durable.WriteFile(r.file(s), encoded, 0o600))
	}
	if err != nil {
		return err
	}
	return refusal.Hint("the request is waiting; to review it, in this project and outside the sandbox: provgate approve").
		Hint("or, for this one alone: %s", r.settling())
}

// withdraw removes the request, if it is waiting.
func (r request) withdraw(s *session.Session) { _ = os.Remove(r.file(s)) }

// isAwaited reports whether the sandbox that asked is still running. It holds a lock on the file for as long.
func (r request) isAwaited(s *session.Session) bool {
	lock, err := durable.Lock(r.file(s), durable.Exclusive|durable.NoWait)
	if err == nil {
		_ = lock.Close()
	}
	return errors.Is(err, syscall.EWOULDBLOCK)
}

// waitingRequests returns the project's, the oldest first.
func waitingRequests(s *session.Session) (waiting []request, err error) {
	files, _ := filepath.Glob(filepath.Join(s.Dirs.Requests(s.Project.Root), "*.json")) // the folder's name is a digest
	left := map[string]time.Time{}
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil || time.Since(info.ModTime()) > requestLife {
			_ = os.Remove(file)
			continue
		}
		var r request
		encoded, err := os.ReadFile(file)
		if err == nil {
			err = errors.Join(durable.CheckVersion(file, encoded, requestVersion), json.Unmarshal(encoded, &r))
		}
		if err != nil {
			return nil, err
		}
		left[r.file(s)] = info.ModTime()
		waiting = append(waiting, r)
	}
	slices.SortFunc(waiting, func(a, b request) int { return left[a.file(s)].Compare(left[b.file(s)]) })
	return waiting, nil
}

// record carries the request out, given consent. The session is that of its folder.
func (r request) record(ctx context.Context, s *session.Session, consent bool, stdout *os.File) (*job.Outcome, error) {
	profile, err := s.Policy.Profile(r.Profile, s.Project.Root)
	if err != nil {
		return nil, err
	}
	options := RecordOptions{Args: r.Command, Consent: consent, Stdout: stdout, Ran: func(*job.Outcome) {}, asker: &profile}
	outcome, _, err := Record(ctx, guarded(s), options)
	return outcome, err
}

// SettleRequests records each command that a sandbox of this project has asked for, and has its result approved.
// A request is gone once the user has seen it, whatever came of it.
func SettleRequests(ctx context.Context, s *session.Session, consent bool) error {
	waiting, err := waitingRequests(s)
	if err != nil {
		return err
	}
	var failures problem.List
	for _, r := range waiting {
		s.UI.Notice("a sandbox asks to run this in %s: %s", r.Dir, shellescape.QuoteCommand(r.Command))
		// A script's --yes is not meant for what a run has left behind, nor for just any command.
		if (consent && (!r.isAwaited(s) || !r.isKnown())) || (!consent && !s.UI.Interactive()) {
			s.UI.Notice("it is left waiting; to approve it unasked: %s", r.settling("--yes"))
			continue
		}
		if err := os.Remove(r.file(s)); err != nil {
			return err
		}
		if err := r.settle(ctx, s, consent); err != nil {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures.Err(), s.Adopt(s.Repo.Refresh()))
}

// confirm comes before the recording of a command that is not known, and so may do anything there.
func (r request) confirm(s *session.Session) error {
	if r.isKnown() || guarded(s).UI.Confirm("Record it, on a copy of the project?") {
		return nil
	}
	return problem.Refuse("the command: you did not agree to record it")
}

func (r request) settle(ctx context.Context, s *session.Session, consent bool) error {
	there, err := sessionIn(s, r.Dir)
	if err == nil {
		err = r.confirm(there)
	}
	if err != nil {
		return err
	}
	if t := toolOf(guarded(there), r.Command); t != nil {
		_, err := t.approve(ctx, admit.Wish{Consent: consent})
		return err
	}
	outcome, err := r.record(ctx, there, consent, os.Stderr)
	if err != nil || outcome.Status == 0 {
		return err
	}
	for _, line := range outcome.Summary() {
		s.UI.Notice("%s", line)
	}
	return problem.Fail("the command failed with status %d, so nothing was approved and the project is unchanged", outcome.Status)
}

// sessionIn returns one for a folder that a sandbox has named, with the trust repository as it is now.
func sessionIn(s *session.Session, dir string) (*session.Session, error) {
	if real, err := filepath.EvalSymlinks(dir); err != nil || real != dir || !sandbox.Within(dir, s.Project.Root) {
		return nil, problem.Fail("%s is no folder of the project", dir)
	}
	there := s.In(s.Project.Root, dir)
	there.Path = s.Path
	return there, there.Adopt(there.Repo.Refresh())
}
