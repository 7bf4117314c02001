package ecosystem

import (
	"io/fs"
	"time"

	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/treestore"
)

// Rebuilding says how to make a published artifact again from its repository.
type Rebuilding struct {
	// Artifacts is a pattern for the names of the files that a recipe leaves in $OUT, such as *.tgz.
	Artifacts string
	// Rank, if set, orders the files of a release that has several. The lowest is rebuilt, and none that is negative.
	Rank func(file string) int
	// Claims returns what a release says of itself. The pin has its source's listing.
	Claims func(pin *Pin, files *treestore.Unit) Claims
	// Declared returns the folders of a commit whose files declare a package of that name.
	Declared func(source fs.FS, name string) ([]Declaration, error)
	// Scripts returns the ways to build a folder, the cheapest first. The first whose result matches ends the search.
	Scripts func(Checkout) ([]BuildScript, error)
	// Normalisations are applied before two artifacts are compared.
	Normalisations []compare.Normalisation
}

// Claims are a publisher's word. They say where to look, and choose no command and no package.
type Claims struct {
	// Repository is an address that git takes. RepositoryIn names the field that gave it, for the user.
	Repository, RepositoryIn string
	// Commit is a whole ID, and CommitIn the field that gave it.
	Commit, CommitIn string
	// Folder is the package's, from the repository's root.
	Folder string
	// Tools has versions of build tools, by name. They may only narrow what the source itself asks for.
	Tools map[string]string
}

// A Declaration is a folder that declares a package.
type Declaration struct {
	// Folder is a path from the repository's root, which is ".".
	Folder string
	// Version is empty if the build computes it.
	Version string
}

// A Checkout is all that a recipe is inferred from.
type Checkout struct {
	// Files are the commit's. Links in it are not followed out of it, and each file is within the limit for a document.
	Files fs.FS
	// Folder declares the package.
	Folder string
	// Name and Version are those of the release. They are valid in the ecosystem, and still must be quoted for a shell.
	Name, Version string
	// File is the name of the published file, where a release has several.
	File string
	// Released is when the source published it. The gate offers no package that is younger.
	Released time.Time
	// Tools are those of the Claims.
	Tools map[string]string
}

// A BuildScript is one way to make an artifact.
//
// sh -e runs it in the repository's root, which is a git checkout. Its only network is the gate, which hands out the
// ecosystem's packages. It puts the artifact into the empty folder $OUT.
type BuildScript struct {
	// What names the way in a few words, such as "pack without building".
	What string
	Text string
	// Shortcut marks a way that leaves the source's build out. That its result differs says nothing against the package.
	Shortcut bool
}
