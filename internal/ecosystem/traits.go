package ecosystem

import (
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/treestore"
)

// Traits are the fixed facts about an ecosystem.
type Traits struct {
	// Lockfiles lists file names. In one folder, the first that exists counts.
	Lockfiles []string
	// Declaring lists patterns for the other files that say what a project depends on.
	Declaring []string
	// Tools are the names of its clients.
	Tools []string
	// Programs are the other commands that show a need for its packages: runtimes, runners and the usual test tools.
	Programs []string
	// Follow, if set, returns the words of the project's scripts that a command's words may start, and the programs
	// that installing the project takes. place has only its folders filled in.
	Follow func(place Lockfile, words []string) []string
	// Resolver and Toolbox are nil if its projects always keep a lockfile, and pin no tool.
	Resolver Resolver
	Toolbox  Toolbox
	// Downloaders are parts of the paths of programs that take a tool's name, and only fetch that tool. A sandbox lets them fetch none.
	Downloaders []string
	// Runtime is nil unless projects choose among the installed releases of its language.
	Runtime *Runtime
	// Install, if set, returns the step that installs the project itself, or nil if it needs none. The step runs in the real
	// project with the run's rights, and again when its Variant changes. ownScriptsSealed says that Scripts.OwnScripts have run.
	Install func(lock Lockfile, tree string, ownScriptsSealed bool) (*Step, error)
	// Editing tells the commands that add, remove or update a dependency.
	Editing Editing
	// Hooks, if set, returns the git hooks that a command would set up in the project at root, or nil.
	Hooks func(root string, args []string) *Hooks
	// Recorded means that no file lists what its tools fetch, so approval records a command.
	Recorded bool
	// Installed is the folder beside a lockfile at which its tree is mounted. Where
	// it is empty, the trees of all a project's lockfiles are joined at JoinedDir.
	Installed string
	// Scratch names the cache folders that tools expect to write inside a tree.
	Scratch []string
	// InHome lists the places in a home from which its tools load packages unasked, and Upward the names that they
	// look for in every folder above the current one. What a run leaves there is gone at the next. Build caches do not belong here.
	InHome, Upward []string
	// Redirect, if set, links the places where particular packages write to scratch folders. A link costs a start nothing.
	Redirect func(tree *treestore.Draft)
	// Describe, if set, returns what an archive says about itself, for a review. What it cannot read, it leaves empty.
	Describe func(files *treestore.Unit) About
	// Refusals is the media type in which its clients show the body of a refusal.
	Refusals string
	// Namespaced says that each name starts with a group or a vendor, which users may leave out when they ask about it.
	Namespaced bool
	// Respelled lists the endings of files whose names spell a version in a way of their own. The name alone identifies these.
	Respelled []string
	// Disposable says that store gc may clear Remote.Cache. A cache that guards against a rollback must stay.
	Disposable bool

	// LockEndings are those of the Declaring files that tools write, and whose new lines are of no use to an approver.
	LockEndings []string
	// Output names the folders into which its tools build, or copy other projects.
	Output []string
	// A folder holds nothing but installed packages if it has one of the GeneratedNames, or a file among the GeneratedMarks.
	GeneratedNames, GeneratedMarks []string

	// PrefixMarks are patterns for what lies beside bin in a toolchain that was installed as a whole.
	PrefixMarks []string
	// GlobalFolders are where a toolchain keeps globally installed packages. A program in one needs all of it.
	GlobalFolders []string
	// Variables tell where toolchains are. A sandbox gets the host's values.
	Variables []string
	// Runtimes are programs that every sandbox can start, whether or not the ecosystem is in use.
	Runtimes []string

	Carry    Carry
	Stocking Stocking
	Mirror   Mirror
	Shims    Shims
	// Recipes say how to build a project that has no recipe of its own.
	Recipes []Recipe
	// Rebuilding is nil unless its published packages can be made again from their repositories.
	Rebuilding *Rebuilding
	// Comparing is nil unless the files of two versions can be compared.
	Comparing *Comparing
	// Executable, if set, reads a compiled program. It returns nil for a file that its tools did not make.
	Executable func(content []byte) Executable
	// Alone is nil unless one of its packages can be installed without a project, as a plugin is.
	Alone *Alone
	// Runners, if set, reads a command line that fetches a tool to run it. It returns nil for any that it does not wholly understand.
	Runners func(args []string) *Invocation
	// Standalone is nil unless such a tool gets a tree of its own.
	Standalone *Standalone
}

// The media types of a refusal.
const (
	ErrorJSON   = "application/json"
	ProblemJSON = "application/problem+json"
	PlainText   = "text/plain; charset=utf-8"
)

// InstalledTool returns a tool's program on PATH, or "".
func (t *Traits) InstalledTool(name string) string {
	program := Program(name)
	if slices.ContainsFunc(t.Downloaders, func(part string) bool { return strings.Contains(program, part) }) {
		return ""
	}
	return program
}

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
