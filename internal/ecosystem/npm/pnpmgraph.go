package npm

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/ecosystem"
)

// pnpmV9 is all that provgate lays out of a lockfile of version 9. Each Others takes the keys that it does not know.
type pnpmV9 struct {
	Version   string `yaml:"lockfileVersion"`
	Settings  map[string]any
	Catalogs  map[string]map[string]pnpmLocked
	Overrides map[string]string
	Ignored   []string `yaml:"ignoredOptionalDependencies"`
	Time      yaml.Node
	Importers map[string]pnpmV9Importer
	Packages  map[string]*pnpmV9Package
	Snapshots map[string]pnpmV9Snapshot
	Others    map[string]any `yaml:",inline"`
}

type pnpmV9Importer struct {
	Dependencies map[string]pnpmLocked
	Dev          map[string]pnpmLocked `yaml:"devDependencies"`
	Optional     map[string]pnpmLocked `yaml:"optionalDependencies"`
	Others       map[string]any        `yaml:",inline"`
}

type pnpmV9Package struct {
	Resolution struct {
		Integrity, Tarball string
		Others             map[string]any `yaml:",inline"`
	}
	Engines       any
	OS, CPU, Libc words
	Deprecated    any
	HasBin        bool                               `yaml:"hasBin"`
	Bundles       any                                `yaml:"bundledDependencies"`
	Peers         map[string]string                  `yaml:"peerDependencies"`
	PeersMeta     map[string]struct{ Optional bool } `yaml:"peerDependenciesMeta"`
	Others        map[string]any                     `yaml:",inline"`
}

type pnpmV9Snapshot struct {
	Dependencies map[string]string
	Optional     map[string]string `yaml:"optionalDependencies"`
	IsOptional   bool              `yaml:"optional"`
	Transitive   []string          `yaml:"transitivePeerDependencies"`
	Others       map[string]any    `yaml:",inline"`
}

// readPnpmV9 returns the document about the project, and its text. One about pnpm itself may come before it.
func readPnpmV9(data []byte) (*pnpmV9, []byte, error) {
	if rest, marked := bytes.CutPrefix(data, []byte("---\n")); marked {
		_, data, _ = bytes.Cut(rest, []byte("\n---\n"))
	}
	lock := &pnpmV9{}
	switch err := decodePnpm(data, lock); {
	case err != nil:
		return nil, nil, leftToTool("%v", err)
	case lock.Version != "9.0", bytes.Contains(data, []byte("\n---")):
		return nil, nil, leftToTool("the lockfile is not one document of version 9")
	}
	return lock, data, unknownKeys("the lockfile", lock.Others)
}

func unknownKeys(where string, others map[string]any) error {
	for key := range ecosystem.InOrder(others) {
		return leftToTool("%s has %s", where, key)
	}
	return nil
}

// pnpmStore is where the packages lie. Each has a folder there for each set of peers that it is installed with.
const pnpmStore = modules + "/.pnpm"

// A pnpmNode is a package with one set of peers, or a folder of the project.
type pnpmNode struct {
	// dir is its place, from the lockfile's folder.
	dir   string
	needs []pnpmNeed

	// A folder of the project has none of the following.
	*pnpmV9Package
	key, name, version string
	// slot is the name of its folder in pnpmStore.
	slot              string
	optional, skipped bool
}

// A pnpmNeed is a dependency, with the name that it is installed under.
type pnpmNeed struct {
	alias string
	*pnpmNode
}

func (n *pnpmNode) isFolder() bool { return n.key == "" }

func (n *pnpmNode) targets() (nodes []*pnpmNode) {
	for _, need := range n.needs {
		nodes = append(nodes, need.pnpmNode)
	}
	return nodes
}

// installedNeeds leaves out those that this platform skips.
func (n *pnpmNode) installedNeeds() []pnpmNeed {
	return slices.DeleteFunc(slices.Clone(n.needs), func(need pnpmNeed) bool { return need.skipped })
}

// A pnpmGraph has only names that are safe in a path, and only folders below the lockfile's.
type pnpmGraph struct {
	// importers are the project's root and then its workspaces. They and the packages are in order.
	importers, packages []*pnpmNode
	byKey, byFolder     map[string]*pnpmNode
}

func newPnpmGraph(lock *pnpmV9, longestSlot int) (*pnpmGraph, error) {
	g := &pnpmGraph{byKey: map[string]*pnpmNode{}, byFolder: map[string]*pnpmNode{}}
	slots := map[string]bool{}
	for key, snapshot := range ecosystem.InOrder(lock.Snapshots) {
		node, err := newPnpmNode(lock, key, longestSlot)
		if err != nil {
			return nil, err
		}
		if slots[node.slot] {
			return nil, leftToTool("two packages come to the folder %s", node.slot)
		}
		slots[node.slot] = true
		node.optional = snapshot.IsOptional
		g.byKey[key] = node
		g.packages = append(g.packages, node)
	}
	for _, node := range g.packages {
		snapshot := lock.Snapshots[node.key]
		if err := cmp.Or(unknownKeys(node.key, snapshot.Others), g.connect(node, ".", snapshot.Dependencies, snapshot.Optional)); err != nil {
			return nil, err
		}
	}
	workspaces := slices.DeleteFunc(slices.Sorted(maps.Keys(lock.Importers)), func(folder string) bool { return folder == "." })
	for _, folder := range append([]string{"."}, workspaces...) {
		importer := lock.Importers[folder]
		node, err := g.folder(folder)
		if err != nil {
			return nil, err
		}
		err = g.connect(node, folder, lockedVersions(importer.Dev), lockedVersions(importer.Dependencies), lockedVersions(importer.Optional))
		if err = cmp.Or(err, unknownKeys(folder, importer.Others)); err != nil {
			return nil, err
		}
		g.importers = append(g.importers, node)
	}
	return g, nil
}

func lockedVersions(list map[string]pnpmLocked) map[string]string {
	versions := map[string]string{}
	for name, locked := range list {
		versions[name] = locked.Version
	}
	return versions
}

// newPnpmNode takes only a registry's package, whose key alone says which that is.
func newPnpmNode(lock *pnpmV9, key string, longestSlot int) (*pnpmNode, error) {
	name, version := splitPnpm(key)
	described := lock.Packages[name+"@"+version]
	if described == nil || !validName(name) || !validVersion(version) || !ecosystem.Only(key, "-_.+@/()") {
		return nil, leftToTool("%q is no package of a registry", key)
	}
	slot := pnpmSlot(key, longestSlot)
	node := &pnpmNode{
		dir: path.Join(pnpmStore, slot, modules, name), pnpmV9Package: described, key: key, name: name, version: version, slot: slot,
	}
	return node, cmp.Or(unknownKeys(key, described.Others), unknownKeys(key, described.Resolution.Others))
}

// pnpmHashLength counts the digits of the hash in a slot's name, and the mark before them.
const pnpmHashLength = 33

var slotSpelling = strings.NewReplacer("/", "+", ")(", "_", "(", "_", ")", "_")

// pnpmSlot names a package's folder. A name that is too long, or that only case may tell from another, ends with its hash.
func pnpmSlot(key string, longest int) string {
	slot := slotSpelling.Replace(strings.TrimSuffix(key, ")"))
	if len(slot) <= longest && slot == strings.ToLower(slot) {
		return slot
	}
	sum := sha256.Sum256([]byte(slot))
	return slot[:min(len(slot), longest-pnpmHashLength)] + "_" + hex.EncodeToString(sum[:pnpmHashLength/2])
}

// connect gives a node its dependencies, whose links start at the folder base.
func (g *pnpmGraph) connect(node *pnpmNode, base string, lists ...map[string]string) error {
	seen := map[string]bool{}
	for _, list := range lists {
		for alias, locked := range ecosystem.InOrder(list) {
			if !validName(alias) || seen[alias] {
				return leftToTool("%q is no name for one dependency", alias)
			}
			seen[alias] = true
			target, err := g.resolve(base, alias, locked)
			if err != nil {
				return err
			}
			node.needs = append(node.needs, pnpmNeed{alias, target})
		}
	}
	return nil
}

func (g *pnpmGraph) resolve(base, alias, locked string) (*pnpmNode, error) {
	if relative, isLink := strings.CutPrefix(locked, "link:"); isLink && !path.IsAbs(relative) {
		return g.folder(path.Join(base, relative))
	}
	// Approval reads the name in the same way, and refuses another than alias unless a package.json declares that.
	name := pnpmTarget(locked)
	key := locked
	if name == "" {
		name = alias
		key = alias + "@" + locked
	}
	if node := g.byKey[key]; node != nil && node.name == name {
		return node, nil
	}
	return nil, leftToTool("%s is locked to %q, which is no package of the lockfile", alias, locked)
}

// folder returns the node of one of the project's own folders.
func (g *pnpmGraph) folder(dir string) (*pnpmNode, error) {
	if !isOwnFolder(dir) {
		return nil, leftToTool("%q is no folder of the project", dir)
	}
	if g.byFolder[dir] == nil {
		g.byFolder[dir] = &pnpmNode{dir: dir}
	}
	return g.byFolder[dir], nil
}

// isOwnFolder refuses a folder in node_modules too: a link to that would give a package a name that nobody approved.
func isOwnFolder(dir string) bool {
	return fs.ValidPath(dir) && !slices.Contains(strings.Split(dir, "/"), modules) && !strings.ContainsAny(dir, ":\\\x00")
}
