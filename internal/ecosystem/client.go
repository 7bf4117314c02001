package ecosystem

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// A Kind is what a request to a registry is for.
type Kind int

// The kinds of request.
const (
	Nothing  Kind = iota // audit, search and the like
	Index                // a document about a name
	Artifact             // package bytes
	Relayed              // one of a Relay's files
	Fixed                // Ask.Reply
)

// An Ask is one request to a registry.
type Ask struct {
	Kind          Kind
	Name, Version string
	// File tells apart a release's artifacts, or a name's documents.
	File string
	// Checksum names an algorithm if the client wants that digest of the file, not the file.
	Checksum string
	// Base is the source that was asked. Address is set for an artifact that was asked for at its pinned URL.
	Base, Address string
	// Relocate says that the client reaches only Base, so an index must give addresses below it.
	Relocate bool
	Reply    *Document
	// Tool is the program that asks a mirror, by its own account. It decides only how a reason is told.
	Tool string
}

func (a Ask) String() string { return manifest.Package{Name: a.Name, Version: a.Version}.String() }

// Key identifies the file that is asked for.
func (a Ask) Key() string { return path.Join(a.Name, a.Version, a.File) }

// An Indexer answers an ask from a name's approved artifacts, of which there may be none.
// In an ecosystem that is Recorded, it is also asked whether an unapproved artifact is known to be absent.
type Indexer func(ask Ask, approved []manifest.Package) (Document, error)

// ErrUnknownName is an Indexer's answer for what no plan mentions.
var ErrUnknownName = errors.New("unknown name")

// A Document is an index as a client receives it.
type Document struct {
	ContentType string
	Body        []byte
	// Omitted is what the source has beside.
	Omitted []Omission
}

// Inside describes the sandbox to one ecosystem.
type Inside struct {
	Home string
	// CAPEM is the content of CABundle.
	CAPEM []byte
	// Sources are those that the policy names for the ecosystem.
	Sources []policy.Source
	// InUse says that the gate may have packages for it, and Online that the profile grants hosts.
	InUse, Online bool
	// StandIn says that the project is a copy, as in a recording, a step or an analysis.
	StandIn bool
	// Brought says that one of its tools is mounted.
	Brought bool
}

// Default returns the source of the names that nobody owns.
func (i Inside) Default(config *Config) string {
	for _, source := range i.Sources {
		if slices.Contains(source.Owns, EveryName) {
			return source.URL
		}
	}
	return config.User[EveryName]
}

// A Setup prepares an ecosystem's tools. Paths are those inside.
type Setup struct {
	Env   []string
	Files map[string][]byte
	Links map[string]string
	// Fleeting lists folders in the home that the run has to itself, in memory, because the gate's packages are cached there.
	// Each costs a mount. A place that need only start empty belongs in Traits.InHome.
	Fleeting []string
}

// An Activity is what a program does with packages.
type Activity int

// The activities. A refused package fails the run of a Fetcher and of all above it.
const (
	Bystander Activity = iota
	Manager            // a package manager at other work, such as running a script
	Fetcher            // may fetch packages
	Writer             // also writes the tree
	Installer          // also does nothing else, and so gets no other network
)

// Activities maps a tool's subcommands to activities.
type Activities map[Activity]string

// Of returns the activity of the first word that is a subcommand, since any flag may take a value.
func (r Activities) Of(words []string, otherwise Activity) Activity {
	for _, word := range words {
		for activity, commands := range r {
			if slices.Contains(strings.Fields(commands), word) {
				return activity
			}
		}
	}
	return otherwise
}

// Typed returns a command with its program's bare name.
func Typed(args []string) []string { return append([]string{path.Base(args[0])}, args[1:]...) }

// A Want is a package that was refused, with what is known of who asked.
type Want struct {
	Ask
	// Lockfile is the name of the nearest one, if there is one.
	Lockfile string
	// Typed is the command of the tool that asked, if one did.
	Typed    []string
	Activity Activity
}

// Record returns the command that approves what args lock or fetch.
func Record(args ...string) string {
	return problem.Command(append([]string{"approve", "--"}, args...)...)
}

// RecordNamed is Record for a tool that belongs in no lockfile.
func (w Want) RecordNamed() string {
	name := path.Base(w.Name)
	return problem.Command(append([]string{"approve", "--manifest", name, "--"}, w.Typed...)...) + "  # then run with --manifest " + name
}
