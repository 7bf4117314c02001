package view

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/sandbox"
)

// protectGit keeps the command from planting hooks or configuration that the host's git would run.
func (p *planner) protectGit() error {
	if !p.table.shows(p.Project.Root) {
		return nil
	}
	var writable []string // as the profile names them
	for _, grant := range p.Profile.Filesystem {
		if grant.Write {
			writable = append(writable, policy.Expand(grant.Path, p.Project.Root, p.Project.Home))
		}
	}
	granted := slices.Contains(writable, filepath.Join(p.Project.Root, ".git"))
	for _, path := range p.Project.SharedRepository() {
		if !p.OwnGit {
			p.table.show(path, granted)
		}
	}
	git := p.Project.Git(p.Dirs.Lookups())
	for _, err := range git.Unread {
		p.table.notice("hooks and submodules may be writable in this run: %v", err)
	}
	p.watched = git.Watched
	settled := p.table.sealed() // nothing in these needs a mount of its own
	for _, guard := range git.Guards {
		if slices.ContainsFunc(settled, func(dir string) bool { return sandbox.Within(guard.Path, dir) }) {
			continue
		}
		open := slices.Contains(writable, guard.Path) || (guard.Repository && granted)
		if !open && !guard.Repository && slices.ContainsFunc(writable, func(path string) bool { return sandbox.Within(path, guard.Path) }) {
			continue // its other files have guards of their own
		}
		settled = append(settled, guard.Path)
		if open {
			continue
		}
		if err := p.protectGuard(guard); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) protectGuard(guard project.Guard) error {
	if !p.table.shownAs(guard.Path).Writable {
		return nil
	}
	// provgate makes no folders outside the project.
	if guard.Vacant && sandbox.Within(guard.Path, p.Project.Root) {
		dir := p.Project.Root
		for name := range strings.SplitSeq(p.Project.Relative(guard.Path), "/") {
			dir = filepath.Join(dir, name)
			if _, err := p.holdMountPoint(dir); err != nil {
				return err
			}
		}
	}
	if filetree.Exists(guard.Path) {
		p.table.protect(guard.Path, !guard.Removable)
	}
	return nil
}
