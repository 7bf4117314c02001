package project

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/sandbox"
)

// taskRunners take their commands from files that provgate does not read.
var taskRunners = strings.Fields("make gmake just task mage rake mise bazel cmake ninja meson pre-commit")

// A demand is what a command's words say about the packages that it uses.
type demand struct {
	project finder
	// words are the command's, and those of the project's scripts that it names.
	words []string
	// near are the lockfiles in and above the current folder.
	near []ecosystem.Lockfile
}

// markNeeds judges each lockfile by a command. With no command, all stay needed.
func (p finder) markNeeds(lockfiles []ecosystem.Lockfile, command []string) {
	if len(command) == 0 || len(lockfiles) == 0 {
		return
	}
	d := demand{project: p, words: ecosystem.Words(command...)}
	for _, lock := range lockfiles {
		if !lock.Aside {
			d.near = append(d.near, lock)
		}
	}
	// With one lockfile that the command names, which is the usual case, no file need be read.
	if len(lockfiles) == 1 && d.names(lockfiles[0].Ecosystem) {
		return
	}
	d.followScripts()
	for i, lock := range lockfiles {
		lockfiles[i].Need = d.needOf(lock)
	}
}

func (d *demand) followScripts() {
	for _, eco := range all.Ecosystems {
		if follow := eco.Traits().Follow; follow != nil && d.names(eco) {
			d.words = append(d.words, follow(d.project.place(eco), d.words)...)
		}
	}
}

func (d *demand) names(eco ecosystem.Ecosystem) bool {
	return slices.ContainsFunc(d.words, eco.Traits().IsProgram)
}

func (d *demand) needOf(lock ecosystem.Lockfile) ecosystem.Need {
	hasNearer := lock.Aside && slices.ContainsFunc(d.near, func(near ecosystem.Lockfile) bool { return near.Ecosystem == lock.Ecosystem })
	switch {
	case d.names(lock.Ecosystem) && !hasNearer:
		return ecosystem.Needed
	case d.couldStartAnything(), lock.Aside && d.namesFolder(lock.Dir):
		return ecosystem.Possible
	}
	return ecosystem.Unneeded
}

func (d *demand) couldStartAnything() bool {
	isOpaque := func(word string) bool {
		return slices.Contains(taskRunners, path.Base(word)) || path.Ext(word) == ".sh"
	}
	return !slices.ContainsFunc(all.Ecosystems, d.names) || slices.ContainsFunc(d.words, isOpaque)
}

// namesFolder reports whether a word is a path in dir.
func (d *demand) namesFolder(dir string) bool {
	return slices.ContainsFunc(d.words, func(word string) bool { return sandbox.Within(d.project.Locate(filepath.Clean(word)), dir) })
}
