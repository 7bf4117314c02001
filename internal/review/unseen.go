package review

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
)

func isLockfile(name string) bool { return slices.Contains(all.Lockfiles, path.Base(name)) }

// unseen returns the lockfiles that differ from their past, and that the search has not come across.
func (p *past) unseen(s *session.Session, read, leftOut []ecosystem.Lockfile) (unseen []Lockfile, err error) {
	seen := map[string]bool{}
	for _, lock := range slices.Concat(read, leftOut) {
		seen[s.Project.Relative(lock.Dir, lock.File)] = true
	}
	for _, lock := range read {
		for name := range lock.Files() {
			seen[s.Project.Relative(lock.Dir, name)] = true
		}
	}
	tracked, err := project.Tracked(s.Project)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(s.Project.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	names := slices.DeleteFunc(slices.Concat(tracked, p.names), func(name string) bool { return seen[name] || !isLockfile(name) })
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		_, err := root.Lstat(name)
		gone := errors.Is(err, fs.ErrNotExist)
		switch {
		case gone && slices.Contains(p.names, name):
			unseen = append(unseen, Lockfile{Path: name, State: Deleted, Reason: "the base has it, and this checkout does not"})
		case !gone && !p.hasSame(root, name, s.Policy.Limits.Document):
			const reason = "it differs from the base, and is not among the lockfiles that provgate reads from this folder"
			unseen = append(unseen, Lockfile{Path: name, State: Unchecked, Reason: reason})
		}
	}
	return unseen, nil
}

// hasSame reports whether a file is as it was, but for the line endings that a checkout may give it.
func (p *past) hasSame(root *os.Root, name string, limit int64) bool {
	info, err := root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return false
	}
	today, todayErr := root.ReadFile(name)
	then, thenErr := os.ReadFile(filepath.Join(p.dir, name))
	plain := func(content []byte) []byte { return bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")) }
	return todayErr == nil && thenErr == nil && bytes.Equal(plain(today), plain(then))
}
