package ecosystem

import (
	"errors"
	"io/fs"
	"strings"
)

// A Toolbox brings the package managers and toolchains that projects pin, as packages.
//
// Each is a Lockfile of its own, with Tool set. So it has its own manifest, which serves every project with the same
// pin, and a project's approval does not change with its tool. Its plan goes to the ecosystem's Placement like any other.
type Toolbox interface {
	// Wanted returns the tools that a lockfile's project pins, or needs and this machine lacks. It runs at every start.
	// A project that has no lockfile is asked with only the folders filled in.
	// A pin that makes no sense is returned all the same, for Read to refuse.
	Wanted(lock Lockfile) []ToolPin
	// Read returns the request for a tool. Its key is one of ToolKey.
	Read(tool Lockfile) (*Request, error)
	// Use says what makes a sandbox use a tool, whose tree is at dir inside and at tree on the host.
	Use(dir, tree string) Use
}

// A ToolPin is a project's wish for a tool.
type ToolPin struct {
	// Program is the name of its command, and File the one that asks for it, by its path from the lockfile's folder.
	Program, File string
	// Spec is all that decides which release it is, such as pnpm@10.1.0.
	Spec string
	// Spare says that the project's packages are installed without it, so that only a command that starts it has a use for it.
	Spare bool
}

// ToolFor returns the request for a tool that l's project wants.
func (l *Lockfile) ToolFor(pin ToolPin) Lockfile {
	return Lockfile{
		Ecosystem: l.Ecosystem, Root: l.Root, Dir: l.Dir, Limit: l.Limit, Aside: l.Aside, Need: l.Need,
		Tool: pin.Program, File: pin.File, Data: []byte(pin.Spec), Spare: pin.Spare,
	}
}

// ToolKey returns the key of a tool's manifest. values are what decides its packages, beside its Spec.
func (l *Lockfile) ToolKey(values ...any) string {
	return Key(l.Ecosystem.Name()+"tool", l.Tool, string(l.Data), values)
}

// ReadUpward reads the nearest file of that name in or above Dir, within the project, and returns its path from Dir.
func (l *Lockfile) ReadUpward(name string) (found string, data []byte, err error) {
	for _, found = range l.AndAbove(name) {
		if data, err = l.ReadFile(found); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return found, data, err
}

// AndAbove returns the paths that files have in Dir, and then in each folder up to the project's root.
func (l *Lockfile) AndAbove(names ...string) (paths []string) {
	for height := range strings.Count(strings.TrimPrefix(l.Dir, l.Root), "/") + 1 {
		for _, name := range names {
			paths = append(paths, strings.Repeat("../", height)+name)
		}
	}
	return paths
}
