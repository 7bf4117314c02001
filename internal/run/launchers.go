package run

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/shim"
)

// launchers are the scripts that stand for one ecosystem's tools, beside the shims. They are the only record of what is installed.
type launchers struct {
	dir       string
	ecosystem ecosystem.Ecosystem
}

// head starts each. The rest of its line is the tool's name.
func (l launchers) head() string {
	return "#!/bin/sh\n# provgate launcher 1 " + l.ecosystem.Name() + ": "
}

// packagesOf returns nil unless a program is one of the launchers.
func (l launchers) packagesOf(program string) []ecosystem.Specifier {
	const most = 64 << 10
	script, _ := ecosystem.ReadProjectFile(l.dir, program, most) // then it is none
	rest, isLauncher := strings.CutPrefix(string(script), l.head())
	if !isLauncher {
		return nil
	}
	name, _, _ := strings.Cut(rest, "\n")
	return ecosystem.ToolPackages(l.ecosystem, name)
}

// all returns the packages of each, by its program's name.
func (l launchers) all() map[string][]ecosystem.Specifier {
	found := map[string][]ecosystem.Specifier{}
	entries, _ := os.ReadDir(l.dir) // then there are none
	for _, entry := range entries {
		if packages := l.packagesOf(entry.Name()); packages != nil {
			found[entry.Name()] = packages
		}
	}
	return found
}

// tools returns the packages of each tool, by the name of the first.
func (l launchers) tools() map[string][]ecosystem.Specifier {
	tools := map[string][]ecosystem.Specifier{}
	for _, packages := range ecosystem.InOrder(l.all()) {
		tools[packages[0].Name] = packages
	}
	return tools
}

// isTaken reports whether a launcher of the package owner would hide another command, or one that may get a shim.
func (l launchers) isTaken(program, owner string) bool {
	if packages := l.packagesOf(program); packages != nil {
		return packages[0].Name != owner
	}
	reserved := program == "provgate" || slices.ContainsFunc(all.Ecosystems, func(eco ecosystem.Ecosystem) bool {
		return slices.Contains(eco.Traits().Tools, program) || slices.Contains(eco.Traits().Runtimes, program)
	})
	return reserved || ecosystem.Program(program) != "" || filetree.Exists(filepath.Join(l.dir, program))
}

// write names no file of the tool, so that each start verifies its approval anew.
func (l launchers) write(folder *shim.Folder, program string, packages []ecosystem.Specifier) error {
	command := l.ecosystem.Traits().Standalone.Command(ecosystem.Texts(packages), program)
	command[0] = filepath.Join(l.dir, command[0]) // that shim also opens a server's ports
	script := fmt.Appendf(nil, "%s%s\nexec %s \"$@\"\n", l.head(), ecosystem.ToolName(packages), shellescape.QuoteCommand(command))
	return folder.WriteProgram(program, script)
}

// remove takes away those of the package owner that are not to be kept, and returns their names.
func (l launchers) remove(owner string, kept []string) (removed []string, err error) {
	for program, packages := range ecosystem.InOrder(l.all()) {
		if packages[0].Name != owner || slices.Contains(kept, program) {
			continue
		}
		if err := os.Remove(filepath.Join(l.dir, program)); err != nil {
			return nil, err
		}
		removed = append(removed, program)
	}
	return removed, nil
}
