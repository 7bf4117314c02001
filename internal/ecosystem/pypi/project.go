package pypi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

type entryPoints map[string]map[string]string

// A pyproject is what a folder says about itself.
type pyproject struct {
	Project struct {
		Name, Version string
		Python        string `toml:"requires-python"`
		Dynamic       []string
		Dependencies  []string
		Optional      map[string][]string `toml:"optional-dependencies"`
		Scripts       map[string]string
		GUIScripts    map[string]string `toml:"gui-scripts"`
		EntryPoints   entryPoints       `toml:"entry-points"`
	}
	BuildSystem *struct {
		Requires []string
		Backend  string `toml:"build-backend"`
	} `toml:"build-system"`
	Groups map[string]any `toml:"dependency-groups"`
	Tool   struct {
		UV     uvTable
		Poetry struct {
			Name, Version   string
			Dependencies    map[string]any
			DevDependencies map[string]any `toml:"dev-dependencies"`
			Group           map[string]poetryGroup
			Extras          map[string][]string
			Build           any
			PackageMode     any `toml:"package-mode"`
			Scripts         map[string]any
			Plugins         entryPoints
			Source          []struct{ URL, Priority string }
			Packages        []struct{ From string }
		}
		Setuptools struct {
			PackageDir        map[string]string `toml:"package-dir"`
			Packages, Dynamic any
			Extensions        any `toml:"ext-modules"`
			Commands          any `toml:"cmdclass"`
			Scripts           any `toml:"script-files"`
			Data              any `toml:"data-files"`
		}
		Hatch, PDM, Flit any
		Maturin          struct {
			Source string `toml:"python-source"`
		}
	}
}

type uvTable struct {
	DefaultGroups                    any `toml:"default-groups"`
	Sources                          map[string]any
	Index                            []uvIndex
	Workspace                        struct{ Members, Exclude []string }
	Package, Conflicts, Environments any
	Dev                              []string `toml:"dev-dependencies"`
	Constraints                      []string `toml:"constraint-dependencies"`
	Overrides                        any      `toml:"override-dependencies"`
	Backend                          any      `toml:"build-backend"`
	Before                           any      `toml:"exclude-newer"`
	Resolution, Prerelease           any
}

type poetryGroup struct {
	Dependencies map[string]any
	Optional     bool
}

// dig returns what lies below a table's keys, or nil.
func dig(value any, keys ...string) any {
	for _, key := range keys {
		table, _ := value.(map[string]any)
		value = table[key]
	}
	return value
}

// textsOf returns a string, or the strings in a list.
func textsOf(value any) (texts []string) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func textOf(value any) string {
	text, _ := value.(string)
	return text
}

// readPyproject returns an empty one for a folder that has none.
func readPyproject(file ecosystem.Lockfile, folder string) (*pyproject, error) {
	name := path.Join(folder, pyprojectFile)
	p := &pyproject{}
	data, err := file.ReadFile(name)
	if err == nil {
		err = ecosystem.DecodeTOML(data, p)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, file.Unusable(name, problem.Fail("%w", err).Hint("correct that file"))
	}
	return p, nil
}

// LocalNames returns the names that the project takes from its own folders.
func (Ecosystem) LocalNames(dir string) (names []string, err error) {
	p, err := readPyproject(ecosystem.Lockfile{Root: dir, Dir: dir, Limit: ecosystem.MaxDeclaring}, ".")
	if err != nil {
		return nil, err
	}
	for name, source := range p.Tool.UV.Sources {
		if table, _ := source.(map[string]any); table["marker"] == nil && (table["workspace"] == true || table["editable"] == true) {
			names = append(names, normalize(name))
		}
	}
	return names, nil
}

func (p *pyproject) name() string { return cmp.Or(p.Project.Name, p.Tool.Poetry.Name) }

func (p *pyproject) python() string {
	poetry, _ := p.Tool.Poetry.Dependencies["python"].(string)
	return cmp.Or(p.Project.Python, poetry)
}

// isExplicit reports whether the project takes from an index only the names that it assigns to it.
func (p *pyproject) isExplicit(index string) bool {
	isAt := func(address string) bool {
		base, _ := indexURL(address) // one that is no URL is not this one
		return base == index
	}
	for _, source := range p.Tool.Poetry.Source {
		if source.Priority == "explicit" && isAt(source.URL) {
			return true
		}
	}
	return slices.ContainsFunc(p.Tool.UV.Index, func(named uvIndex) bool { return named.Explicit && !named.Default && isAt(named.URL) })
}

func (p *pyproject) installsGroup(name string) bool {
	switch groups := p.Tool.UV.DefaultGroups.(type) {
	case []any:
		return slices.ContainsFunc(groups, func(group any) bool { return normalize(fmt.Sprint(group)) == name })
	case string:
		return groups == "all"
	}
	return name == "dev"
}

// poetryGroups returns the dependencies of all Poetry's groups but those named.
func (p *pyproject) poetryGroups(without []string) []map[string]any {
	poetry := p.Tool.Poetry
	groups := []map[string]any{poetry.Dependencies, poetry.DevDependencies}
	for name, group := range ecosystem.InOrder(poetry.Group) {
		if !slices.Contains(without, normalize(name)) {
			groups = append(groups, group.Dependencies)
		}
	}
	return groups
}

// declared returns the names that the project needs on every platform.
func (p *pyproject) declared() (names []string) {
	for _, text := range p.Project.Dependencies {
		if r, err := parseRequirement(text); err == nil && r.marker == "" {
			names = append(names, r.name)
		}
	}
	return names
}

// buildRequirements are what installing a folder takes, as far as that is known without running it.
func (p *pyproject) buildRequirements() []string {
	if p.BuildSystem == nil {
		return nil
	}
	requires := slices.Clone(p.BuildSystem.Requires)
	if strings.HasPrefix(p.BuildSystem.Backend, "hatchling") || strings.HasPrefix(p.BuildSystem.Backend, "pdm") {
		requires = append(requires, "editables~=0.3") // they ask for it only when they run
	}
	return requires
}

// importRoot returns the folder, below the project's, that holds its modules.
func (p *pyproject) importRoot(dir string) string {
	root := cmp.Or(p.Tool.Setuptools.PackageDir[""], p.Tool.Maturin.Source)
	for _, included := range p.Tool.Poetry.Packages {
		root = cmp.Or(root, included.From)
	}
	_, noSource := os.Stat(filepath.Join(dir, "src"))
	if _, noPackage := os.Stat(filepath.Join(dir, "src", "__init__.py")); noSource == nil && noPackage != nil && p.name() != "" {
		root = cmp.Or(root, "src")
	}
	return root
}

func (p *pyproject) entryPoints() entryPoints {
	points := entryPoints{"console_scripts": {}, "gui_scripts": p.Project.GUIScripts}
	maps.Copy(points, p.Tool.Poetry.Plugins)
	maps.Copy(points, p.Project.EntryPoints)
	maps.Copy(points["console_scripts"], p.Project.Scripts)
	for name, target := range p.Tool.Poetry.Scripts {
		if text, ok := target.(string); ok {
			points["console_scripts"][name] = text
		}
	}
	return points
}
