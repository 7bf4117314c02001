package materialize

import (
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/project"
)

// A Lockfile is one of a project's.
type Lockfile struct {
	// Dir is its folder, and File its name there.
	Dir, File string
	// Key is that of its manifest. It changes with the packages that the lockfile pins, and says nothing of approval.
	Key string
	// InProject says that its snapshot belongs in Dir. Those of Go, Cargo and Maven are caches, to point the tool at.
	InProject bool
}

// Lockfiles returns those that provgate run would use in dir, the nearest last. It contacts nobody.
// One that cannot be read is an error, even in a folder that a run would leave out.
func Lockfiles(dir string) ([]Lockfile, error) {
	locks, err := read(dir, policy.DefaultLimits)
	if err != nil {
		return nil, err
	}
	var found []Lockfile
	for _, lock := range locks {
		request, err := lock.Request()
		if err != nil {
			return nil, err
		}
		found = append(found, Lockfile{Dir: lock.Dir, File: lock.File, Key: request.Key, InProject: lock.Ecosystem.Traits().Installed != ""})
	}
	return found, nil
}

func read(dir string, limits policy.Limits) ([]ecosystem.Lockfile, error) {
	p, err := project.Find(dir)
	if err != nil {
		return nil, err
	}
	// A layout may ask node or bun for its version, and the caller's PATH may lead into the project.
	ecosystem.KeepOutOf(p.Holds)
	// An optional one counts for a run only once it is approved, which is not looked at here.
	isOptional := func(lock ecosystem.Lockfile) bool { return lock.Optional() }
	locks, err := p.Lockfiles(project.Reading{
		Folders:  p.Search("", true),
		Limits:   limits,
		LeaveOut: func(lock ecosystem.Lockfile, _ error) bool { return isOptional(lock) },
	})
	return slices.DeleteFunc(locks, isOptional), err
}
