package review

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
)

// A past is a project's lockfiles as a commit has them.
type past struct {
	commit string
	// dir has the commit's files, and names lists those that it was given.
	dir       string
	names     []string
	lockfiles map[place]ecosystem.Lockfile
	// unreadable has the reason for each that could not be read.
	unreadable map[place]error
}

// A place matches a lockfile with its past, even if the project has moved to another tool's kind of lockfile.
type place struct{ folder, ecosystem, tool string }

func placeOf(p project.Project, lock ecosystem.Lockfile) place {
	return place{p.Relative(lock.Dir), lock.Ecosystem.Name(), lock.Tool}
}

// readPast writes into dir those files of a commit that declare dependencies, or that today's lockfiles refer to.
func readPast(s *session.Session, ref, dir string, today []ecosystem.Lockfile) (*past, error) {
	commit, err := project.Commit(s.Project, ref)
	if err != nil {
		return nil, err
	}
	referred := map[string]bool{}
	for _, lock := range today {
		for name := range lock.Files() {
			referred[s.Project.Relative(lock.Dir, name)] = true
		}
	}
	var names []string
	wanted := func(name string) bool {
		declares := func(eco ecosystem.Ecosystem) bool { return eco.Traits().Declares(path.Base(name)) }
		if !referred[name] && !isLockfile(name) && !slices.ContainsFunc(all.Ecosystems, declares) {
			return false
		}
		names = append(names, name)
		return true
	}
	current := filepath.Join(dir, s.Project.Relative(s.Project.Dir))
	if err := os.MkdirAll(current, 0o700); err != nil {
		return nil, err
	}
	if err := project.WritePast(s.Project, commit, dir, s.Policy.Limits.Document, wanted); err != nil {
		return nil, err
	}
	copied := s.In(dir, current).Project
	then := &past{commit: commit, dir: dir, names: names, lockfiles: map[place]ecosystem.Lockfile{}, unreadable: map[place]error{}}
	leaveOut := func(lock ecosystem.Lockfile, err error) bool {
		then.unreadable[placeOf(copied, lock)] = err
		return true
	}
	lockfiles, err := copied.Lockfiles(project.Reading{Folders: copied.Search("", true), Limits: s.Policy.Limits, LeaveOut: leaveOut})
	for _, lock := range lockfiles {
		then.lockfiles[placeOf(copied, lock)] = lock
	}
	return then, err
}

// of returns what a lockfile with that key pinned then, and whether it asked for just the same. With no past, base is nil.
func (p *past) of(s *session.Session, lock ecosystem.Lockfile, key string) (base *approve.Base, notes []string, same bool) {
	if p == nil {
		return nil, nil, false
	}
	at := placeOf(s.Project, lock)
	err := p.unreadable[at]
	earlier, existed := p.lockfiles[at]
	request := &ecosystem.Request{}
	if existed {
		request, err = earlier.Request()
	}
	// A branch must be able to mend a broken lockfile.
	if err != nil {
		return &approve.Base{}, []string{fmt.Sprintf("every package counts as new, because the base's lockfile cannot be read: %v", err)}, false
	}
	if !existed {
		return &approve.Base{}, nil, false
	}
	// An approval also has the packages that only a resolver can name.
	if approved, err := s.Repo.Approved(request.Key); err == nil {
		return &approve.Base{Packages: approved.Packages}, nil, request.Key == key
	}
	base = &approve.Base{}
	for _, pin := range request.Pins {
		base.Packages = append(base.Packages, pin.Package)
	}
	return base, nil, request.Key == key
}
