package gitfolder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/sandbox"
)

const gitlink = "160000"

// rawDiff has diff-tree name every path that differs, whatever the configuration says.
var rawDiff = []string{"diff-tree", "-r", "--raw", "-z", "--no-renames", "--ignore-submodules=none", "--no-commit-id"}

// inspectCommits objects to any commit on the way to tip that is new to the repository, and changes what no run may.
func (f *folder) inspectCommits(tip string) error {
	if err := f.inspectSubmodules(tip); err != nil {
		return err
	}
	// What an earlier run was refused is still new.
	commits, err := f.host.git("rev-list", tip+"^{commit}", "--not", "--exclude="+keptRefs+"*", "--all")
	if err != nil || commits == "" {
		return err
	}
	// Of a merge, only what differs from every parent is its own change.
	diff, err := f.host.feed(strings.NewReader(commits+"\n"), slices.Concat(rawDiff, []string{"--root", "-c", "--stdin"})...)
	if err != nil {
		return err
	}
	return objection(f.forbidden(diff))
}

// inspectIndex objects to what is staged, unless the index had it before, or the commit that is checked out has it.
func (f *folder) inspectIndex(tree string) error {
	if err := f.inspectSubmodules(tree); err != nil {
		return err
	}
	diff, err := f.host.git(slices.Concat(rawDiff, []string{f.start.Index, tree})...)
	if err != nil {
		return err
	}
	paths := f.forbidden(diff)
	if len(paths) == 0 {
		return nil
	}
	if diff, err = f.host.git(slices.Concat(rawDiff, []string{"HEAD", tree, "--"})...); err == nil { // a branch may have no commit yet
		staged := strings.Split(diff, "\x00")
		paths = slices.DeleteFunc(paths, func(path string) bool { return !slices.Contains(staged, path) })
	}
	return objection(paths)
}

// inspectSubmodules objects to a submodule that the index lacked, if its folder is not empty.
// An old commit may have one, and the run may have put a repository of its own there.
func (f *folder) inspectSubmodules(object string) error {
	diff, err := f.host.git(slices.Concat(rawDiff, []string{f.start.Index, object + "^{tree}", "--"})...)
	for fields := strings.Split(diff, "\x00"); err == nil && len(fields) >= 2; fields = fields[2:] {
		modes := strings.Fields(strings.TrimPrefix(fields[0], ":"))
		if modes[1] != gitlink || modes[0] == gitlink {
			continue
		}
		entries, unread := os.ReadDir(filepath.Join(f.host.WorkTree, fields[1]))
		if len(entries) > 0 || (unread != nil && !errors.Is(unread, fs.ErrNotExist)) {
			return objection(fields[1:2])
		}
	}
	return err
}

// forbidden returns the paths of a raw diff that are guarded, or that become a submodule, which the host's git would enter.
func (f *folder) forbidden(diff string) (paths []string) {
	for fields := strings.Split(diff, "\x00"); len(fields) >= 2; fields = fields[2:] {
		// A record has a colon and a mode for each parent, and then the new mode.
		parents := strings.Count(fields[0], ":")
		modes := strings.Fields(strings.TrimLeft(fields[0], ":"))
		path := fields[1]
		touches := func(guard string) bool {
			return sandbox.Within("/"+path, "/"+guard) || sandbox.Within("/"+guard, "/"+path)
		}
		switch {
		case len(modes) <= parents:
			paths = append(paths, path)
		case modes[parents] == gitlink:
			if !slices.Contains(modes[:parents], gitlink) {
				paths = append(paths, path)
			}
		case slices.ContainsFunc(f.start.Guarded, touches):
			paths = append(paths, path)
		}
	}
	return paths
}

func objection(paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	return fmt.Errorf("it changes %q, which is hidden, read-only or filtered, or a way to make your git run code", paths[0])
}
