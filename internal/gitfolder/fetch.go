package gitfolder

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/view"
)

// reportScript prints a folder's state, an empty line, and a pack. Its input names the objects that the host has.
const reportScript = `
git() { command git -c core.fsmonitor= -c core.hooksPath=/dev/null -c log.showSignature=false "$@"; }
rm -f "$GIT_DIR/index.lock" # a git that was killed leaves it
head=$(git symbolic-ref --quiet HEAD || git rev-parse --verify HEAD)
unmerged=$(git ls-files --unmerged)
if [ -n "$unmerged" ]; then echo unmerged; exit; fi
index=$(git write-tree)
{
	echo "index $index"
	case $head in refs/*) echo "branch $head" ;; *) echo "detached $head" ;; esac
	git for-each-ref --format='ref %(objectname) %(refname)' refs/heads refs/tags
	if git show-ref --quiet --verify refs/stash; then git log --walk-reflogs --format='stash %H %gs' refs/stash --; fi
} > /tmp/state
{
	while read -r kind object rest; do [ "$kind" = branch ] || echo "$object"; done < /tmp/state
	cat
} | git rev-list --objects --ignore-missing --stdin > /tmp/objects
cat /tmp/state
echo
git pack-objects --quiet --local --stdout < /tmp/objects
`

// maxReported bounds the lines of a report, beyond those that the folder began with.
const maxReported = 1000

// fetch has a job with no grants read the folder, and takes in the objects. All that it returns is the command's word.
func (f *folder) fetch() (end state, err error) {
	w, err := job.NewWorkshop(f.session, f.host.WorkTree)
	if err != nil {
		return end, err
	}
	defer w.Close()
	defer func() { err = f.orFullDisk(err) }() // while the report still takes its room
	report, err := os.Create(w.Work + "/report")
	if err != nil {
		return end, err
	}
	defer report.Close()
	if err := f.report(w, report); err != nil {
		return end, err
	}
	limit := f.session.Policy.Limits.Artifact
	reader := bufio.NewReaderSize(io.NewSectionReader(report, 0, limit), 64<<10)
	if end, err = readState(reader, len(f.start.Refs)+len(f.start.Stash)+maxReported); err != nil {
		return end, err
	}
	// A pack's header ends with the number of its objects.
	if header, err := reader.Peek(12); err != nil || binary.BigEndian.Uint32(header[8:]) > 0 {
		if _, err := f.host.feed(reader, "index-pack", "--strict", "--stdin"); err != nil {
			return end, err
		}
	}
	_, err = f.host.feed(lines(end.objects()), "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
	return end, err
}

func (f *folder) report(w *job.Workshop, to *os.File) error {
	const inside = "/run/git/folder"
	var known strings.Builder
	for _, object := range f.start.objects() {
		known.WriteString("^" + object + "\n")
	}
	if err := os.WriteFile(w.Work+"/known", []byte(known.String()), 0o600); err != nil {
		return err
	}
	input, err := os.Open(w.Work + "/known")
	if err != nil {
		return err
	}
	defer input.Close()
	quiet, err := w.Quiet()
	if err != nil {
		return err
	}
	profile := job.AnyProgram("reading git")
	profile.Runtime = f.profile.Runtime
	profile.Time = patience
	// Its log is thrown away with the workshop, so that the last run stays the user's own.
	s := f.session.In(f.host.WorkTree, f.host.WorkTree)
	s.Dirs.State = w.Work + "/state"
	outcome, err := job.Run(s, job.Spec{
		Args:    []string{"sh", "-ec", reportScript},
		Stdio:   sandbox.Stdio{input, to, quiet[2]},
		Profile: profile,
		Sees: view.Contents{
			StandIn: w.StandIn,
			Env:     []string{"GIT_DIR=" + inside, "GIT_ALLOW_PROTOCOL=", "GIT_NO_REPLACE_OBJECTS=1"},
			Mounts:  []sandbox.Mount{{Source: f.git(), Target: inside, Writable: true}, f.objects()},
		},
	})
	if err == nil && outcome.Status != 0 {
		w.ShowOutput()
		return fmt.Errorf("reading the run's git folder failed with status %d", outcome.Status)
	}
	return err
}

// readState lets nothing through that git could take for an option, a revision's expression or a ref of another kind.
func readState(report *bufio.Reader, most int) (end state, err error) {
	end.Refs = map[string]string{}
	for range most {
		raw, err := report.ReadSlice('\n')
		if err != nil {
			return end, fmt.Errorf("reading the report of the run's git folder: %w", err)
		}
		line := strings.TrimSuffix(string(raw), "\n")
		kind, value, _ := strings.Cut(line, " ")
		object, rest, _ := strings.Cut(value, " ")
		switch {
		case line == "" && end.Head != "" && end.Index != "":
			return end, nil
		case kind == "unmerged":
			return end, errUnfinished
		case kind == "index" && isObject(value):
			end.Index = value
		case kind == "branch" && isNamed(value, branches), kind == "detached" && isObject(value):
			end.Head = value
		case kind == "ref" && isObject(object) && (isNamed(rest, branches) || isNamed(rest, tags)):
			end.Refs[rest] = object
		case kind == "stash" && isObject(object):
			end.Stash = append(end.Stash, stashed{object, rest})
		default:
			return end, fmt.Errorf("the run's git folder reports %.80q", line)
		}
	}
	return end, errors.New("the run made too many branches, tags and stash entries")
}

func isObject(name string) bool {
	return (len(name) == 40 || len(name) == 64) && strings.Trim(name, "0123456789abcdef") == ""
}

func isNamed(ref, prefix string) bool {
	return strings.HasPrefix(ref, prefix) && !strings.Contains(ref, "..") && !strings.Contains(ref, "@{") && !strings.ContainsAny(ref, " ~^:")
}

// objects returns all that a state points to.
func (s state) objects() []string {
	objects := append(slices.Collect(maps.Values(s.Refs)), s.Index)
	if !isRef(s.Head) {
		objects = append(objects, s.Head)
	}
	for _, entry := range s.Stash {
		objects = append(objects, entry.Commit)
	}
	return objects
}
