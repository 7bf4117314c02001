package npm

import (
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

// A brought is the plan of a package manager's own tree.
type brought struct {
	Tool string `json:"tool"`
	// Package is its purl, and Binaries has the versions of its platforms' packages.
	Package  string `json:"package,omitempty"`
	Binaries specs  `json:"binaries,omitempty"`
	// Script takes their place for a yarn that is a file of the project.
	Script string `json:"script,omitempty"`
}

const (
	broughtFolder  = "manager"
	commandsFolder = "bin"
)

// startOwnYarn looks upward for the project's yarn, as an installed yarn would.
const startOwnYarn = `#!/bin/sh
dir=$PWD
while [ -n "$dir" ] && [ ! -f "$dir/%[1]s" ]; do dir=${dir%%/*}; done
exec node "$dir/%[1]s" "$@"
`

// Needs implements ecosystem.Placement.
func (b *brought) Needs(purl string) bool {
	binary := binaryForHere(b.Binaries)
	return purl == b.Package || (binary != "" && purl == purlOf(binary, b.Binaries[binary]))
}

// Compose implements ecosystem.Placement.
func (b *brought) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	tree.Mount(broughtFolder)
	if b.Script == "" {
		return placeManager(tree, broughtFolder, b.Tool, b.Package, units)
	}
	if !isPlainPath(b.Script) {
		return problem.Refuse("%q: it is no plain path in a project", b.Script)
	}
	for _, command := range commands[b.Tool] {
		tree.Write(path.Join(broughtFolder, commandsFolder, command), 0o755, fmt.Appendf(nil, startOwnYarn, b.Script))
	}
	return nil
}

// placeManager puts a manager's package and commands in a folder. Where this platform has a binary, that takes the
// commands' place, which is all that the manager's install script would do.
func placeManager(tree *treestore.Draft, folder, tool, purl string, units map[string]*treestore.Unit) error {
	unit := units[purl]
	if unit == nil {
		return problem.Refuse("%s: the manifest runs it without pinning it", purl)
	}
	actual, err := readPackageJSON(unit, "package.json")
	if err != nil {
		return err
	}
	described := &entry{Raw: actual.raw}
	if err := described.decode(); err != nil {
		return err
	}
	binary, program := findBinary(tool, described.OptionalDependencies, units)
	if binary == nil && slices.ContainsFunc(slices.Collect(maps.Keys(described.OptionalDependencies)), isSandboxBinary) {
		return problem.Fail("%s@%s has no binary for %s/%s", tool, described.Version, runtime.GOOS, runtime.GOARCH).
			Hint("pin another version in package.json")
	}
	inside := folder + "/package/"
	files := map[string]string{}
	replaced := map[string]bool{}
	for command, file := range described.bins(tool) {
		if !slices.Contains(commands[tool], command) {
			continue
		}
		if binary != nil {
			file = strings.TrimSuffix(file, ".exe") // the supervisor knows a manager by its name
			replaced[file] = true
		}
		files[command] = file
	}
	for name := range unit.Names() {
		if !replaced[name] {
			tree.Link(inside+name, unit, name)
		}
	}
	for file := range replaced {
		tree.Link(inside+file, binary, program)
	}
	for command, file := range files {
		if tree.Amend(inside+file, 0o755, unixShebang) {
			tree.Symlink(path.Join(folder, commandsFolder, command), "../package/"+file)
		} else {
			delete(files, command)
		}
	}
	if files[tool] == "" {
		return problem.Fail("%s@%s has no command", tool, described.Version).Hint("pin another version in package.json")
	}
	return nil
}

// findBinary returns this platform's package among a manager's optional ones, and the program in it.
func findBinary(tool string, optional specs, units map[string]*treestore.Unit) (*treestore.Unit, string) {
	name := binaryForHere(optional)
	if unit := units[purlOf(name, optional[name])]; name != "" && unit != nil {
		for file := range unit.Names() {
			if file == tool || file == "bin/"+tool {
				return unit, file
			}
		}
	}
	return nil, ""
}

// isSandboxBinary recognises the platforms' packages for the systems on which provgate has a sandbox.
func isSandboxBinary(name string) bool {
	parts := nameParts(name)
	isCPU := func(part string) bool { return part == "x64" || part == "arm64" || part == "aarch64" }
	return slices.Contains(parts, "linux") && slices.ContainsFunc(parts, isCPU) && !slices.Contains(parts, "android")
}

// binaryForHere picks this platform's package by its name, since bun's do not say which C library or instructions they need.
func binaryForHere(optional specs) (chosen string) {
	here := thisPlatform()
	for name := range ecosystem.InOrder(optional) {
		parts := nameParts(strings.Replace(name, "aarch64", "arm64", 1))
		has := func(part string) bool { return slices.Contains(parts, part) }
		if !has(here.os) || !has(here.cpu) || has("android") || has("musl") != (here.libc == "musl") {
			continue
		}
		if chosen == "" || has("baseline") != cpu.X86.HasAVX2 {
			chosen = name
		}
	}
	return chosen
}

func nameParts(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("/-_.", r) })
}
