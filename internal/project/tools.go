package project

import (
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
)

// place stands for the current folder in an ecosystem, whether or not it has a lockfile.
func (p finder) place(eco ecosystem.Ecosystem) ecosystem.Lockfile {
	return ecosystem.Lockfile{Ecosystem: eco, Root: p.Root, Dir: p.Dir, Limit: ecosystem.MaxDeclaring}
}

// withTools puts before each lockfile the tools that it wants. A project with nothing to install can still pin one.
func (p finder) withTools(lockfiles []ecosystem.Lockfile, command []string) (extended []ecosystem.Lockfile) {
	for _, place := range p.pinningPlaces(lockfiles) {
		tools := toolsOf(place)
		p.markNeeds(tools, command)
		extended = append(extended, tools...)
	}
	for _, lock := range lockfiles {
		if _, nests := lock.Ecosystem.Traits().Toolbox.(ecosystem.Nesting); !nests || lock.Aside {
			extended = append(extended, toolsFor(lock, command)...)
		}
		extended = append(extended, lock)
	}
	return extended
}

// toolsFor returns a lockfile's tools, of which a command needs the spare ones only if it may start them.
func toolsFor(lock ecosystem.Lockfile, command []string) []ecosystem.Lockfile {
	tools := toolsOf(lock)
	for i, tool := range tools {
		if tool.Spare && len(command) > 0 && !mayStart(command, tool.Tool) {
			tools[i].Need = ecosystem.Unneeded
		}
	}
	return tools
}

// mayStart reports whether a command names a program, or could start any.
func mayStart(command []string, program string) bool {
	d := demand{words: ecosystem.Words(command...)}
	return slices.Contains(d.words, program) || d.couldStartAnything()
}

// pinningPlaces returns the folders that decide the tools for the current one, where no lockfile's folder does.
func (p finder) pinningPlaces(lockfiles []ecosystem.Lockfile) (places []ecosystem.Lockfile) {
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
