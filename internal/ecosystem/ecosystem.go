// Package ecosystem is what the rest of provgate knows about a kind of package, such as npm's or Debian's.
//
// Each ecosystem is a folder below, with a line in package all. It embeds [Defaults], states its fixed facts in
// [Traits], and writes the few methods that have no default. Other packages ask it, and never go by its name, so that
// adding one changes no other code. The helpers here are those that several ecosystems need.
package ecosystem

import (
	"io"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// An Ecosystem is made of one small interface for each part of provgate that calls it.
type Ecosystem interface {
	// Name is the purl type.
	Name() string
	Traits() *Traits
	Projects  // project and session
	Sources   // approve
	Artifacts // fetch
	Trees     // compose and report
	Steps     // prepare
	Protocol  // gate and mirror
	Sandboxes // view and job
	Tools     // job, and hints
}

// Projects reads a project's files, and contacts nobody.
type Projects interface {
	// Gather adds the other files that Read needs. It runs at every start, so it
	// parses little. below lists the ecosystem's lockfiles in folders beneath this one.
	Gather(lock *Lockfile, below []string) error
	// Read returns what a lockfile asks for.
	Read(lock Lockfile) (*Request, error)
	// LocalNames lists the project's own package names, which no registry is asked for.
	LocalNames(dir string) ([]string, error)
}

// Sources finds an ecosystem's registries, and asks them.
type Sources interface {
	// Configure reads the user's tool configuration, and what the one in dir wishes for.
	Configure(dir string) (*Config, error)
	Registry(Remote) Registry
}

// Artifacts opens package files.
type Artifacts interface {
	// Unpack calls add for each file of an artifact. It charges budget for all that it decompresses.
	Unpack(pkg manifest.Package, archive *io.SectionReader, budget *archive.Budget, add archive.AddFile) error
	// Inspect checks that an artifact is what pkg says, and returns its install scripts.
	Inspect(pkg manifest.Package, files *treestore.Unit) (scripts []string, err error)
}

// Trees reads a manifest's plan.
type Trees interface {
	// Platform identifies whatever decides the layout for dir, beside the system and the processor.
	Platform(dir string) string
	// Placement reads a manifest's plan for this platform.
	Placement(plan []byte, dir string) (Placement, error)
	// Dependencies maps each release of a plan, and "" for the project, to those that it needs.
	// It is nil if the plan does not say.
	Dependencies(plan []byte) (map[string][]string, error)
}

// Steps finishes a tree where composing it is not enough.
type Steps interface {
	// Build returns the step that finishes a composed tree, or nil if it needs none.
	Build(lock Lockfile, tree string) (*Step, error)
	// Overlay returns files to add to a composed tree, by path.
	Overlay(lock Lockfile, tree string) (map[string]File, error)
}

// Protocol answers clients as a registry would.
type Protocol interface {
	// Route says what a path below a source's base URL asks for.
	Route(base, path string) Ask
	// Path returns one at which a client asks for an artifact. It checks nothing: only Route says whether the name is valid.
	Path(manifest.Package) string
	// Index prepares to write index documents from the plans of approved manifests.
	Index(plans [][]byte) (Indexer, error)
}

// Sandboxes sets a sandbox up for the ecosystem's tools.
type Sandboxes interface {
	// Client returns how to set up the tools in a sandbox.
	Client(config *Config, inside Inside) Setup
	// Use says what makes tools use the tree of the lockfile in dir.
	Use(dir, tree string) Use
	// Layer fills the folder that covers a mounted one while an installer writes.
	Layer(layer, mounted string) error
}

// Tools knows the commands that users type.
type Tools interface {
	// Activity recognises the tools by their arguments, which the caller chooses. typed is the command as a user would give it.
	Activity(args []string) (activity Activity, typed []string)
	// Remedy says how to get a package approved or, if none is wanted, how to write the lockfile.
	Remedy(Want) string
}

// Rekeyed is an Ecosystem that reads more of some projects than it once did, and so gives them other keys.
type Rekeyed interface {
	// EarlierKey returns the key that a lockfile had then, or "".
	EarlierKey(lock Lockfile) string
}

// Renaming is an Ecosystem that can install a package under another name than its own, or with a patch.
type Renaming interface {
	// InstalledAs returns, by purl, each way in which a plan installs a package. One that it leaves out is installed as itself.
	InstalledAs(plan []byte) (map[string][]string, error)
}

// A Negotiator is an Ecosystem whose indexes have several forms.
type Negotiator interface {
	// Negotiate returns the form that suits a request's Accept header.
	Negotiate(index Document, accept string) Document
}

// Scripts is an Ecosystem whose packages have install scripts.
type Scripts interface {
	// Rebuild returns the step that runs the scripts of the named packages in a copy of a tree.
	Rebuild(lock Lockfile, names []string) Step
	// OwnScripts returns nil for a project with no install scripts of its own.
	OwnScripts(dir string) (*OwnScripts, error)
	// Script recognises an installer's child as an install script by its environment.
	Script(env []string, dir string) (Script, bool)
}
