package runlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
)

// A log file has two lines of JSON: the run as it started, and as it ended. An analysis adds a third.
const (
	idTime    = "20060102-150405.000"
	extension = ".jsonl"

	keepFor   = 30 * 24 * time.Hour
	keepCount = 1000
	keepBytes = 100 << 20
	// Only a log this large can take keepCount of them past keepBytes, so only then are sizes added up.
	largeLog = keepBytes / keepCount
)

type logFile struct {
	*os.File
	pruned chan struct{}
}

func create(dir string, run *Run) (*logFile, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, run.ID+extension), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("starting the run log: %w", err)
	}
	file := &logFile{f, make(chan struct{})}
	go func() {
		defer close(file.pruned)
		if pruningIsDue(dir) {
			prune(dir, false)
		}
	}()
	_, err = appendRun(f, run)
	return file, err
}

func appendRun(f *os.File, run *Run) (int, error) {
	line, err := json.Marshal(run, jsontext.AllowInvalidUTF8(true)) // a path may be any bytes
	if err != nil {
		return 0, err
	}
	return f.Write(append(line, '\n'))
}

func (f *logFile) finish(run *Run) error {
	size, err := appendRun(f.File, run)
	<-f.pruned
	if size > largeLog {
		prune(filepath.Dir(f.Name()), true)
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return fmt.Errorf("writing the run log: %w", err)
	}
	return nil
}

func (f *logFile) discard() {
	<-f.pruned
	_ = f.Close()
	_ = os.Remove(f.Name()) // at worst it reads as a run that was killed
}

// pruningIsDue is true once a minute. Listing a thousand logs would add a millisecond to every run.
func pruningIsDue(dir string) bool {
	marker := filepath.Join(dir, "pruned")
	if info, err := os.Stat(marker); err == nil && time.Since(info.ModTime()).Abs() < time.Minute {
		return false
	}
	durable.Remember(marker, nil)
	return true
}

// prune leaves what it cannot delete to the next run.
func prune(dir string, bySize bool) {
	ids, _ := listIDs(dir)
	oldest := time.Now().UTC().Add(-keepFor).Format(idTime)
	total := int64(0)
	for i, id := range ids {
		file := filepath.Join(dir, id+extension)
		if bySize {
			if info, err := os.Stat(file); err == nil {
				total += info.Size()
			}
		}
		if (i >= keepCount || id < oldest || total > keepBytes) && knownFormat(file) {
			_ = os.Remove(file)
		}
	}
}

// knownFormat is false for a later release's log, which that release may keep by other rules.
func knownFormat(file string) bool {
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	first, _ := bufio.NewReader(f).ReadBytes('\n') // a crash may have cut it short
	return durable.CheckVersion(file, first, Version) == nil
}

// listIDs lists the logs in dir, newest first.
func listIDs(dir string) (ids []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range slices.Backward(entries) {
		if id, ok := strings.CutSuffix(entry.Name(), extension); ok {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// read returns a log as far as it was written.
func read(dir, id string) (*Run, error) {
	raw, err := os.ReadFile(filepath.Join(dir, id+extension))
	if err != nil {
		return nil, err
	}
	for _, line := range slices.Backward(slices.Collect(bytes.Lines(raw))) {
		var run Run
		if json.Unmarshal(line, &run) == nil && run.Version == Version {
			return &run, nil
		}
		// Any other line was cut short by a crash.
		if err := durable.CheckVersion("log "+id, line, Version); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("log %s is empty: %w", id, fs.ErrNotExist)
}

// Search calls visit with each log, newest first, until it returns false.
func Search(dir string, visit func(*Run) bool) error {
	ids, err := listIDs(dir)
	for _, id := range ids {
		run, err := read(dir, id)
		if errors.Is(err, fs.ErrNotExist) {
			continue // pruned meanwhile
		}
		if err != nil || !visit(run) {
			return err
		}
	}
	return err
}

// Find returns the newest run whose ID starts or ends with id. With no id, it is the project's last.
func Find(dir, id, project string) (found *Run, err error) {
	logged := string([]rune(project)) // with U+FFFD for each byte that is not UTF-8
	err = Search(dir, func(run *Run) bool {
		if (id == "" && run.Project == logged) || (id != "" && (strings.HasPrefix(run.ID, id) || strings.HasSuffix(run.ID, id))) {
			found = run
		}
		return found == nil
	})
	switch {
	case err != nil || found != nil:
		return found, err
	case id == "":
		return nil, problem.Fail("nothing has been run in %s", project).Hint("to list every project's runs: provgate log --list")
	}
	return nil, problem.Fail("there is no run %q", id).Hint("to list them: provgate log --list")
}
