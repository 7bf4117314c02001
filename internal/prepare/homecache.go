package prepare

import (
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/treestore"
)

// homeCacheFolder lies beside a sealed tree's mounted folders, and holds what its scripts left in ~/.cache, such as a browser.
const homeCacheFolder = ".home-cache"

// workingCaches are filled in passing by programs that a script may start, as are those named after an ecosystem's program.
// A run must be able to write there, and must not build from what a script has put there.
var workingCaches = []string{"ccache", "sccache", "fontconfig", "mesa_shader_cache", "node-gyp", "typescript", "go-build", "pypoetry"}

// adoptHomeCache takes it from the folder that was the scripts' job.Home.
func adoptHomeCache(tree *treestore.Draft, private string) error {
	cache := filepath.Join(private, home.Folder, ".cache")
	if !filetree.Exists(cache) {
		return nil
	}
	return tree.AdoptFolder(homeCacheFolder, cache, func(name string) bool {
		isProgram := func(eco ecosystem.Ecosystem) bool { return eco.Traits().IsProgram(name) }
		return !slices.Contains(workingCaches, name) && !slices.ContainsFunc(all.Ecosystems, isProgram)
	})
}
