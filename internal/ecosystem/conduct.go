package ecosystem

import (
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
	// Dependencies leaves out those that only its own developers install.
	Dependencies map[string]Dependency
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

// And returns what two demands for one name come to. Neither can hide the other.
func (d Dependency) And(other Dependency) Dependency {
	return Dependency{Origin: max(d.Origin, other.Origin), Optional: d.Optional && other.Optional}
}

// Depend notes one demand for a name.
func (c *Conduct) Depend(name string, dependency Dependency) {
	if c.Dependencies == nil {
		c.Dependencies = map[string]Dependency{}
	}
	if earlier, known := c.Dependencies[name]; known {
		dependency = dependency.And(earlier)
	}
	c.Dependencies[name] = dependency
}

// A Trail follows the files that triggers run to those that these name in turn.
// It gives each file only to the first trigger that reaches it, so that no archive can have one read twice.
type Trail struct {
	Files *treestore.Unit
	// Next returns the paths that a file may name. They need not exist.
	Next func(name string, content []byte) []string

	reached map[string]bool
}

// From returns those of the paths that are files, and all that they lead to.
func (t *Trail) From(paths ...string) (found []string, err error) {
	if t.reached == nil {
		t.reached = map[string]bool{}
	}
	reach := func(paths []string) {
		for _, name := range paths {
			name = path.Clean(name)
			if t.Files.Has(name) && !t.reached[name] {
				t.reached[name] = true
				found = append(found, name)
			}
		}
	}
	reach(paths)
	for i := 0; i < len(found); i++ {
		content, err := ReadUnitFile(t.Files, found[i])
		if err != nil {
			return nil, err
		}
		reach(t.Next(found[i], content))
	}
	return found, nil
}
