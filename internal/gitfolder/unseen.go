package gitfolder

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
)

// This file is about the files that a sandbox's git does not see as the host's git does.

func splitNames(listed string) []string {
	return strings.FieldsFunc(listed, func(r rune) bool { return r == 0 })
}

// filtered names the tracked files that the host's git cleans before it stores them. A run has no filter, so it would commit
// git-crypt's files in plain text.
func (h host) filtered() ([]string, error) {
	var patterns []string
	for _, s := range h.settings {
		name, isFilter := strings.CutPrefix(s.key, "filter.")
		if ending := filepath.Ext(name); isFilter && (ending == ".clean" || ending == ".process") {
			patterns = append(patterns, ":(attr:filter="+strings.TrimSuffix(name, ending)+")")
		}
	}
	if len(patterns) == 0 {
		return nil, nil
	}
	listed, err := h.git(append([]string{"ls-files", "-z", "--"}, patterns...)...)
	return splitNames(listed), err
}

// checkNoneStaged stops a hook that would read a hidden file of the commit as empty, and so would find no secret in it.
// A file that only lacks its logins does not count.
func (h host) checkNoneStaged(covered []string, mounts []sandbox.Mount) error {
	hidden := slices.DeleteFunc(slices.Clone(covered), func(name string) bool {
		return slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return m.Target == h.WorkTree+"/"+name && m.Source != "" })
	})
	if !h.committing || len(hidden) == 0 {
		return nil
	}
	listStaged := []string{"--literal-pathspecs", "diff", "--cached", "--name-only", "-z", "--diff-filter=d", "--"}
	listed, err := h.git(append(listStaged, hidden...)...)
	if staged := splitNames(listed); len(staged) > 0 {
		return problem.Refuse("the hook: %s is staged, and is hidden from it as a secret", staged[0]).
			Hint("if it is meant to be committed: %s", problem.Command("allow", "--profile", "agent", "read:"+staged[0]))
	}
	return err
}
