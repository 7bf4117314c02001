package view

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
)

// lendLockfiles shows a tool that insists on a lockfile the one that was resolved for its project. See [ecosystem.Insistent].
// A stand-in gets none, so that a recorded command can write one.
func (p *planner) lendLockfiles() error {
	for _, t := range p.Trees {
		name := t.Lock.Ecosystem.Traits().InsistsOn()
		if name == "" || !t.Lock.Declared || p.StandIn != "" || !p.table.shows(t.Lock.Dir) {
			continue
		}
		if err := p.lend(filepath.Join(t.Composed.Dir(), name), filepath.Join(t.Lock.Dir, name)); err != nil {
			return fmt.Errorf("mounting the resolved %s: %w", name, err)
		}
	}
	return nil
}

// lend mounts a copy that is this run's own. It can be written, since a tool also notes the project's own version there.
func (p *planner) lend(resolved, target string) error {
	content, err := os.ReadFile(resolved)
	if err != nil {
		return err
	}
	dir, discard, err := durable.Stage(p.Dirs.Throwaway(), "lent-")
	if err != nil {
		return err
	}
	p.view.releases = append(p.view.releases, discard)
	source := filepath.Join(dir, filepath.Base(target))
	if err := os.WriteFile(source, content, 0o644); err != nil {
		return err
	}
	p.table.add(sandbox.Mount{Source: source, Target: target, Writable: true})
	return p.view.holdFile(p.Project.Root, p.Project.Relative(target))
}

// holdFile is hold for an empty file. The lock is on its folder, since the host's own tool would wait for one on the file.
func (m *mountPoints) holdFile(base, name string) error {
	project, err := os.OpenRoot(base)
	if err != nil {
		return err
	}
	defer project.Close()
	folder, err := project.OpenRoot(filepath.Dir(name))
	if err != nil {
		return err
	}
	lock, err := folder.Open(".")
	if err != nil {
		return errors.Join(err, folder.Close())
	}
	path := filepath.Join(base, name)
	name = filepath.Base(name)
	m.releases = append(m.releases, func() {
		// If somebody has filled it, it is theirs now.
		if durable.Relock(lock, durable.Exclusive|durable.NoWait) == nil && os.Remove(m.note(path)) == nil && isEmptyFile(folder, name) {
			_ = folder.Remove(name)
		}
		_ = lock.Close()
		_ = folder.Close()
	})
	if err := durable.Relock(lock, durable.Shared); err != nil || isEmptyFile(folder, name) {
		return err
	}
	// The note comes first, so that no crash leaves a file that is not known to be provgate's.
	if err := m.writeNote(path); err != nil {
		return err
	}
	made, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	switch {
	case err == nil:
		return made.Close()
	case !errors.Is(err, fs.ErrExist):
		return err
	case !isEmptyFile(folder, name):
		return problem.Fail("%s has just been written", path).Hint("run the command again")
	}
	return nil // another run has just made it
}

func isEmptyFile(folder *os.Root, name string) bool {
	info, err := folder.Lstat(name)
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}
