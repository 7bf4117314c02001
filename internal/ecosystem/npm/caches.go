package npm

import (
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

// A cache is a place outside the scratch folders where a package insists on writing.
type cache struct {
	// folders lie in any workspace's node_modules, and each stands for a scratch folder there.
	folders map[string]string
	// files lie in the package itself.
	files []string
}

var caches = map[string]cache{
	// Its type checker keeps tsc's state beside its own code, wherever that release's bundler put it.
	"vitest": {
		folders: map[string]string{".vitest": ".vite", ".vitest-cache": ".tmp", ".experimental-vitest-cache": ".tmp"},
		files:   []string{"dist/" + buildInfo, "dist/vendor/" + buildInfo, "dist/chunks/" + buildInfo},
	},
	"astro":              {folders: map[string]string{".astro": ".cache"}},
	"miniflare":          {folders: map[string]string{".mf": ".cache"}},
	"@vue/language-core": {folders: map[string]string{".vue-global-types": ".tmp"}},
	"sanity":             {folders: map[string]string{".sanity": ".cache"}},
	"@strapi/strapi":     {folders: map[string]string{".strapi": ".cache"}},
	"@quasar/app-vite":   {folders: map[string]string{".q-cache": ".cache"}},
}

// cacheFinders find node_modules/.cache for other tools, and give up if node_modules itself cannot be written, unless
// CACHE_DIR is set. Programs use that name for ends of their own, so it is set only where one of these is installed.
var cacheFinders = []string{"find-cache-dir", "find-cache-directory", "empathic"}

const buildInfo = "tsconfig.tmp.tsbuildinfo"

// redirectCaches links the caches of the tree's packages into its scratch folders. It replaces nothing.
func redirectCaches(tree *treestore.Draft) {
	paths := tree.Paths()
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
		if !isPackage {
			continue
		}
		_, installedAs := split(dir)
		if slices.Contains(cacheFinders, installedAs) {
			tree.Write(ecosystem.ScratchNote, 0o644, []byte("CACHE_DIR="+modules+"/.cache"))
		}
		c, known := caches[installedAs]
		if !known {
			continue
		}
		for _, mount := range tree.Mounts() {
			for folder, scratch := range c.folders {
				link(mount+"/"+folder, scratch)
			}
			for _, name := range c.files {
				name = dir + "/" + name
				if below, within := strings.CutPrefix(name, mount+"/"); within && holds(path.Dir(name)) {
					link(name, strings.Repeat("../", strings.Count(below, "/"))+".tmp/"+path.Base(name))
				}
			}
		}
	}
}
