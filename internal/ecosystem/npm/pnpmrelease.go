package npm

import "path/filepath"

// A pnpmRelease is the pnpm whose work provgate does, with the ways in which releases lay one lockfile out differently.
type pnpmRelease struct {
	version string
	// store is the name of its store's format. pnpm reinstalls a tree that names another.
	store string
	// rewritten marks pnpm 12, a new program that differs from pnpm 10 in many details. Each is named where it matters.
	rewritten bool
	// longNodePath says that a command's NODE_PATH has a node_modules for every folder above its file.
	longNodePath bool
}

// pnpmReleases are those that provgate knows. Earlier ones of each line hoist, or choose commands, by other rules.
var pnpmReleases = map[string]pnpmRelease{
	">=10.13.1 <10.30.2": {store: "v10", longNodePath: true},
	">=10.30.2 <11.0.0":  {store: "v10"},
	">=12.24.0 <13.0.0":  {store: "v11", rewritten: true},
}

// findPnpmRelease identifies the pnpm that would install.
func findPnpmRelease(a *arranging) (pnpmRelease, error) {
	version := a.Pnpm
	switch {
	case version != "":
	case a.Tools["pnpm"] != "":
		version = installedVersion(filepath.Join(a.Tools["pnpm"], broughtFolder, "package", "pnpm"))
	case installed("pnpm") != "":
		version = installedVersion(installed("pnpm"))
	}
	for versions, release := range pnpmReleases {
		if inRange(versions, version) {
			release.version = version
			return release, nil
		}
	}
	return pnpmRelease{}, leftToTool("pnpm %q is no release that provgate knows", version)
}
