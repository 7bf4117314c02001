package job

import (
	"bytes"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/text"
)

// The kernel tells nobody of a write that a read-only mount has stopped, or of the file that a skipped script would
// have made. So causes are read from the end of the command's output. The command chooses that text: it only ever
// selects among hints that are true of this sandbox.
var (
	readOnlyLine = text.Pattern(`(?im)^.*(EROFS|read-only file ?system|os error 30).*$`)
	colours      = text.Pattern("\x1b\\[[0-9;?]*[A-Za-z]")
	pathLike     = text.Pattern(`[^\s'"` + "`" + `‘’:,()\[\]]+`)
	scratchName  = text.Pattern(`^\.[A-Za-z0-9][A-Za-z0-9._-]*$`)
)

// endedBadly is Failed, and also so for the high statuses with which git and programs that crash end.
func (o *Outcome) endedBadly() bool {
	return o.Status != 0 && o.Status != problem.StatusRefused && o.Status != problem.StatusFailed && o.NotStarted == nil
}

// Explained reports whether the output shows a read-only folder or a skipped script to be the cause of a failure.
func (o *Outcome) Explained() bool {
	return o.ReadOnly != nil || slices.ContainsFunc(o.Log.Of(runlog.Skip), o.blamesSkip)
}

// blamesRefusal is so for what the output names, and for all of them if the status is provgate's own.
func (o *Outcome) blamesRefusal(e *runlog.Event) bool {
	subject := e.Subject
	if address, err := url.Parse(subject); err == nil && address.Hostname() != "" {
		subject = address.Hostname()
	}
	return !o.endedBadly() || mentions(o.Output, subject)
}

// blamesSkip is so if the output has the package's name in a path, or on a line that reports an error.
func (o *Outcome) blamesSkip(e *runlog.Event) bool {
	if !o.endedBadly() || o.ReadOnly != nil {
		return false
	}
	// The project's own installation was tried, so its failure is suspect whatever the command says.
	if e.Subject == policy.OwnScripts {
		return true
	}
	name := policy.Identify(e.Subject).Name
	for line := range bytes.Lines(o.Output) {
		lower := bytes.ToLower(line)
		isError := slices.ContainsFunc([]string{"error", "cannot", "could not", "fail", "not found", "no such", "missing", "install"},
			func(word string) bool { return bytes.Contains(lower, []byte(word)) })
		if name != "" && isError && mentions(lower, strings.ToLower(name)) {
			return true
		}
	}
	return false
}

// mentions looks for a name that is no part of a longer one.
func mentions(output []byte, name string) bool {
	found, _ := regexp.Match(`(^|[^\w-])`+regexp.QuoteMeta(name)+`($|[^\w-])`, output) // a name that is not UTF-8 is not found
	return found
}

// readOnlyCause explains the last write that the output says was stopped, or returns nil.
func (j *job) readOnlyCause(output []byte) error {
	lines := readOnlyLine().FindAll(output, -1)
	if len(lines) == 0 {
		return nil
	}
	for _, word := range pathLike().FindAllString(string(lines[len(lines)-1]), -1) {
		if !filepath.IsAbs(word) {
			word = filepath.Join(j.view.Dir, word)
		}
		if cause := j.whyReadOnly(filepath.Clean(word)); cause != nil {
			return cause
		}
	}
	return problem.Fail("the command tried to write to a read-only folder").
		Hint("it can write the project, its own home and /tmp; for another folder: provgate allow write:FOLDER")
}

func (j *job) whyReadOnly(file string) error {
	project := j.session.Project
	if sandbox.Within(file, filepath.Join(project.Root, ".git")) {
		return problem.Fail("the command tried to change .git, which is read-only so that nothing is left there for your own git to run").
			Allow("git:branches")
	}
	for _, mounted := range j.view.Packages {
		below, inside := strings.CutPrefix(file+"/", mounted.Target+"/")
		if !inside {
			continue
		}
		cause := problem.Fail("the command tried to write %s, and approved packages are read-only", project.Shown(file))
		first, _, _ := strings.Cut(below, "/")
		if len(mounted.Ecosystem.Traits().Scratch) > 0 && scratchName().MatchString(first) && !filetree.Exists(mounted.Source+"/"+first) {
			return cause.Allow("scratch:" + first)
		}
		return cause.Hint("for a copy that lasts one run, put your package manager's install command first: sh -c 'INSTALL && COMMAND'")
	}
	return nil
}
