// Package ecosystem is what the rest of provgate knows about a package
// ecosystem. Each one is a folder below, with a line in package all.
package ecosystem

import (
	"io"
	"path"
	"slices"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// An Ecosystem reads projects, talks to registries, lays out trees and answers clients.
type Ecosystem interface {
	// Name is the purl type.
	Name() string
	Traits() *Traits
	Registry(Remote) Registry
	Projects
	Trees
	Clients
}

// Traits are the fixed facts about an ecosystem.
type Traits struct {
	// Lockfiles lists file names. In one folder, the first that exists counts.
	Lockfiles []string
	// Declaring lists patterns for the other files that say what a project depends on.
	Declaring []string
	// Tools are the names of its clients.
	Tools []string
	// Recorded means that no file lists what its tools fetch, so approval records a command.
	Recorded bool
	// Installed is the folder beside a lockfile at which its tree is mounted. Where
	// it is empty, the trees of all a project's lockfiles are joined at Inside.Tree.
	Installed string
	// Scratch names the cache folders that tools expect to write inside a tree.
	Scratch []string
	// InHome lists the places in a home from which its tools load packages unasked, and Upward the names that they
	// look for in every folder above the current one. What a run leaves there is gone at the next. Build caches do not belong here.
	InHome, Upward []string
	// Redirect, if set, links the places where particular packages write to scratch folders. A link costs a start nothing.
	Redirect func(tree *treestore.Draft)
	// Refusals is the media type in which its clients show the body of a refusal.
	Refusals string
	// Alone is nil unless one of its packages can be installed without a project, as a plugin is.
	Alone *Alone
}

// Alone says how to ask for a single package.
type Alone struct {
	// Separator stands between its name and its version.
	Separator string
	// Archive is the name that its archive must have in a project. If it is empty, the archive keeps its own.
	Archive string
	// Resolve, if set, returns the step that locks wanted, which is a release or ./ARCHIVE. It runs in a folder with only that archive.
	Resolve func(wanted string) Step
	// Files returns those of a project that depends on nothing else, given what that step printed. One of them is Lockfile.
	Files    func(wanted string, printed []byte) (map[string][]byte, error)
	Lockfile string
}

// The media types of a refusal.
const (
	ErrorJSON   = "application/json"
	ProblemJSON = "application/problem+json"
	PlainText   = "text/plain; charset=utf-8"
)

// Declares reports whether a file of this name says what a project depends on.
func (t *Traits) Declares(file string) bool {
	return slices.Contains(t.Lockfiles, file) || slices.ContainsFunc(t.Declaring, func(pattern string) bool {
		matches, _ := path.Match(pattern, file) // the patterns are constants
		return matches
	})
}

// ScratchWith adds a profile's scratch folders to the ecosystem's own. One that has none of its own takes none.
func (t *Traits) ScratchWith(more []string) []string {
	if len(t.Scratch) == 0 {
		return nil
	}
	return slices.Concat(t.Scratch, more)
}

// AddScratch gives each mounted folder of a tree the folders at which scratch space is mounted.
func (t *Traits) AddScratch(tree *treestore.Draft, more []string) {
	if t.Redirect != nil {
		t.Redirect(tree)
	}
	for _, mount := range tree.Mounts() {
		for _, name := range t.ScratchWith(more) {
			tree.Folder(mount + "/" + name)
		}
	}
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
	// Configure reads the user's tool configuration, and what the one in dir wishes for.
	Configure(dir string) (*Config, error)
}

// Trees turns artifacts into what is mounted.
type Trees interface {
	// Unpack calls add for each file of an artifact. It charges budget for all that it decompresses.
	Unpack(pkg manifest.Package, archive *io.SectionReader, budget *archive.Budget, add archive.AddFile) error
	// Inspect checks that an artifact is what pkg says, and returns its install scripts.
	Inspect(pkg manifest.Package, files *treestore.Unit) (scripts []string, err error)
	// Platform identifies whatever decides the layout for dir, beside the system and the processor.
	Platform(dir string) string
	// Placement reads a manifest's plan for this platform.
	Placement(plan []byte, dir string) (Placement, error)
	// Dependencies maps each release of a plan, and "" for the project, to those that it needs.
	// It is nil if the plan does not say.
	Dependencies(plan []byte) (map[string][]string, error)
	// Build returns the step that finishes a composed tree, or nil if it needs none.
	Build(lock Lockfile, tree string) (*Step, error)
	// Overlay returns files to add to a composed tree, by path.
	Overlay(lock Lockfile, tree string) (map[string]File, error)
	// Use says what makes tools use the tree of the lockfile in dir.
	Use(dir, tree string) Use
	// Layer fills the folder that covers a mounted one while an installer writes.
	Layer(layer, mounted string) error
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

// Clients serves and recognises the ecosystem's tools.
type Clients interface {
	// Route says what a path below a source's base URL asks for.
	Route(base, path string) Ask
	// Path returns one at which a client asks for an artifact. It checks nothing: only Route says whether the name is valid.
	Path(manifest.Package) string
	// Index prepares to write index documents from the plans of approved manifests.
	Index(plans [][]byte) (Indexer, error)
	// Client returns how to set up the tools in a sandbox.
	Client(config *Config, inside Inside) Setup
	// Activity recognises the tools by their arguments, which the caller chooses. typed is the command as a user would give it.
	Activity(args []string) (activity Activity, typed []string)
	// Remedy says how to get a package approved or, if none is wanted, how to write the lockfile.
	Remedy(Want) string
}
