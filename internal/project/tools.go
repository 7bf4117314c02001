package project

import (
	"slices"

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
	var places []ecosystem.Lockfile
	for _, eco := range all.Ecosystems {
		if !p.hasNear(lockfiles, eco) && p.mayBeRoot(p.Root) {
			places = append(places, p.place(eco))
		}
	}
	for _, place := range places {
		tools := toolsOf(place)
		p.markNeeds(tools, command)
		extended = append(extended, tools...)
	}
	for _, lock := range lockfiles {
		for _, tool := range toolsOf(lock) {
			if tool.Spare && len(command) > 0 && !mayStart(command, tool.Tool) {
				tool.Need = ecosystem.Unneeded
			}
			extended = append(extended, tool)
		}
		extended = append(extended, lock)
	}
	return extended
}

// mayStart reports whether a command names a program, or could start any.
func mayStart(command []string, program string) bool {
	d := demand{words: ecosystem.Words(command...)}
	return slices.Contains(d.words, program) || d.couldStartAnything()
}

func toolsOf(lock ecosystem.Lockfile) (tools []ecosystem.Lockfile) {
	if toolbox := lock.Ecosystem.Traits().Toolbox; toolbox != nil {
		for _, pin := range toolbox.Wanted(lock) {
			tools = append(tools, lock.ToolFor(pin))
		}
	}
	return tools
}
