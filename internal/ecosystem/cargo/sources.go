package cargo

import (
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// In a tree, each of a lockfile's sources is a folder of sourcesDir, with a note of the same name in notesDir.
const (
	sourcesDir   = "sources"
	notesDir     = ".sources"
	configFile   = sourcesDir + "/config.toml"
	checksumFile = ".cargo-checksum.json"
	// cratesDir lies inside a repository, so that its crates find their workspace above them.
	cratesDir = ".crates"
)

type plan struct {
	Crates       []crate             `json:"crates,omitempty"`
	Dependencies map[string][]string `json:"dependencies,omitempty"`
	// Resolved is the lockfile of a project that keeps none.
	Resolved string `json:"resolved,omitzero"`
}

type crate struct {
	PURL     string `json:"purl"`
	Name     string `json:"name"`
	Version  string `json:"version"`
	Source   string `json:"source"`
	Checksum string `json:"checksum,omitzero"`
}

// Unpack leaves out what cargo vendor does.
func (Ecosystem) Unpack(_ manifest.Package, packed *io.SectionReader, budget *archive.Budget, add archive.AddFile) error {
	return archive.Untar(packed, budget, archive.BelowTop(func(name string, mode fs.FileMode, content io.Reader) error {
		if name == checksumFile || slices.Contains([]string{".gitignore", ".gitattributes", ".git", ".cargo-ok"}, path.Base(name)) {
			return nil
		}
		return add(name, mode, content)
	}))
}

func readManifest(files *treestore.Unit, name string) (described cargoToml, err error) {
	data, err := ecosystem.ReadUnitFile(files, name)
	if err != nil {
		return described, err
	}
	return described, ecosystem.DecodeTOML(data, &described)
}

// Inspect checks that a crate is the one that it was published as: cargo goes by its Cargo.toml.
func (Ecosystem) Inspect(pkg manifest.Package, files *treestore.Unit) ([]string, error) {
	if pkg.Source == "" {
		return nil, nil
	}
	described, err := readManifest(files, "Cargo.toml")
	if err != nil {
		return nil, problem.Refuse("the archive: its Cargo.toml is unusable (%v)", err)
	}
	if own := described.Package; !strings.EqualFold(own.Name, pkg.Name) || own.Version != pkg.Version {
		return nil, problem.Refuse("the archive: it calls itself %s@%v", own.Name, own.Version).
			Hint("the index and the crate disagree; choose another version")
	}
	return nil, nil
}

// Placement implements ecosystem.Ecosystem.
func (Ecosystem) Placement(raw []byte, _ string) (ecosystem.Placement, error) {
	return ecosystem.DecodePlan[plan](raw)
}

// Dependencies implements ecosystem.Ecosystem.
func (Ecosystem) Dependencies(raw []byte) (map[string][]string, error) {
	p, err := ecosystem.DecodePlan[plan](raw)
	return p.Dependencies, err
}

// Needs is true of other platforms' crates too, since cargo reads them all to check the lockfile.
func (plan) Needs(string) bool { return true }

func (p plan) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	tree.Mount(sourcesDir)
	tree.Folder(notesDir)
	if p.Resolved != "" {
		tree.Write(lockFile, 0o644, []byte(p.Resolved))
	}
	for _, c := range p.Crates {
		files := units[c.PURL]
		fromGit := strings.HasPrefix(c.Source, "git+")
		if files == nil {
			return problem.Refuse("%s: the manifest installs it without pinning it", c.PURL)
		}
		folder := c.Source[:3] + "-" + statedir.Name(c.Source)[:12]
		tree.Write(notesDir+"/"+folder, 0o644, []byte(c.Source))
		root := path.Join(sourcesDir, folder, c.Name+"-"+c.Version)
		own := "."
		checksum := `"` + c.Checksum + `"`
		if fromGit {
			root = path.Join(sourcesDir, folder)
			own = findCrate(files, c.Name)
			checksum = "null"
			if own == "" {
				return problem.Fail("the commit of %s has no such crate", c.Name).Hint("crates in git submodules are not supported")
			}
			tree.Symlink(path.Join(root, cratesDir, c.Name), path.Join("..", own))
		}
		for name := range files.Names() {
			tree.Link(root+"/"+name, files, name)
		}
		// The snapshot's digest covers the files, so cargo need not hash them at every build.
		tree.Write(path.Join(root, own, checksumFile), 0o644, []byte(`{"files":{},"package":`+checksum+`}`))
	}
	return nil
}

// findCrate returns the topmost folder of a repository that has the crate.
func findCrate(files *treestore.Unit, name string) (folder string) {
	for file := range files.Names() {
		if path.Base(file) != "Cargo.toml" || (folder != "" && len(path.Dir(file)) >= len(folder)) {
			continue
		}
		if described, err := readManifest(files, file); err == nil && described.Package.Name == name {
			folder = path.Dir(file)
		}
	}
	return folder
}

// Overlay writes the configuration that replaces each source. That waits until the trees of all lockfiles are joined.
func (Ecosystem) Overlay(_ ecosystem.Lockfile, tree string) (map[string]ecosystem.File, error) {
	config, err := replacements(tree, "")
	return map[string]ecosystem.File{configFile: ecosystem.Plain(config)}, err
}

// Layer keeps only the repositories, which a sandbox cannot reach. For registries cargo then asks the gate.
func (Ecosystem) Layer(layer, mounted string) error {
	config, err := replacements(filepath.Dir(mounted), "git")
	if err == nil {
		err = filetree.Copy(layer, mounted, func(name string, _ fs.DirEntry) bool { return !strings.HasPrefix(name, "git") })
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(layer, path.Base(configFile)), config, 0o644)
}

func replacements(tree, prefix string) ([]byte, error) {
	notes, err := os.ReadDir(filepath.Join(tree, notesDir))
	if err != nil {
		return nil, err
	}
	sources := map[string]map[string]string{}
	for _, note := range notes {
		folder := note.Name()
		if !strings.HasPrefix(folder, prefix) {
			continue
		}
		source, err := os.ReadFile(filepath.Join(tree, notesDir, folder))
		if err != nil {
			return nil, err
		}
		name, replaced, below := describeSource(string(source))
		if sources[name] != nil {
			return nil, problem.Fail("the project's Cargo.lock files have %s at two commits", name).Hint("update them to the same one")
		}
		replaced["replace-with"] = folder
		sources[name] = replaced
		sources[folder] = map[string]string{"directory": path.Join(sourcesDir, folder, below)}
	}
	return toml.Marshal(map[string]any{"source": sources})
}

// describeSource returns how cargo's configuration names and defines a lockfile's source, and where below its folder the crates are.
func describeSource(source string) (name string, definition map[string]string, below string) {
	if (locked{Source: source}).isPublic() {
		return "crates-io", map[string]string{}, ""
	}
	address, fromGit := strings.CutPrefix(source, "git+")
	if !fromGit {
		return source, map[string]string{"registry": source}, ""
	}
	address, _, _ = strings.Cut(address, "#")
	repository, query, _ := strings.Cut(address, "?")
	definition = map[string]string{"git": repository}
	if kind, reference, found := strings.Cut(query, "="); found {
		definition[kind] = reference
		if strings.Contains(reference, "%") { // version 4 escapes it
			definition[kind], _ = url.QueryUnescape(reference)
		}
	}
	return "git+" + address, definition, cratesDir
}
