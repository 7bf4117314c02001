package gitfolder

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
)

// A folder is one run's git folder. The run sees only git/ in it, and whoever uses it holds its lock.
type folder struct {
	session *session.Session
	profile policy.Profile
	host    host
	dir     string
	lock    *os.File
	start   start
	// used says that a command may have written to it. From then on the host only looks at it.
	used bool
}

// A state is what a repository holds of the things that are carried.
type state struct {
	// Head is a branch's full name, or a commit. Index is a tree.
	Head  string            `json:"head"`
	Index string            `json:"index"`
	Refs  map[string]string `json:"refs"`
	Stash []stashed         `json:"stash"`
}

// A start is what a folder began with. Only what differs from it is the run's doing.
type start struct {
	Version int `json:"version"`
	state
	// Hook says that the host's git was committing, and Merging that it had a merge to conclude.
	Hook    bool `json:"hook"`
	Merging bool `json:"merging"`
	// Guarded are the paths, from the top of the work tree, that no commit may change.
	Guarded []string `json:"guarded"`
	Stamp   string   `json:"stamp"`
}

const (
	startFile    = "start.json"
	startVersion = 1
	// asideEnding marks a folder that no run takes up again.
	asideEnding = ".unread"
)

var (
	errUnmerged   = errors.New("the index has conflicts")
	errUnfinished = errors.New("git has a rebase, a merge or a conflict to finish")
)

// open returns the folder that an earlier run left unfinished, or else a fresh one.
func open(s *session.Session, profile policy.Profile, repository project.OwnRepository) (*folder, error) {
	h, err := openHost(repository)
	if err != nil {
		return nil, err
	}
	if !isRealFolder(h.Common + "/objects") {
		return nil, problem.Refuse("%s/objects: it is no folder, and a link there could show the sandbox anything", h.Common)
	}
	parent := s.Dirs.GitFolders(s.Project.Root)
	left, _ := os.ReadDir(parent) // there may be none
	for _, entry := range left {
		// A hook must not move the branch under the git that started it.
		if h.committing || strings.HasSuffix(entry.Name(), asideEnding) {
			continue
		}
		f := &folder{session: s, profile: profile, host: h, dir: filepath.Join(parent, entry.Name())}
		if f.lock, err = durable.Lock(f.dir, durable.Exclusive|durable.NoWait); err != nil {
			continue // its run is going on
		}
		err := f.takeUp()
		if errors.Is(err, errUnfinished) {
			s.UI.Notice("going on where an earlier run ended: %v", err)
			return f, nil
		}
		if err := errors.Join(err, f.lock.Close()); err != nil {
			return nil, err
		}
	}
	f := &folder{session: s, profile: profile, host: h, dir: filepath.Join(parent, strings.ToLower(rand.Text()[:10]))}
	if f.lock, err = durable.LockDir(f.dir, durable.Exclusive); err != nil {
		return nil, err
	}
	if err := f.orFullDisk(f.seed()); err != nil {
		return nil, errors.Join(err, durable.RemoveAll(f.dir), f.lock.Close())
	}
	return f, nil
}

func (f *folder) git() string { return filepath.Join(f.dir, "git") }

// awaitTurn keeps other runs from reading or changing the repository until the result is closed.
// Carrying takes several of git's commands, and between them a branch, the index and the stash do not agree.
func (f *folder) awaitTurn() (*os.File, error) {
	return durable.LockDir(f.session.Dirs.GitFolders(f.host.Common), durable.Exclusive)
}

// takeUp finishes for an earlier run. A folder that still cannot be read is put aside, so that it stops no further run.
func (f *folder) takeUp() error {
	raw, err := os.ReadFile(filepath.Join(f.dir, startFile))
	if errors.Is(err, fs.ErrNotExist) { // no command ever saw it
		return durable.RemoveAll(f.dir)
	}
	if err := errors.Join(err, durable.CheckVersion(f.dir, raw, startVersion)); err != nil {
		return err
	}
	f.used = true
	if err = json.Unmarshal(raw, &f.start); err == nil {
		err = f.finish()
		// After a crash, that was only the first try.
		if err != nil && !errors.Is(err, errUnfinished) {
			err = f.finish()
		}
	}
	if isFullDisk(err) {
		return f.notCarried(err)
	}
	if err == nil || errors.Is(err, errUnfinished) {
		return err
	}
	f.session.UI.Notice("an earlier run's git folder cannot be read (%v); it is kept in %s, where your own git should not be run",
		err, f.dir+asideEnding)
	return os.Rename(f.dir, f.dir+asideEnding)
}

func (f *folder) notCarried(cause error) error {
	return problem.Fail("what the run did in git has not reached your repository: %w", cause).
		Hint("it is kept, and the next run under profile %q tries again", f.profile.Name)
}

// finish carries the folder's work to the project's repository, and removes the folder.
func (f *folder) finish() error {
	if !f.used || f.stamp() == f.start.Stamp {
		return f.remove()
	}
	if f.unfinished() && !f.start.Hook {
		return errUnfinished
	}
	// The run may have written a file that the configuration includes, and the filters in that must be off too.
	current, err := openHost(f.host.OwnRepository)
	if err != nil {
		return err
	}
	f.host = current
	end, err := f.fetch()
	if f.start.Hook && errors.Is(err, errUnfinished) {
		return errors.New("a hook left conflicts in the index")
	}
	if err != nil {
		return err
	}
	if err := f.orFullDisk(f.carry(end)); err != nil {
		return err
	}
	return f.remove()
}

// remove takes the start away first, so that what a crash leaves of the folder is not taken for the run's work.
func (f *folder) remove() error {
	return errors.Join(os.RemoveAll(filepath.Join(f.dir, startFile)), durable.RemoveAll(f.dir))
}

func (f *folder) has(name string) bool { return filetree.Exists(filepath.Join(f.git(), name)) }

func (f *folder) unfinished() bool {
	marks := []string{"rebase-merge", "rebase-apply", "sequencer", "CHERRY_PICK_HEAD", "REVERT_HEAD"}
	return slices.ContainsFunc(marks, f.has) || (f.has("MERGE_HEAD") && !f.start.Merging)
}

// stamp changes when git writes anything but an object. It opens no file and follows no link.
func (f *folder) stamp() string {
	sum := sha256.New()
	_ = filepath.WalkDir(f.git(), func(path string, entry fs.DirEntry, err error) error { // an error changes the sum
		if path == f.git()+"/objects" && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			_, err = fmt.Fprintln(sum, path, info.Size(), info.ModTime().UnixNano())
		}
		return err
	})
	return hex.EncodeToString(sum.Sum(nil))
}

func (f *folder) writeStart() error {
	raw, err := json.Marshal(f.start)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(f.dir, startFile), raw, 0o600)
}
