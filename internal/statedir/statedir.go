// Package statedir says where provgate keeps its state.
//
// Call [Find] once, and ask the [Dirs] for each folder. Nothing is created here. The folders are split by what their
// loss would cost, so that a user knows what to back up and what may be deleted.
package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/provgate/provgate/manifest"
)

// Dirs are the three state folders. Under $PROVGATE_HOME they are the same one.
type Dirs struct {
	Data  string // trust repository and keys: back this up
	Cache string // store and private homes: can be rebuilt
	State string // run logs and approval history
}

// Find returns $PROVGATE_HOME, else the XDG folders.
func Find() (Dirs, error) {
	if dir := os.Getenv("PROVGATE_HOME"); dir != "" {
		dir, err := filepath.Abs(dir)
		return Dirs{dir, dir, dir}, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return Dirs{}, fmt.Errorf("finding the state folder: %w; set PROVGATE_HOME", err)
	}
	xdg := func(variable, fallback string) string {
		if dir := os.Getenv(variable); filepath.IsAbs(dir) {
			return filepath.Join(dir, "provgate")
		}
		return filepath.Join(home, fallback, "provgate")
	}
	return Dirs{xdg("XDG_DATA_HOME", ".local/share"), xdg("XDG_CACHE_HOME", ".cache"), xdg("XDG_STATE_HOME", ".local/state")}, nil
}

// Trust holds the trust repository and its keys.
func (d Dirs) Trust() string { return filepath.Join(d.Data, "trust") }

// Team holds the copy of a team's repository. While it exists, Trust is not used.
func (d Dirs) Team() string { return filepath.Join(d.Data, "team") }

// TrustInUse is Team if a team's repository is followed, and else Trust.
func (d Dirs) TrustInUse() string {
	if _, err := os.Lstat(d.Team()); errors.Is(err, fs.ErrNotExist) {
		return d.Trust()
	}
	return d.Team()
}

// Keys holds the user's keys for teams.
func (d Dirs) Keys() string { return filepath.Join(d.Data, "keys") }

// Links holds those of an artifact's builder and rebuilders, by its digest.
func (d Dirs) Links() string { return filepath.Join(d.Data, "links") }

// Plugins holds what has been added with provgate plugin add.
func (d Dirs) Plugins() string { return filepath.Join(d.Data, "plugins") }

// Launchers holds the scripts with which an editor starts a language server.
func (d Dirs) Launchers() string { return filepath.Join(d.Data, "launchers") }

// Proposals holds what others must sign or publish.
func (d Dirs) Proposals() string { return filepath.Join(d.State, "proposals") }

// Store holds blobs and snapshots.
func (d Dirs) Store() string { return filepath.Join(d.Cache, "store") }

// Homes holds each project's private home and scratch folders.
func (d Dirs) Homes() string { return filepath.Join(d.Cache, "homes") }

// Home is one owner's folder in Homes.
func (d Dirs) Home(owner string) string { return filepath.Join(d.Homes(), Name(owner)) }

// Throwaway holds the folders that last for one run.
func (d Dirs) Throwaway() string { return filepath.Join(d.Cache, "throwaway") }

// Verdicts holds what rebuilds have come to, so that they are not repeated.
func (d Dirs) Verdicts() string { return filepath.Join(d.Cache, "verdicts") }

// Lookups remembers which manifest key a lockfile's bytes stand for, and where a project has lockfiles.
func (d Dirs) Lookups() string { return filepath.Join(d.Cache, "lookups") }

// Indexes holds what an ecosystem keeps of its sources' metadata.
func (d Dirs) Indexes(ecosystem string) string { return filepath.Join(d.Cache, "indexes", ecosystem) }

// MountPoints notes the folders that runs have created in projects.
func (d Dirs) MountPoints() string { return filepath.Join(d.State, "mountpoints") }

// Written notes the projects that runs could write to.
func (d Dirs) Written() string { return filepath.Join(d.State, "written") }

// GitFolders holds the git folders of one project's runs, until their work has been carried to its repository.
func (d Dirs) GitFolders(root string) string { return filepath.Join(d.State, "git", Name(root)) }

// Logs holds the run logs.
func (d Dirs) Logs() string { return filepath.Join(d.State, "logs") }

// History holds what approvals have seen.
func (d Dirs) History() string { return filepath.Join(d.State, "history") }

// Name returns a file name that stands for text, such as a project's path.
func Name(text string) string { return manifest.Sum([]byte(text)).Hex()[:32] }

// Requests holds what a project's sandboxes have asked for while nobody could be asked.
func (d Dirs) Requests(project string) string {
	return filepath.Join(d.State, "requests", Name(project))
}

// ShimsName is that of every folder of shims, whichever state it belongs to.
const ShimsName = "provgate-shims"

// Shims has the commands that lead into provgate. The user puts it first on PATH.
func (d Dirs) Shims() string { return filepath.Join(d.Data, ShimsName) }

// Advisories holds an index of each feed that a policy has named.
func (d Dirs) Advisories() string { return filepath.Join(d.Cache, "advisories") }
