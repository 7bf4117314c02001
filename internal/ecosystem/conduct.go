package ecosystem

import (
	"errors"
	"path"

	"github.com/provgate/provgate/internal/treestore"
)

// Comparing says how to read two versions of a package for the facts of an upgrade.
type Comparing struct {
	// Name, if set, returns a file's name without the folder that spells the version, or "" for what is no file of the package.
	Name func(inUnit string) string
	// Conduct reads an archive. differing names those of its files that the other version does not have just so.
	// What rests on none of them may be left out.
	Conduct func(files *treestore.Unit, differing []string) (Conduct, error)
}

// Conduct is what an archive makes a machine do without being asked, and what it brings along. The keys are names for the user.
type Conduct struct {
	// InstallScripts run when it is installed.
	InstallScripts map[string]Trigger
	// AtStart runs when an interpreter or a tool starts, and AtBuild when a dependent is compiled.
	AtStart, AtBuild map[string]Trigger
	// Lockfiles are its own, which an installer follows in place of the ranges that it declares.
	Lockfiles map[string]Trigger
	// Dependencies has each demand for a name. It leaves out those that only its own developers install.
	Dependencies map[string][]Dependency
}

// A Trigger is one way in which a package's code runs unasked.
type Trigger struct {
	// Text is its command or its declaration, if it has one.
	Text string
	// Files hold the code that it runs, by their names in the unit.
	Files []string
}

// A Dependency is what matters of one in an upgrade, which the range of its versions does not.
type Dependency struct {
	// Origin is the alias, repository or address that it is taken from. It is empty for the registry's package of that name.
	Origin string
	// Optional says that it is installed only on request.
	Optional bool
}

// Depend notes one demand for a name.
func (c *Conduct) Depend(name string, dependency Dependency) {
	if c.Dependencies == nil {
		c.Dependencies = map[string][]Dependency{}
	}
	c.Dependencies[name] = append(c.Dependencies[name], dependency)
}

// mostTrailed bounds the bytes of the files that a trail reads, together with those of the paths that it tries.
const mostTrailed = 32 << 20

var errLongTrail = errors.New("the code that it runs is too much to follow")

// A Trail follows the files that triggers run to those that these name in turn.
// It gives each file only to the first trigger that reaches it, so that no archive can have one read twice.
type Trail struct {
	Files *treestore.Unit
	// Next has the trail try the paths that a file may name.
	Next func(trail *Trail, name string, content []byte) error

	reached map[string]bool
	pending []string
	spent   int
}

// Try notes those of the paths that are files.
func (t *Trail) Try(paths ...string) error {
	if t.reached == nil {
		t.reached = map[string]bool{}
	}
	for _, name := range paths {
		t.spent += len(name)
		name = path.Clean(name)
		if t.Files.Has(name) && !t.reached[name] {
			t.reached[name] = true
			t.pending = append(t.pending, name)
		}
	}
	if t.spent > mostTrailed {
		return errLongTrail
	}
	return nil
}

// Follow tries the paths too, and returns the files that were noted since its last call, with all that they lead to.
func (t *Trail) Follow(paths ...string) (found []string, err error) {
	if err := t.Try(paths...); err != nil {
		return nil, err
	}
	for ; len(t.pending) > 0; t.pending = t.pending[1:] {
		name := t.pending[0]
		content, err := ReadUnitFile(t.Files, name)
		if err != nil {
			return nil, err
		}
		t.spent += len(content)
		if t.spent > mostTrailed {
			return nil, errLongTrail
		}
		if err := t.Next(t, name, content); err != nil {
			return nil, err
		}
		found = append(found, name)
	}
	return found, nil
}
