package npm

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// A packageJSON is what a package or project says about itself.
type packageJSON struct {
	Name       string `json:"name"`
	Version    string `json:"version"`
	Scripts    specs  `json:"scripts"`
	Gypfile    any    `json:"gypfile"`
	Workspaces any    `json:"workspaces"`
	Overrides  any    `json:"overrides"`
	Extensions any    `json:"packageExtensions"`
	Patches    specs  `json:"patchedDependencies"`
	needs

	Pnpm any `json:"pnpm"`

	raw jsontext.Value
}

func decodePackageJSON(data []byte, fields any) (jsontext.Value, error) {
	raw := text.TrimBOM(data)
	if err := json.Unmarshal(raw, fields, ecosystem.Lenient); err != nil {
		return nil, ecosystem.ExplainJSON(raw, err)
	}
	return raw, nil
}

// A project is the package.json files of a lockfile's folder. They, not the
// lockfile, say what is a workspace and what was asked for.
type project struct {
	dir        string
	root       *packageJSON
	workspaces map[string]*packageJSON // by folder
}

func readProject(dir string) (*project, error) {
	p := &project{dir: dir, workspaces: map[string]*packageJSON{}}
	var err error
	if p.root, err = p.read(""); err != nil {
		return nil, err
	}
	patterns := p.root.Workspaces
	if nested, ok := patterns.(map[string]any); ok {
		patterns = nested["packages"]
	}
	list, _ := patterns.([]any)
	return p, p.addWorkspaces(list)
}

// readProjectOf is readProject with the workspaces that only pnpm knows of, if that is the tool.
func readProjectOf(lock ecosystem.Lockfile, tool string) (*project, error) {
	p, err := readProject(lock.Dir)
	if err != nil || tool != "pnpm" {
		return p, err
	}
	var file struct{ Packages []any }
	content, _ := lock.ReadFile(pnpmWorkspace)
	_ = decode.YAML(content, &file) // pnpm says what is wrong with it
	return p, p.addWorkspaces(file.Packages)
}

func (p *project) addWorkspaces(patterns []any) error {
	for _, item := range patterns {
		text, _ := item.(string)
		pattern, negated := strings.CutPrefix(text, "!")
		err := doublestar.GlobWalk(withoutModules{os.DirFS(p.dir)}, path.Join(pattern, "package.json"),
			func(file string, _ fs.DirEntry) (err error) {
				if folder := path.Dir(file); negated || folder == "." {
					delete(p.workspaces, folder)
				} else {
					p.workspaces[folder], err = p.read(folder)
				}
				return err
			}, doublestar.WithNoFollow())
		if err != nil {
			return fmt.Errorf("workspace %q: %w", text, err)
		}
	}
	return nil
}

func (p *project) read(folder string) (parsed *packageJSON, err error) {
	parsed = &packageJSON{}
	parsed.raw, err = readOwnPackageJSON(p.dir, folder, parsed)
	return parsed, err
}

// readOwnPackageJSON decodes a folder's package.json into fields, and returns its text. A missing one counts as empty.
func readOwnPackageJSON(dir, folder string, fields any) (jsontext.Value, error) {
	name := path.Join(folder, "package.json")
	data, err := ecosystem.ReadProjectFile(dir, name, ecosystem.MaxDeclaring)
	if errors.Is(err, fs.ErrNotExist) {
		return jsontext.Value("{}"), nil
	}
	if err != nil {
		return nil, err
	}
	raw, err := decodePackageJSON(data, fields)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", name, err)
	}
	return raw, nil
}

// LocalNames returns the names of the workspaces.
func (Ecosystem) LocalNames(dir string) ([]string, error) {
	project, err := readProject(dir)
	if err != nil {
		return nil, err
	}
	return project.workspaceNames(), nil
}

func (p *project) workspaceNames() (names []string) {
	for _, workspace := range p.workspaces {
		if workspace.Name != "" {
			names = append(names, workspace.Name)
		}
	}
	slices.Sort(names)
	return names
}

// dependencyNames returns those that the project and its workspaces have typed, as a name or as an alias's target.
func (p *project) dependencyNames() map[string]bool {
	names := map[string]bool{}
	for _, from := range append(slices.Collect(maps.Values(p.workspaces)), p.root) {
		for _, list := range []specs{from.Dependencies, from.DevDependencies, from.OptionalDependencies, from.PeerDependencies} {
			for name, spec := range list {
				if target, isAlias := strings.CutPrefix(spec, "npm:"); isAlias {
					name, _ = splitSpec(target)
				}
				names[name] = true
			}
		}
	}
	return names
}

// overrides reports whether the project's overrides or package extensions hold a specification that matches.
func (p *project) overrides(matches func(spec string) bool) bool {
	var holds func(value any) bool
	holds = func(value any) bool {
		nested, _ := value.(map[string]any)
		for _, inner := range nested {
			if holds(inner) {
				return true
			}
		}
		text, ok := value.(string)
		return ok && matches(text)
	}
	return holds(p.root.Overrides) || holds(p.root.Extensions)
}

// withoutModules keeps workspace globs out of installed packages.
type withoutModules struct{ fs.FS }

func (w withoutModules) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(w.FS, name)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == modules || e.Name() == ".git" }), err
}
