package npm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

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
}

type pnpmImporter struct {
	Dependencies map[string]pnpmLocked `yaml:"dependencies"`
	Dev          map[string]pnpmLocked `yaml:"devDependencies"`
	Optional     map[string]pnpmLocked `yaml:"optionalDependencies"`
}

type pnpmLocked struct{ Version string }

type pnpmPackage struct {
	Name, Version string
	Resolution    struct{ Integrity, Tarball, Type, Repo, Directory string }
	OS, CPU, Libc words
	Dependencies  map[string]string
	Optional      map[string]string `yaml:"optionalDependencies"`
}

// parsePnpm reads versions 6 and 9. Where the file has two documents, the first is about pnpm itself.
func parsePnpm(data []byte, lock *managedLock) error {
	lock.flavour = "pnpm"
	var documents []pnpmDocument
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document pnpmDocument
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return explainYAML(err)
		}
		if major, _, _ := strings.Cut(document.Version, "."); major != "6" && major != "9" {
			return problem.Fail("lockfileVersion %q is neither 6 nor 9", document.Version).
				Hint("upgrade provgate, or have pnpm 8 or later write it: %s", ecosystem.Record("pnpm", "install"))
		}
		documents = append(documents, document)
	}
	if len(documents) == 0 {
		return errors.New("it has no lockfileVersion")
	}
	for _, document := range documents {
		lock.entries += len(document.Packages)
		for key, entry := range ecosystem.InOrder(document.Packages) {
			if err := lock.addPnpm(key, entry); err != nil {
				return err
			}
		}
		lock.addPnpmGraph(document)
	}
	return nil
}

// splitPnpm reads name@version, which version 6 starts with a slash and both may end with peers.
func splitPnpm(key string) (name, version string) {
	key, _, _ = strings.Cut(strings.TrimPrefix(key, "/"), "(")
	if at := strings.Index(key[min(len(key), 1):], "@"); at >= 0 {
		return key[:at+1], key[at+2:]
	}
	return "", key
}

func (l *managedLock) addPnpm(key string, entry pnpmPackage) error {
	name, version := splitPnpm(key)
	p := managedPackage{
		name: cmp.Or(entry.Name, name), version: cmp.Or(entry.Version, version), integrity: entry.Resolution.Integrity,
		address: entry.Resolution.Tarball, OS: entry.OS, CPU: entry.CPU, Libc: entry.Libc,
	}
	switch kind := entry.Resolution.Type; {
	case kind == "directory":
		l.inputs = append(l.inputs, entry.Resolution.Directory)
	case kind == "git":
		p.address = "git+" + strings.TrimPrefix(entry.Resolution.Repo, "git+")
		l.addByAddress(p)
	case kind != "":
		l.notes = append(l.notes, key+" is no package but a download, and is not approved; pnpm will be refused it")
	case p.address != "" && !validVersion(version):
		l.addByAddress(p)
	case entry.Name != "" && name != "" && entry.Name != name:
		return fmt.Errorf("the entry %s calls itself %s", key, entry.Name)
	default:
		l.packages = append(l.packages, p)
	}
	return nil
}

// addPnpmGraph notes the workspaces, the patches, and each dependency that resolves to another name.
func (l *managedLock) addPnpmGraph(document pnpmDocument) {
	note := func(installedAs, locked string) {
		if name, _ := splitPnpm(locked); validName(name) {
			l.alias(installedAs, name)
		}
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
			for _, list := range []map[string]string{entry.Dependencies, entry.Optional} {
				for name, locked := range list {
					note(name, locked)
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
}
