package ecosystem

// A Resolver serves the projects that declare dependencies and keep no lockfile.
//
// Such a project's Lockfile is Declared. Its approval is filed under what the files declare, so it lasts until they
// change or somebody resolves again.
type Resolver interface {
	// Files names the declaring files. In one folder, the first that exists counts.
	Files() []string
	// Gather adds the other declaring files, such as those of workspaces, and reports whether there is anything to install.
	// It runs at every start.
	Gather(lock *Lockfile) (bool, error)
	// Read returns a request with a Key that only the declarations decide, and with a Locking or Rounds that find its pins.
	Read(lock Lockfile) (*Request, error)
}

// A Locking is how a project's own tool writes the lockfile that the project lacks. That is then read like any other.
type Locking struct {
	// Step is recorded, and prints the lockfile.
	Step Step
	// File is the lockfile's name.
	File string
}

// ResolvedAs returns the lockfile that a Locking has printed for l.
func (l *Lockfile) ResolvedAs(file string, data []byte) (Lockfile, error) {
	resolved := Lockfile{
		Ecosystem: l.Ecosystem, Root: l.Root, Dir: l.Dir, File: file, Data: data, Limit: l.Limit, Packages: l.Packages, Resolved: true,
	}
	err := l.Ecosystem.Gather(&resolved, nil)
	return resolved, err
}

// A Nesting is a Resolver or a Toolbox whose tool goes by the nearest project alone, whatever lies above that.
type Nesting interface {
	// Nearest returns the folder of the project that the tool works on if it is started in place.Dir, or "". It runs at every start.
	Nearest(place Lockfile) string
}

// An Insistent is a Resolver whose tool cannot work without a lockfile in the project.
//
// Its plan keeps the one that was Resolved, and writes it at the top of the tree. A run sees a copy of that, mounted on an
// empty file. So an empty file of that name is no lockfile.
type Insistent interface {
	// Lockfile returns that name.
	Lockfile() string
}

// InsistsOn returns the name of the lockfile that a run is lent if its project keeps none, or "".
func (t *Traits) InsistsOn() string {
	if insistent, is := t.Resolver.(Insistent); is {
		return insistent.Lockfile()
	}
	return ""
}
