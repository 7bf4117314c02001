package job

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/view"
)

// A Workshop is a throwaway stand-in for the project, for jobs that must not touch the real one.
type Workshop struct {
	// StandIn takes the project's place, and has its name. Work is a folder beside it for anything else.
	StandIn, Work string
	// Dir is the folder that steps run in, as they see it.
	Dir string
	// Tools are mounted in each Step.
	Tools compose.Trees
	// Home is that of each Step.
	Home Home
	// Hides, if set, names the files that Copy leaves out. Profile.Hides makes one.
	Hides   func(path string) bool
	session *session.Session
	discard func()
	streams []*os.File
}

// NewWorkshop makes an empty one.
func NewWorkshop(s *session.Session, dir string) (*Workshop, error) {
	work, discard, err := s.Throwaway()
	if err != nil {
		return nil, err
	}
	w := &Workshop{StandIn: filepath.Join(work, "copy", filepath.Base(s.Project.Root)), Work: work, Dir: dir, session: s, discard: discard}
	if err := os.MkdirAll(w.StandIn, 0o755); err != nil {
		discard()
		return nil, err
	}
	return w, nil
}

// Close throws it away.
func (w *Workshop) Close() {
	for _, stream := range w.streams {
		_ = stream.Close()
	}
	w.discard()
}

// Inside returns where a path of the project lies in the stand-in.
func (w *Workshop) Inside(path string) string {
	return filepath.Join(w.StandIn, w.session.Project.Relative(path))
}

// Intact reports whether Dir is still reached without following a link, whatever a job has done.
func (w *Workshop) Intact() bool {
	root, rootErr := filepath.EvalSymlinks(w.StandIn)
	real, err := filepath.EvalSymlinks(w.Inside(w.Dir))
	return rootErr == nil && err == nil && real == filepath.Join(root, w.session.Project.Relative(w.Dir))
}

// Copy fills the stand-in with a project's files. It leaves out history, what tools have generated, and provgate's own folders and keys.
func (w *Workshop) Copy(from string) error {
	return w.copyBut(from, func(string, fs.DirEntry) bool { return false })
}

func (w *Workshop) copyBut(from string, skip func(name string, entry fs.DirEntry) bool) error {
	secret := w.session.Secrets()
	return filetree.Copy(w.StandIn, from, func(name string, entry fs.DirEntry) bool {
		info, err := entry.Info()
		hidden := w.Hides != nil && w.Hides(filepath.Join(from, name))
		return err != nil || skip(name, entry) || secret(info) || isNoSource(from, name, entry) || hidden
	})
}

// isNoSource recognises history, and what tools have generated.
func isNoSource(root, name string, entry fs.DirEntry) bool {
	return entry.Name() == ".git" || (!entry.Type().IsRegular() && project.Generated(filepath.Join(root, name)))
}

// Quiet returns streams that read nothing, and write to one file for ShowOutput.
func (w *Workshop) Quiet() (sandbox.Stdio, error) {
	nothing, openErr := os.Open(os.DevNull)
	output, createErr := os.CreateTemp(w.Work, "output-")
	w.streams = append(w.streams, nothing, output)
	return sandbox.Stdio{nothing, output, output}, errors.Join(openErr, createErr)
}

// ShowOutput shows the last lines that were written to the streams of the latest Quiet.
func (w *Workshop) ShowOutput() {
	const most, window = 20, 4 << 10
	output := w.streams[len(w.streams)-1]
	size, _ := output.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(output, max(size-window, 0), window)) // the failure is reported either way
	lines := strings.Split(strings.TrimSpace(string(tail)), "\n")
	for _, line := range lines[max(len(lines)-most, 0):] {
		w.session.UI.Notice("| %s", line)
	}
}

// Step runs one with no grants. Its standard output goes to stdout or, if that is nil, into what a failure shows.
func (w *Workshop) Step(step ecosystem.Step, gate Gate, scripts Scripts, stdout *os.File) (*Outcome, error) {
	if err := w.writeInputs(step.Inputs); err != nil {
		return nil, err
	}
	return w.StepIn(step, stdout, Spec{
		Profile: AnyProgram("installing"),
		Sees:    view.Contents{StandIn: w.StandIn, Trees: w.Tools},
		Home:    w.Home,
		Gate:    gate,
		Scripts: scripts,
	})
}

// ErrStepFailed matches the error of a step that ran and did not succeed.
var ErrStepFailed = errors.New("failed")

// StepIn is Step in a sandbox of the caller's choice. It fills in the command, its folder and its streams.
func (w *Workshop) StepIn(step ecosystem.Step, stdout *os.File, spec Spec) (outcome *Outcome, err error) {
	ui := w.session.UI
	ui.Notice("running %s, once and confined", step.What)
	if spec.Stdio, err = w.Quiet(); err != nil {
		return nil, err
	}
	spec.Stdio[1] = cmp.Or(stdout, spec.Stdio[1])
	spec.Args = step.Args
	spec.Sees.Dir = w.Dir
	spec.Sees.Env = step.Env
	spec.Sees.Toolchains = step.Toolchains
	spec.Sees.Locale = true
	if outcome, err = Run(w.session, spec); err != nil {
		return nil, err
	}
	for _, line := range outcome.Log.ToReview() {
		ui.Notice("%s", line)
	}
	if outcome.Status == 128+int(syscall.SIGINT) || outcome.Status == 128+int(syscall.SIGTERM) {
		return nil, problem.Fail("%s was interrupted", step.What)
	}
	if outcome.Status != 0 {
		return nil, w.failure(step, outcome)
	}
	for _, e := range outcome.Log.Of(runlog.Refusal) {
		ui.Notice("%s; the script went on without it", e.Reason)
	}
	return outcome, nil
}

func (w *Workshop) writeInputs(inputs map[string]ecosystem.File) error {
	root, err := os.OpenRoot(w.StandIn)
	if err != nil {
		return err
	}
	defer root.Close()
	dir := w.session.Project.Relative(w.Dir)
	secret := w.session.Secrets()
	for name, file := range inputs {
		if name = path.Join(dir, name); w.liesIn(name, secret) {
			continue // the project chose its inputs
		}
		if err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.RemoveAll(name),
			root.WriteFile(name, file.Content, file.Mode)); err != nil {
			return err
		}
	}
	return root.MkdirAll(dir, 0o755)
}

// liesIn reports whether a file of the project, or a folder on the way to it, matches.
func (w *Workshop) liesIn(name string, matches func(fs.FileInfo) bool) bool {
	real, _ := filepath.EvalSymlinks(filepath.Join(w.session.Project.Root, name)) // an input need not be on disk
	for ; len(real) > len(w.session.Project.Root); real = filepath.Dir(real) {
		if info, err := os.Stat(real); err == nil && matches(info) {
			return true
		}
	}
	return false
}

func (w *Workshop) failure(step ecosystem.Step, outcome *Outcome) error {
	w.ShowOutput()
	refusals := outcome.Log.Of(runlog.Refusal)
	failure := problem.Fail("%s %w with status %d", step.What, ErrStepFailed, outcome.Status)
	if len(refusals) > 0 && outcome.Status != problem.StatusFailed {
		failure = problem.Refuse("what %s asked for, and that %w with status %d", step.What, ErrStepFailed, outcome.Status)
	}
	var said []string
	for _, e := range refusals[:min(len(refusals), 3)] {
		for _, line := range append([]string{e.Reason}, e.Hints...) {
			if !slices.Contains(said, line) {
				failure = failure.Hint("%s", line)
				said = append(said, line)
			}
		}
	}
	failure = failure.Hint("nothing was sealed; to see what ran: provgate log %s", outcome.Log.ID)
	if step.Hint != "" {
		failure = failure.Hint("%s", step.Hint)
	}
	return failure
}
