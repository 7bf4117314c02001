package npm

import (
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/treestore"
)

// A cache is a place outside the scratch folders where a package insists on writing.
type cache struct {
	// folder lies in any workspace's node_modules, and stands for the scratch folder there.
	folder, scratch string
	// files lie in the package itself.
	files []string
}

var caches = map[string]cache{
	// Its type checker keeps tsc's state beside its own code, wherever that release's bundler put it.
	"vitest":             {".vitest", ".vite", []string{"dist/" + buildInfo, "dist/vendor/" + buildInfo, "dist/chunks/" + buildInfo}},
	"astro":              {".astro", ".cache", nil},
	"miniflare":          {".mf", ".cache", nil},
	"@vue/language-core": {".vue-global-types", ".tmp", nil},
}

const buildInfo = "tsconfig.tmp.tsbuildinfo"

// redirectCaches links the caches of the tree's packages into its scratch folders. It replaces nothing.
func redirectCaches(tree *treestore.Draft) {
	paths := tree.Paths()
	slices.Sort(paths)
	holds := func(folder string) bool {
		i, _ := slices.BinarySearch(paths, folder+"/")
		return i < len(paths) && strings.HasPrefix(paths[i], folder+"/")
	}
	link := func(name, target string) {
		if _, taken := slices.BinarySearch(paths, name); !taken && !holds(name) {
			tree.Symlink(name, target)
		}
	}
	for _, file := range paths {
		dir, isPackage := strings.CutSuffix(file, "/package.json")
		_, installedAs := split(dir)
		c, known := caches[installedAs]
		if !isPackage || !known {
			continue
		}
		for _, mount := range tree.Mounts() {
			link(mount+"/"+c.folder, c.scratch)
			for _, name := range c.files {
				name = dir + "/" + name
				if below, within := strings.CutPrefix(name, mount+"/"); within && holds(path.Dir(name)) {
					link(name, strings.Repeat("../", strings.Count(below, "/"))+".tmp/"+path.Base(name))
				}
			}
		}
	}
}
