package gitfolder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
)

// patience is how long one step of git's may take.
const patience = 10 * time.Minute

// A host is the project's repository, as the host's git sees it.
type host struct {
	project.OwnRepository
	settings []setting
	// index is the file to stage in. A git that runs a hook names its own, and is then committing.
	index      string
	committing bool
	// overrides switch the filters off: git may start one whenever it writes an index.
	overrides []string
}

type setting struct{ scope, key, value string }

func openHost(repository project.OwnRepository) (host, error) {
	h := host{OwnRepository: repository, index: repository.Own + "/index"}
	if named := os.Getenv("GIT_INDEX_FILE"); named != "" {
		if !filepath.IsAbs(named) {
			named = filepath.Join(h.WorkTree, named)
		}
		dir, _ := filepath.EvalSymlinks(filepath.Dir(named))
		if h.committing = sandbox.Within(dir, h.Own); h.committing {
			h.index = filepath.Join(dir, filepath.Base(named))
		}
	}
	listed, err := h.git("config", "--list", "--includes", "--show-scope", "--null")
	count := 0
	for fields := strings.Split(listed, "\x00"); len(fields) >= 2; fields = fields[2:] {
		key, value, hasValue := strings.Cut(fields[1], "\n")
		if !hasValue {
			value = "true"
		}
		h.settings = append(h.settings, setting{fields[0], key, value})
		if strings.HasPrefix(key, "filter.") {
			h.overrides = append(h.overrides, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=", count))
			count++
		}
	}
	h.overrides = append(h.overrides, fmt.Sprintf("GIT_CONFIG_COUNT=%d", count))
	return h, err
}

// withIndex returns the same repository with another index.
func (h host) withIndex(file string) host {
	h.index = file
	return h
}

func (h host) git(args ...string) (string, error) { return h.feed(nil, args...) }

// insist runs a command that is safe to repeat, and gives it a second chance. An editor's git often holds a lock for a moment.
func (h host) insist(args ...string) error {
	_, err := h.git(args...)
	if err != nil {
		time.Sleep(200 * time.Millisecond)
		_, err = h.git(args...)
	}
	return err
}

// feed runs git with an input, and returns its output without the last line break.
func (h host) feed(input io.Reader, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := h.Command(ctx, args...)
	cmd.Env = slices.Concat(cmd.Env, h.overrides, []string{"GIT_INDEX_FILE=" + h.index})
	cmd.Stdin = input
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		said := strings.TrimSpace(string(exit.Stderr))
		err = blamed(fmt.Errorf("git %s: %w: %.300s", args[0], err, said), said)
	}
	return strings.TrimSuffix(string(output), "\n"), err
}

// head returns the branch that is checked out or, if there is none, the commit.
func (h host) head() (string, error) {
	if branch, err := h.git("symbolic-ref", "--quiet", "HEAD"); err == nil {
		return branch, nil
	}
	return h.git("rev-parse", "--verify", "HEAD")
}

// refs returns the objects by ref, and the branches that other work trees have checked out.
func (h host) refs() (refs map[string]string, elsewhere map[string]bool, err error) {
	listed, err := h.git("for-each-ref", "--format=%(objectname) %(refname) %(worktreepath)")
	head, _ := h.head() // without one, every branch that is checked out counts
	refs = map[string]string{}
	elsewhere = map[string]bool{}
	for line := range strings.SplitSeq(listed, "\n") {
		if fields := strings.SplitN(line, " ", 3); len(fields) == 3 {
			refs[fields[1]] = fields[0]
			elsewhere[fields[1]] = fields[2] != "" && fields[1] != head
		}
	}
	return refs, elsewhere, err
}

// A stashed is one entry of the stash.
type stashed struct{ Commit, Message string }

// stash returns the newest entry first.
func (h host) stash() (entries []stashed) {
	listed, _ := h.git("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", stashRef, "--") // it fails if there is none
	for line := range strings.SplitSeq(listed, "\n") {
		if commit, message, found := strings.Cut(line, " "); found {
			entries = append(entries, stashed{commit, message})
		}
	}
	return entries
}

const stashRef = "refs/stash"

// readIn reads a regular file, and follows no link out of dir.
func readIn(dir, name string) ([]byte, error) {
	const largest = 1 << 30
	file, size, err := ecosystem.OpenProjectFile(dir, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > largest {
		return nil, fmt.Errorf("%s is larger than 1 GiB", name)
	}
	return io.ReadAll(io.LimitReader(file, size))
}

func isRealFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func isRealFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

func lines(items []string) io.Reader {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(item + "\n")
	}
	return strings.NewReader(text.String())
}
