package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/statedir"
)

// addTrees mounts each snapshot's folders read-only, with writable scratch folders inside them.
func (v *view) addTrees() error {
	for _, t := range slices.Backward(v.trees) {
		for _, mount := range t.Mounts() {
			if err := v.addTree(t, mount); err != nil {
				return err
			}
		}
	}
	if _, shown := v.shownAs(v.Project.Dir); shown && v.plugin == "" {
		v.noticeUnverified()
	}
	return nil
}

func (v *view) addTree(t *Tree, mount string) error {
	target := filepath.Join(t.Place(), mount)
	if !t.Joined() {
		if present, err := v.holdMountPoint(target); err != nil || !present {
			return err
		}
	}
	t.mounted = append(t.mounted, mount)
	v.mounts = append(v.mounts, sandbox.Mount{Source: filepath.Join(t.Dir(), mount), Target: target, Guarded: !t.Joined()})
	for _, name := range t.Lock.Ecosystem.Traits().ScratchWith(v.profile.Scratch) {
		if err := v.addPrivate(filepath.Join("scratch", statedir.Name(target)+name), filepath.Join(target, name)); err != nil {
			return err
		}
	}
	return nil
}

// useTrees points the tools at the trees. Where two disagree, the nearer wins.
func (v *view) useTrees() error {
	var last []string
	for _, t := range v.trees {
		use := t.Lock.Ecosystem.Use(t.Place(), t.composed.Dir())
		v.set(use.Env)
		v.path, last = slices.Concat(use.First, v.path), slices.Concat(use.Last, last)
		if v.image != nil {
			v.lendInterpreter(use.Interpreter)
			continue
		}
		for _, dir := range use.Toolchains {
			v.showReadOnly(dir)
		}
	}
	v.path = append(v.path, last...)
	return nil
}

// noticeUnverified names packages that the host installed close by, which no snapshot covers.
func (v *view) noticeUnverified() {
	const most = 100
	dirs := slices.Compact([]string{v.Project.Root, v.Project.Dir})
	if folder, err := os.Open(v.Project.Dir); err == nil {
		entries, _ := folder.ReadDir(most)
		for _, entry := range entries {
			if entry.IsDir() && entry.Name()[0] != '.' && entry.Name() != "node_modules" {
				dirs = append(dirs, filepath.Join(v.Project.Dir, entry.Name()))
			}
		}
		_ = folder.Close()
	}
	for _, eco := range all.Ecosystems {
		for _, dir := range dirs {
			installed := filepath.Join(dir, eco.Traits().Installed)
			if installed == dir || slices.ContainsFunc(v.mounts, func(m sandbox.Mount) bool { return m.Target == installed }) {
				continue
			}
			entries, _ := os.ReadDir(installed)
			if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name()[0] != '.' }) {
				v.UI.Notice("%s is the host's own and is not verified; no lockfile that this run uses lies beside it", v.Project.Relative(installed))
			}
		}
	}
}

// holdMountPoint makes sure that a folder exists until the run ends, and then
// removes it if a run made it. Every run holds a shared lock on it, because
// removing a mount point detaches the mount even in other namespaces.
func (v *view) holdMountPoint(target string) (present bool, err error) {
	base := v.standIn
	if base == "" {
		if _, shown := v.shownAs(target); !shown {
			return true, nil // the sandbox makes it in its own root
		}
		base = v.Project.Root
	}
	root, err := os.OpenRoot(base)
	if err != nil {
		return false, err
	}
	defer root.Close()
	name := v.Project.Relative(target)
	path := filepath.Join(base, name)
	for {
		err := root.Mkdir(name, 0o755)
		made := err == nil
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil // a workspace that is not checked out
		}
		if !made && !errors.Is(err, fs.ErrExist) {
			return false, fmt.Errorf("making the mount point %s: %w", name, err)
		}
		if info, err := root.Lstat(name); err == nil && !info.IsDir() {
			return false, problem.Fail("cannot mount packages at %s: it is a symbolic link or a file", target).Hint("remove it; provgate needs a folder there, or nothing")
		}
		lock, err := durable.Lock(path, durable.Shared)
		if errors.Is(err, fs.ErrNotExist) {
			continue // another run has just removed it
		}
		if err != nil {
			return false, err
		}
		// The note outlives a crash, so that the next run cleans up.
		note := filepath.Join(v.Dirs.MountPoints(), statedir.Name(path))
		v.later(func() {
			if durable.Relock(lock, durable.Exclusive|durable.NoWait) == nil && os.Remove(note) == nil {
				removeMountPoint(path, lock)
			}
			_ = lock.Close()
		})
		if made {
			return true, errors.Join(os.MkdirAll(v.Dirs.MountPoints(), 0o700), os.WriteFile(note, nil, 0o600))
		}
		return true, nil
	}
}

// removeMountPoint removes the folder that is held, and nothing that the command has since made its path lead to.
func removeMountPoint(path string, held *os.File) {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return
	}
	defer parent.Close()
	made, _ := held.Stat()
	if found, err := parent.Lstat(filepath.Base(path)); err == nil && os.SameFile(made, found) {
		_ = parent.Remove(filepath.Base(path)) // if somebody has filled it, it is theirs now
	}
}
