package gitfolder

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/durable"
)

const (
	branches = "refs/heads/"
	tags     = "refs/tags/"
	// keptRefs holds what was not carried. Git checks out nothing there unasked.
	keptRefs = "refs/provgate/"
	// reason is what the reflog says.
	reason = "provgate: carried from a run"
)

// A carrier takes what one run changed to the project's repository.
type carrier struct {
	*folder
	end state
	// now are the repository's refs, which the user may have moved meanwhile.
	now       map[string]string
	elsewhere map[string]bool
	// kept names what was not carried. failure is set if it could not even be kept.
	kept    []string
	failure error
}

// carry changes nothing that the run left as it found it. It may be repeated after a crash.
func (f *folder) carry(end state) (err error) {
	turn, err := f.awaitTurn()
	if err != nil {
		return err
	}
	defer turn.Close()
	c := &carrier{folder: f, end: end}
	if c.now, c.elsewhere, err = f.host.refs(); err != nil {
		return err
	}
	for _, ref := range slices.Sorted(maps.Keys(end.Refs)) {
		if object := end.Refs[ref]; object != f.start.Refs[ref] && object != c.now[ref] {
			c.keepIf(c.moveRef(ref, object), strings.TrimPrefix(ref, "refs/"), object)
		}
	}
	headErr := c.moveHead()
	if !isRef(end.Head) && end.Head != f.start.Head {
		c.keepIf(headErr, "detached", end.Head)
	}
	// The index of a git that was committing in an earlier run is gone.
	if end.Index != f.start.Index && f.start.Hook == f.host.committing {
		if headErr == nil {
			headErr = c.moveIndex()
		}
		c.keepIf(headErr, "index", end.Index)
		moved := end.Refs[end.Head] != f.start.Refs[end.Head] && !slices.Contains(c.kept, strings.TrimPrefix(end.Head, "refs/"))
		if headErr != nil && moved {
			c.session.UI.Notice("git: %s has moved and your index has not, so a commit would undo the run's; git reset mends that", end.Head)
		}
	}
	c.moveStash()
	// A branch may have been deleted because its commits are on one that was not carried.
	if len(c.kept) == 0 && !f.start.Hook {
		c.deleteBranches()
	}
	if f.host.committing {
		return errors.Join(c.failure, c.moveMessage())
	}
	if f.start.Merging && !f.has("MERGE_HEAD") && len(c.kept) == 0 && !f.start.Hook {
		for _, name := range mergeFiles {
			c.failure = errors.Join(c.failure, os.RemoveAll(filepath.Join(f.host.Own, name)))
		}
	}
	return c.failure
}

// keepIf gives an object that was not carried a ref, so that it is not lost.
func (c *carrier) keepIf(why error, name, object string) {
	if why == nil {
		return
	}
	ref := keptRefs + filepath.Base(c.dir) + "/" + name
	c.kept = append(c.kept, name)
	// That is no reason to leave it out for good.
	if isFullDisk(why) {
		c.failure = errors.Join(c.failure, why)
		return
	}
	if _, err := c.host.git("update-ref", "--no-deref", ref, object); err != nil {
		c.failure = errors.Join(c.failure, err)
		return
	}
	c.session.UI.Notice("git: %s was not carried to your repository: %v; it is kept as %s", name, why, ref)
}

func (c *carrier) moveRef(ref, object string) error {
	old := c.start.Refs[ref]
	switch {
	case c.start.Hook:
		return errors.New("a hook moves no branch or tag")
	case c.now[ref] != old:
		return errors.New("it was changed outside meanwhile")
	case c.elsewhere[ref]:
		return errors.New("another work tree has it checked out")
	case old != "" && strings.HasPrefix(ref, tags):
		return errors.New("a run moves no tag")
	}
	if err := c.inspectCommits(object); err != nil {
		return err
	}
	return c.host.insist("update-ref", "--no-deref", "-m", reason, ref, object, old)
}

// moveHead fails unless the repository ends up with the run's HEAD, which is what the run's index goes with.
func (c *carrier) moveHead() error {
	head := c.end.Head
	now, err := c.host.head()
	switch {
	case err != nil:
		return err
	case slices.Contains(c.kept, strings.TrimPrefix(head, "refs/")):
		return errors.New("its branch was not")
	case now == head:
		return nil
	case c.start.Hook:
		return errors.New("a hook checks nothing out")
	case now != c.start.Head || c.elsewhere[head]:
		return errors.New("HEAD was changed outside meanwhile, or another work tree has that branch")
	case isRef(head):
		if c.end.Refs[head] != "" { // a branch may have no commit yet
			if err := c.inspectSubmodules(c.end.Refs[head]); err != nil {
				return err
			}
		}
		return c.host.insist("symbolic-ref", "-m", reason, "HEAD", head)
	}
	if err := c.inspectCommits(head); err != nil {
		return err
	}
	return c.host.insist("update-ref", "--no-deref", "-m", reason, "HEAD", head)
}

// moveIndex keeps what the user has staged meanwhile, and fails if that is in the way.
func (c *carrier) moveIndex() error {
	if err := c.inspectIndex(c.end.Index); err != nil {
		return err
	}
	trees := []string{c.start.Index, c.end.Index}
	// A merge of two trees would stumble over a file that is only marked as to be added.
	if now, err := c.host.git("write-tree"); err == nil && now == c.start.Index {
		trees = trees[1:]
	}
	return c.host.insist(append([]string{"read-tree", "-m", "-i", "--no-recurse-submodules"}, trees...)...)
}

func (c *carrier) moveStash() {
	position := func(entries []stashed, wanted stashed) int {
		return slices.IndexFunc(entries, func(entry stashed) bool { return entry.Commit == wanted.Commit })
	}
	for i, entry := range slices.Backward(c.end.Stash) {
		if position(c.start.Stash, entry) >= 0 || position(c.host.stash(), entry) >= 0 {
			continue
		}
		err := c.inspectCommits(entry.Commit)
		if err == nil {
			err = c.host.insist("stash", "store", "--quiet", "--message="+entry.Message, entry.Commit)
		}
		c.keepIf(err, fmt.Sprintf("stash/%d", i), entry.Commit)
	}
	for _, entry := range c.start.Stash {
		if position(c.end.Stash, entry) >= 0 {
			continue
		}
		if at := position(c.host.stash(), entry); at >= 0 {
			_, err := c.host.git("stash", "drop", "--quiet", fmt.Sprintf("stash@{%d}", at))
			c.noteRemoved("a stash entry", entry.Commit, err)
		}
	}
}

func (c *carrier) deleteBranches() {
	head, _ := c.host.head() // moveHead has read it
	for _, ref := range slices.Sorted(maps.Keys(c.start.Refs)) {
		old := c.start.Refs[ref]
		if strings.HasPrefix(ref, branches) && c.end.Refs[ref] == "" && c.now[ref] == old && !c.elsewhere[ref] && ref != head {
			_, err := c.host.git("update-ref", "--no-deref", "-d", ref, old)
			c.noteRemoved("the branch "+strings.TrimPrefix(ref, branches), old, err)
		}
	}
}

// noteRemoved names the commit, since no reflog remembers it.
func (c *carrier) noteRemoved(what, commit string, err error) {
	c.failure = errors.Join(c.failure, err)
	if err == nil {
		c.session.UI.Notice("git: the run removed %s, which was %.12s", what, commit)
	}
}

// moveMessage hands the committing git the message as a hook has left it.
func (c *carrier) moveMessage() error {
	for _, name := range []string{messageFile, "MERGE_MSG"} {
		message, err := readIn(c.git(), name)
		old, oldErr := readIn(c.host.Own, name)
		if err != nil || oldErr != nil || bytes.Equal(message, old) {
			continue
		}
		if err := durable.WriteFile(filepath.Join(c.host.Own, name), message, 0o644); err != nil {
			return err
		}
	}
	return nil
}
