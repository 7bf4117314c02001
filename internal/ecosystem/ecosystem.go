// Package ecosystem is what the rest of provgate knows about a package
// ecosystem. Each one is a folder below, with a line in package all.
package ecosystem

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
	"github.com/provgate/provgate/snapshots"
)

// An Ecosystem reads projects, talks to registries, lays out trees and answers clients.
type Ecosystem interface {
	// Name is the purl type.
	Name() string
	Projects
	Registries
	Trees
	Clients
}

// Projects reads a project's files, and contacts nobody.
type Projects interface {
	// Lockfiles lists the file names it reads. In one folder, the first that exists counts.
	Lockfiles() []string
	// Declares reports whether a file of this name says what a project depends on.
	Declares(file string) bool
	// Read returns what a lockfile asks for.
	Read(lock Lockfile) (*Request, error)
	// LocalNames lists the project's own package names, which no registry is asked for.
	LocalNames(dir string) ([]string, error)
	// OwnScripts returns nil for a project with no install scripts of its own.
	OwnScripts(dir string) (*OwnScripts, error)
	// Configure reads the user's tool configuration, and what the one in dir wishes for.
	Configure(dir string) (*Config, error)
}

// Registries asks sources about packages.
type Registries interface {
	// Pin returns a registry's package, of which nothing is known yet.
	Pin(name, version string) *Pin
	// Resolve asks the source about pins that share a name, and sets their Listed.
	Resolve(ctx context.Context, client *upstream.Client, pins []*Pin, limits policy.Limits) error
	// Attest verifies what a pin's listing claims. Absent evidence is no error; wrong evidence is.
	Attest(ctx context.Context, client *upstream.Client, verifier *provenance.Verifier, pin *Pin) ([]manifest.Evidence, error)
	// Offer returns the source's index of a name, without the versions that judge refuses.
	Offer(ctx context.Context, client *upstream.Client, source, name string, limits policy.Limits, judge func(manifest.Package) error) (*Offer, error)
	// Recorded returns the plan for what a command fetched, and for the other names it looked up.
	Recorded(pins []*Pin, consulted []string) ([]byte, error)
}

// Trees turns artifacts into what is mounted.
type Trees interface {
	// Unpack calls add for each file of an artifact. It charges budget for all that it decompresses.
	Unpack(archive io.Reader, budget *Budget, add AddFile) error
	// Inspect checks that an artifact is what pkg says, and returns its install scripts.
	Inspect(pkg manifest.Package, files *snapshots.Unit) (scripts []string, err error)
	// Layout reads a manifest's plan for this platform.
	Layout(plan []byte) (Layout, error)
	// Dependencies maps each purl of a plan, and "" for the project, to the purls that it needs.
	Dependencies(plan []byte) (map[string][]string, error)
	// Scratch names the cache folders that tools expect to write inside a tree.
	Scratch() []string
	// BinDir is where a tree has the commands of its packages.
	BinDir() string
	// Rebuild returns the command that runs the install scripts in a copy of a tree.
	Rebuild() Command
	// Toolchain identifies what those scripts build for.
	Toolchain() string
}

// Clients serves and recognises the ecosystem's tools.
type Clients interface {
	// Route says what a path below a source's base URL asks for.
	Route(path string) Ask
	// Index prepares to write index documents from the plans of approved manifests.
	Index(plans [][]byte) (Indexer, error)
	// AddCommand returns the command with which a user would add a package.
	AddCommand(Ask) []string
	// AsTyped returns the command behind the arguments of a program that has a Role.
	AsTyped(args []string) []string
	// Client returns how to set up the tools in a sandbox.
	Client(config *Config, sources []policy.Source, inside Inside) Setup
	// Role recognises the tools by their arguments, which the caller chooses.
	Role(args []string) Role
	// Script recognises an installer's child as an install script by its environment.
	Script(env []string, dir string) (Script, bool)
}

// ImpliedBuild is the install script of a native addon that declares none.
const ImpliedBuild = "install: node-gyp rebuild"

// AddFile receives one file of an artifact.
type AddFile = func(name string, mode fs.FileMode, content io.Reader) error

// A Lockfile is a project's request, not yet understood.
type Lockfile struct {
	Ecosystem Ecosystem
	Dir, File string
	Data      []byte
}

// A Request is what a lockfile asks for.
type Request struct {
	Key  string
	Name string
	Pins []*Pin
	// Notes are things the approver should know that are no reason to refuse.
	Notes []string
	// Unlocked says what the project declares and the lockfile lacks.
	Unlocked []string
	// Plan checks the request against the unpacked artifacts and returns the manifest's plan.
	Plan func() ([]byte, error)
}

// A Pin is one artifact on its way to approval. The lockfile fills in part of Package.
type Pin struct {
	manifest.Package
	// Registry is false for an artifact that is pinned by its address, in Package.URL.
	Registry bool
	// Foreign marks an artifact that only other platforms install.
	Foreign bool
	// Listed is the source's word on it, if the source has this version.
	Listed *Listing
	// Files returns the artifact unpacked, fetching it if need be.
	Files func() (*snapshots.Unit, error)
}

// A Listing is what a source's metadata says about one version.
type Listing struct {
	manifest.Package
	// Claims is the ecosystem's own record of signatures, not yet verified.
	Claims any
}

// A Config is what tool configuration proposes.
type Config struct {
	upstream.Access
	// User and Project map name patterns to base URLs. User always has "*".
	User, Project map[string]string
	// ProjectFile is the name of the file that Project comes from. If that is unusable, ProjectErr blocks approval.
	ProjectFile string
	ProjectErr  error
	// Settings are the user's preferences that hold no secret, for the tools inside.
	Settings map[string]string
	// Secrets maps each file that holds credentials to what a sandbox may see of it.
	Secrets map[string][]byte
}

// A Layout is where a manifest's packages go on this platform.
type Layout interface {
	// Needs reports whether this platform installs the package.
	Needs(purl string) bool
	// Compose describes the tree. Each mounted folder gets the scratch folders too.
	Compose(tree *snapshots.Tree, units map[string]*snapshots.Unit, scratch []string) error
}

// An Ask is one request to a registry.
type Ask struct {
	Name    string // empty if the request is about no package
	Version string // set for an artifact, empty for the name's index
	Address string // set for an artifact that was asked for at its pinned URL
}

func (a Ask) String() string { return manifest.Package{Name: a.Name, Version: a.Version}.String() }

// An Indexer writes the index of a name's approved versions, of which there may be none.
type Indexer func(name string, versions []manifest.Package) (Document, error)

// ErrUnknownName is an Indexer's answer for a name that no plan mentions.
var ErrUnknownName = errors.New("unknown name")

// A Document is an index as a client receives it.
type Document struct {
	ContentType string
	Body        []byte
}

// Inside names places in the sandbox.
type Inside struct {
	Files    string // where Setup.Files appear, read-only
	Cache    string // writable, and gone after the run
	CA       string // the run's CA alone
	CABundle string // the host's CAs and the run's
}

// A Setup prepares an ecosystem's tools.
type Setup struct {
	Env   []string
	Files map[string][]byte
}

// A Role is what a program does with packages.
type Role int

// The roles. A refused package fails the run of a Fetcher or an Installer.
const (
	Bystander Role = iota
	Manager        // a package manager at other work, such as running a script
	Fetcher        // fetches packages to run them
	Installer      // also writes the project's tree
)

// A Script is an install step that is about to run.
type Script struct {
	PURL string // empty for the project's own
	Step string
}

// A Command runs in a sandbox, in the lockfile's folder.
type Command struct{ Args, Env []string }

// OwnScripts are a project's own install scripts.
type OwnScripts struct {
	Steps   []string
	Command Command
	// Inputs are patterns for the project's files that they are likely to read.
	Inputs []string
}

// An Offer is a name's index while a command is recorded.
type Offer struct {
	Document
	// Latest is the source's newest version, and Withheld says why a version is left out.
	Latest   string
	Withheld map[string]error
	// Addresses maps each URL in the index that Route would not recognise to its version.
	Addresses map[string]string
}
