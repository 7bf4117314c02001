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

// grantsWriting reports whether the profile names exactly this path as writable.
func (p *planner) grantsWriting(path string) bool {
	return slices.ContainsFunc(p.Profile.Filesystem, func(grant policy.PathGrant) bool {
		return grant.Write && policy.Expand(grant.Path, p.Project.Root, p.Project.Home) == path
	})
}

// grantsWritingIn reports whether the profile names this path, or one below it, as writable.
func (p *planner) grantsWritingIn(path string) bool {
	return slices.ContainsFunc(p.Profile.Filesystem, func(grant policy.PathGrant) bool {
		return grant.Write && sandbox.Within(policy.Expand(grant.Path, p.Project.Root, p.Project.Home), path)
	})
}

// protectGit keeps the command from planting hooks or configuration that the host's git would run.
func (p *planner) protectGit() error {
	if _, shown := p.table.shownAs(p.Project.Root); !shown {
		return nil
	}
	granted := p.grantsWriting(filepath.Join(p.Project.Root, ".git"))
	for _, path := range p.Project.SharedRepository() {
		p.table.show(path, granted)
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
		open := p.grantsWriting(guard.Path) || (guard.Repository && granted)
		if !open && !guard.Repository && p.grantsWritingIn(guard.Path) {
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
	if holder, _ := p.table.shownAs(guard.Path); !holder.Writable {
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
	if !filetree.Exists(guard.Path) {
		return nil
	}
	if p.table.pinParents(guard.Path) {
		p.table.add(sandbox.Mount{Kind: sandbox.InPlace, Target: guard.Path, Guarded: !guard.Removable})
	}
	return nil
}
