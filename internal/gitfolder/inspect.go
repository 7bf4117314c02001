package gitfolder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/sandbox"
)

const gitlink = "160000"

// rawDiff has diff-tree name every path that differs, whatever the configuration says.
var rawDiff = []string{"diff-tree", "-r", "--raw", "-z", "--no-renames", "--ignore-submodules=none", "--no-commit-id"}

// inspectCommits objects to any commit on the way to tip that is new to the repository, and changes what no run may.
func (f *folder) inspectCommits(tip string) error {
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
	return fmt.Errorf("it changes %q, which is hidden or read-only, or a way to make your git run code", paths[0])
}
