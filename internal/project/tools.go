package project

import (
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
)

// maxDeclaring bounds a file that is read only to guess what a command needs.
const maxDeclaring = 16 << 20

// place stands for the current folder in an ecosystem, whether or not it has a lockfile.
func (p Project) place(eco ecosystem.Ecosystem) ecosystem.Lockfile {
	return ecosystem.Lockfile{Ecosystem: eco, Root: p.Root, Dir: p.Dir, Limit: maxDeclaring}
}

// withTools puts before each lockfile the tools that it wants. A project with nothing to install can still pin one.
func (p Project) withTools(lockfiles []ecosystem.Lockfile, command []string) (extended []ecosystem.Lockfile) {
	for _, place := range p.pinningPlaces(lockfiles) {
		tools := toolsOf(place)
		p.markNeeds(tools, command)
		extended = append(extended, tools...)
	}
	for _, lock := range lockfiles {
		if _, nests := lock.Ecosystem.Traits().Toolbox.(ecosystem.Nesting); !nests || lock.Aside {
			extended = append(extended, toolsOf(lock)...)
		}
		extended = append(extended, lock)
	}
	return extended
}

// pinningPlaces returns the folders that decide the tools for the current one, where no lockfile's folder does.
func (p Project) pinningPlaces(lockfiles []ecosystem.Lockfile) (places []ecosystem.Lockfile) {
	if !p.mayBeRoot(p.Root) {
		return nil
	}
	for _, eco := range all.Ecosystems {
		place := p.place(eco)
		if nesting, nests := eco.Traits().Toolbox.(ecosystem.Nesting); nests {
			place.Dir = nesting.Nearest(place)
		} else if p.hasNear(lockfiles, eco) {
			continue
		}
		if place.Dir != "" {
			places = append(places, place)
		}
	}
	return places
}

func toolsOf(lock ecosystem.Lockfile) (tools []ecosystem.Lockfile) {
	if toolbox := lock.Ecosystem.Traits().Toolbox; toolbox != nil {
		for _, pin := range toolbox.Wanted(lock) {
			tools = append(tools, lock.ToolFor(pin))
		}
	}
	return tools
}
