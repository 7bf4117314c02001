package npm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

type pnpmDocument struct {
	Version   string                  `yaml:"lockfileVersion"`
	Importers map[string]pnpmImporter `yaml:"importers"`
	// Version 6 has a lone importer's fields at the top.
	Root      pnpmImporter           `yaml:",inline"`
	Packages  map[string]pnpmPackage `yaml:"packages"`
	Snapshots map[string]pnpmPackage `yaml:"snapshots"`
	Patches   map[string]any         `yaml:"patchedDependencies"`
	// Version 13 has projects in place of importers, and no snapshots.
	Projects map[string]pnpmImporter `yaml:"projects"`
	Settings pnpmRecorded            `yaml:"settings"`
}

// pnpmRecorded is the settings that a lockfile was written with.
type pnpmRecorded struct {
	IntegrityTarget string `yaml:"integrityTarget"`
	// Only version 13 has them here.
	Catalogs map[string]map[string]pnpmLocked
}

func (d pnpmDocument) major() string {
	major, _, _ := strings.Cut(d.Version, ".")
	return major
}

type pnpmImporter struct {
	Dependencies map[string]pnpmLocked `yaml:"dependencies"`
	Dev          map[string]pnpmLocked `yaml:"devDependencies"`
	Managers     map[string]pnpmLocked `yaml:"packageManagerDependencies"`
	Optional     map[string]pnpmLocked `yaml:"optionalDependencies"`
}

// A pnpmLocked is what a dependency resolved to. Where one string says it all, that is the Version.
type pnpmLocked struct{ Specifier, Version string }

func (p *pnpmLocked) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		p.Version = node.Value
		return nil
	}
	return node.Decode((*struct{ Specifier, Version string })(p))
}

type pnpmPackage struct {
	Name, Version string
	Resolution    struct{ Integrity, Tarball, Type, Repo, Commit, Path, Directory string }
	// Integrity is where version 13 has it.
	Integrity     string
	OS, CPU, Libc words
	Dependencies  map[string]pnpmLocked
	Optional      map[string]pnpmLocked `yaml:"optionalDependencies"`
	Peers         map[string]pnpmLocked `yaml:"peerDependencies"`
}

// parsePnpm reads versions 6, 9 and 13. Where the file has two documents, the first is about pnpm itself.
func parsePnpm(data []byte, lock *managedLock) error {
	lock.flavour = "pnpm"
	var documents []pnpmDocument
	var nodes []*yaml.Node
	for node, err := range decode.YAMLDocuments(data) {
		if err != nil {
			return err
		}
		nodes = append(nodes, node)
		var document *pnpmDocument
		if err := decode.YAMLNode(node, &document); err != nil {
			return err
		}
		if document == nil {
			continue // pnpm has locked itself, and nothing else yet
		}
		if !slices.Contains([]string{"6", "9", "13"}, document.major()) {
			return problem.Fail("lockfileVersion %q is not one of 6, 9 and 13", document.Version).
				Hint("upgrade provgate, or have pnpm 8 or later write it: %s", ecosystem.Record("pnpm", "install"))
		}
		documents = append(documents, *document)
	}
	if len(documents) == 0 {
		return errors.New("it has no lockfileVersion")
	}
	keepPnpm(data, nodes[0])
	for _, document := range documents {
		lock.entries += len(document.Packages)
		if err := document.checkSnapshots(); err != nil {
			return err
		}
		namedBy := lock.addPnpmGraph(document)
		for key, entry := range ecosystem.InOrder(document.Packages) {
			entry.Integrity = cmp.Or(entry.Integrity, entry.Resolution.Integrity)
			if document.Settings.IntegrityTarget == "tar" {
				// That is no digest of the artifact's bytes. pnpm checks it as it installs, before anything is mounted.
				entry.Integrity = ""
			}
			if err := lock.addPnpm(key, entry, document.namesOf(key, namedBy)); err != nil {
				return err
			}
		}
		// Only pnpm checks the digest of a tar, so such a digest cannot pin pnpm itself.
		if document.Settings.IntegrityTarget != "tar" {
			lock.lockedPnpm = cmp.Or(lock.lockedPnpm, document.Importers["."].Managers["pnpm"].Version)
		}
	}
	return nil
}

// checkSnapshots refuses one that says where its package comes from. pnpm would believe it, and only packages are pinned.
func (d pnpmDocument) checkSnapshots() error {
	for key, entry := range d.Snapshots {
		if entry.Name != "" || entry.Version != "" || entry.Resolution != (pnpmPackage{}).Resolution {
			return fmt.Errorf("the snapshot %s has a name, a version or a resolution of its own", key)
		}
	}
	return nil
}

// namesOf returns the names under which an entry may be installed: that in its key, and those of the dependencies that give its key.
func (d pnpmDocument) namesOf(key string, namedBy map[string][]string) []string {
	names := slices.Clip(namedBy[key])
	name, _ := splitPnpm(key)
	// In version 6, a key without a slash at its start is only an address.
	if name != "" && (d.major() != "6" || key[0] == '/') {
		names = append(names, name)
	}
	return names
}

// splitPnpm reads name@version, which version 6 starts with a slash and both may end with peers.
func splitPnpm(key string) (name, version string) {
	key, _, _ = strings.Cut(strings.TrimPrefix(key, "/"), "(")
	if at := strings.Index(key[min(len(key), 1):], "@"); at >= 0 {
		return key[:at+1], key[at+2:]
	}
	return "", key
}

func (l *managedLock) addPnpm(key string, entry pnpmPackage, installedAs []string) error {
	name, version := splitPnpm(key)
	protocol, rest, _ := strings.Cut(version, ":")
	kind := entry.Resolution.Type
	switch {
	case kind != "":
	case protocol == "file" && entry.Resolution.Tarball == "" && !isTarball(rest):
		kind = "directory" // version 13 leaves out a resolution that follows from the key
		entry.Resolution.Directory = rest
	case protocol == "tool" || protocol == "runtime":
		kind = protocol
	case protocol != "file" && validVersion(rest):
		version = rest // the project's name for a registry, which chooses no source
	}
	p := managedPackage{
		name: cmp.Or(entry.Name, name), version: cmp.Or(entry.Version, version), integrity: entry.Integrity,
		address: entry.Resolution.Tarball, OS: entry.OS, CPU: entry.CPU, Libc: entry.Libc, installedAs: installedAs,
	}
	switch {
	case kind == "directory":
		l.noteLink("file:"+entry.Resolution.Directory, installedAs...)
		l.inputs = append(l.inputs, entry.Resolution.Directory)
	case kind == "git":
		p.version = entry.Version
		p.address = "git+" + strings.TrimPrefix(entry.Resolution.Repo, "git+") + "#" + entry.Resolution.Commit
		if entry.Resolution.Path != "" {
			p.address += "&path:" + entry.Resolution.Path
		}
		l.addByAddress(p)
	case kind == "" && p.address == "" && isGit(version):
		p.version = entry.Version
		p.address = version // version 13 leaves out a resolution that follows from the key
		l.addByAddress(p)
	case kind != "":
		l.notes = append(l.notes, key+" is no package but a download, and is not approved; pnpm will be refused it")
		// Its address may be a package's.
		if entry.Resolution.Type != "" && slices.ContainsFunc(installedAs, isNoRuntime) {
			l.noteDetour(key, installedAs...)
		}
	case p.address != "" && !validVersion(version):
		l.addByAddress(p)
	case entry.Name != "" && name != "" && entry.Name != name:
		return fmt.Errorf("the entry %s calls itself %s", key, entry.Name)
	default:
		l.packages = append(l.packages, p)
		l.aliasAll(installedAs, p.name)
	}
	return nil
}

func isNoRuntime(name string) bool { return name != "node" && name != "bun" && name != "deno" }

// pnpmTarget returns the name in what a dependency resolved to, if it has one. Version 13 can keep a specifier's protocol before it.
func pnpmTarget(locked string) string {
	protocol, rest, found := strings.Cut(locked, ":")
	if !found || strings.ContainsAny(protocol, "@(") {
		name, _ := splitPnpm(locked)
		return name
	}
	name, version := splitPnpm(rest)
	switch {
	case slices.Contains([]string{"file", "link", "workspace"}, protocol):
		return ""
	case name == "" && (protocol == "npm" || protocol == "jsr") && !validVersion(version) && validName(version):
		name = version // a catalog can name a package with no range
	}
	if protocol == "jsr" && name != "" {
		return "@jsr/" + strings.Replace(strings.TrimPrefix(name, "@"), "/", "__", 1)
	}
	return name
}

// addPnpmGraph notes the workspaces, the patches, and each dependency that resolves to another name.
// It returns the dependencies' names by what they resolved to, unless that is a mere version.
func (l *managedLock) addPnpmGraph(document pnpmDocument) (namedBy map[string][]string) {
	namedBy = map[string][]string{}
	note := func(installedAs, locked string) {
		if withoutPeers, _, _ := strings.Cut(locked, "("); strings.ContainsAny(withoutPeers, "@:/") {
			// Only version 6 has the peers in a package's key.
			namedBy[locked] = append(namedBy[locked], installedAs)
			namedBy[withoutPeers] = append(namedBy[withoutPeers], installedAs)
			l.noteLink(locked, installedAs)
		}
		if name := pnpmTarget(locked); validName(name) {
			l.alias(installedAs, name)
		}
	}
	for _, catalog := range document.Settings.Catalogs {
		for name, locked := range catalog {
			note(name, locked.Specifier)
			note(name, locked.Version)
		}
	}
	if document.Projects != nil {
		document.Importers = document.Projects
	}
	if document.Importers == nil {
		document.Importers = map[string]pnpmImporter{".": document.Root}
	}
	for folder, importer := range document.Importers {
		l.folders = append(l.folders, folder)
		for _, list := range []map[string]pnpmLocked{importer.Dependencies, importer.Dev, importer.Optional} {
			for name, locked := range list {
				note(name, locked.Version)
				l.rootNeeds[name] = l.rootNeeds[name] || folder == "."
			}
		}
	}
	for _, entries := range []map[string]pnpmPackage{document.Packages, document.Snapshots} {
		for _, entry := range entries {
			lists := []map[string]pnpmLocked{entry.Dependencies, entry.Optional}
			if document.major() == "13" {
				lists = append(lists, entry.Peers) // before, these were ranges
			}
			for _, list := range lists {
				for name, locked := range list {
					note(name, locked.Version)
				}
			}
		}
	}
	for _, patch := range document.Patches {
		// The newest lockfiles have only a hash here.
		described, _ := patch.(map[string]any)
		file, _ := described["path"].(string)
		l.inputs = append(l.inputs, cmp.Or(file, "*patches*"))
	}
	for resolved, names := range namedBy {
		namedBy[resolved] = ecosystem.Union(names)
	}
	return namedBy
}
