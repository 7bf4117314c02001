package ecosystem

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// A Runtime is a language of which the user may have installed several releases. A project's files choose among those.
// They give only versions and names: every path comes from the user's own PATH and version managers.
type Runtime struct {
	// Name is the language's, and Program that of the file which stands for a release, in the folder bin.
	Name, Program string
	// Line is how many leading numbers a release must share with a wished one to stand in for it.
	Line int
	// InOrder says that the first release which fits is the best. Otherwise that is the nearest to the usual one.
	InOrder bool
	// Varied says that releases of one version differ, so that the one with a pin's very name is sought even if the usual one fits.
	Varied bool
	// Wishes reads what the project asks for in place's folder. lock is the nearest lockfile, or has no File.
	// It runs at every start.
	Wishes func(place, lock Lockfile) []RuntimeWish
	// Programs, if set, lists every release's program, the usual one first. Otherwise they are sought on PATH and by Managers.
	Programs func() []string
	// Usual, if set, returns the program that runs if nothing is chosen. Otherwise that is the first on PATH.
	Usual func() string
	// Managers lists the version managers, whether or not the user has them. The first is the one to recommend.
	Managers func() []VersionManager
	// Describe gives the version and names of a program, by its real path. The answer is kept while that file is unchanged.
	// It gives none for a version manager's shim, which must not be started: it would act on the project's files.
	Describe func(program string) RuntimeRelease
	// Variables, if set, returns those that select a release, as NAME=VALUE.
	Variables func(RuntimeChoice) []string
	// Proxied says that the programs on PATH go by those variables, so that PATH stays as it is.
	Proxied func() bool
}

// A RuntimeRelease is one that the user has installed.
type RuntimeRelease struct {
	Program string `json:"-"`
	// Version is empty if it is not known. Names are what else a project may call it.
	Version string   `json:"version"`
	Names   []string `json:"names,omitempty"`
}

// Home returns the folder that a release is installed in.
func (r RuntimeRelease) Home() string { return filepath.Dir(filepath.Dir(r.Program)) }

// A RuntimeWish is what one of a project's files asks of a runtime.
type RuntimeWish struct {
	// File is its path from the project's root, and Text its words.
	File, Text string
	// Version, if set, is the release that it names, or the start of one. Another of the same line will do.
	Version string
	// Allows, if set, tests a release.
	Allows func(RuntimeRelease) bool
	// Pin marks a wish for one release, where others give a range. Newest asks for the newest that is allowed.
	Pin, Newest bool
	// Called says that only a release with Text among its Names is just what it asks for.
	Called bool
	// Hard says that the project's own tool would stop without it.
	Hard bool
	// Heeded says that the ecosystem makes the lockfile's tree for it, whatever is first on PATH.
	Heeded bool
	// Beside says that the project's tool finds that release by itself, so that it need only be there.
	Beside bool
	// Install is the version to give a version manager. It is empty if none is known.
	Install string
	// Lacks, if set, words what else the file asks for that the chosen release does not have, or returns "".
	Lacks func(RuntimeRelease) string
}

func (w RuntimeWish) allows(r RuntimeRelease) bool {
	return r.Version != "" && (w.Allows == nil || w.Allows(r))
}

// Names reports whether a release is just what w asks for.
func (w RuntimeWish) Names(r RuntimeRelease) bool {
	return w.fits(r) && (!w.Called || slices.Contains(r.Names, w.Text))
}

func (w RuntimeWish) fits(r RuntimeRelease) bool {
	wished := VersionNumbers(w.Version)
	return w.allows(r) && slices.Equal(leading(r.Version, len(wished)), wished)
}

// Unmet is the error for a hard wish that none of the releases meets.
func (r *Runtime) Unmet(w RuntimeWish, releases []RuntimeRelease) error {
	var versions []string
	for _, release := range slices.SortedStableFunc(slices.Values(releases), compareReleases) {
		versions = AppendNew(versions, release.Version)
	}
	failure := problem.Fail("%w this project: its commands need %s %s (in %s), and this machine has %s",
		ErrUnusable, r.Name, w.Words(), w.File, cmp.Or(strings.Join(versions, ", "), "none"))
	switch {
	case slices.ContainsFunc(releases, w.Names):
		return failure.Hint("the project's other files rule out those that fit; make them agree with %s", w.File)
	case w.Install == "":
		return failure.Hint("install one that fits, and put it on PATH")
	}
	return failure.Hint("to install one: %s", r.InstallCommand(w))
}

// longestWish bounds what is repeated of a project's file.
const longestWish = 80

// Words returns a wish's text, fit to be shown.
func (w RuntimeWish) Words() string {
	if len(w.Text) > longestWish {
		return strconv.Quote(w.Text[:longestWish] + "...")
	}
	if !Only(w.Text, " .,-+_*/:@^~<>=!|") {
		return strconv.Quote(w.Text)
	}
	return w.Text
}
