package ecosystem

// Wrappers is a Toolbox whose tools are pinned by scripts that projects carry, and that would download them.
// Such a tool is needed only by a command that names its Program, since the user's own copy has another name.
type Wrappers interface {
	Toolbox
	// Settle puts a tool, whose tree is at dir, where its script looks for an earlier download.
	Settle(tool Lockfile, dir, home string) Setup
	// Fetches returns the purl that the script gets from the gate by itself while it is recorded, or "".
	Fetches(tool Lockfile) string
}

// Wrappers returns the toolbox of a tool's request, if it is of that kind.
func (l *Lockfile) Wrappers() (Wrappers, bool) {
	wrappers, are := l.Ecosystem.Traits().Toolbox.(Wrappers)
	return wrappers, are && l.Tool != ""
}

// A Scout is an Ecosystem that can tell a registry from a request alone, where no source is at that host.
type Scout interface {
	// Recognise returns the refusal that says how to make it a source, or nil for any other address.
	// mirrored says that the default source is not the public one, and so may hold private names.
	Recognise(address string, mirrored bool) error
}
