package npm

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/ecosystem"
)

// The releases of bun whose trees provgate knows. Those from 1.3.0 to 1.3.1 have other defaults.
const (
	olderBuns = "~1.3.2"
	newerBuns = "~1.5.0"
)

// The settings that leave the tree as it is, in bunfig.toml's install table and in an .npmrc.
var (
	harmlessInBunfig = strings.Fields(`registry scopes ca cafile cache auto exact frozenLockfile saveTextLockfile logLevel
		concurrentScripts ignoreScripts minimumReleaseAge minimumReleaseAgeExcludes`)
	harmlessToBun = strings.Fields(`registry _auth _authToken _password username email always-auth ca cafile strict-ssl
		save-exact save-prefix engine-strict legacy-peer-deps strict-peer-dependencies package-lock ignore-scripts
		fund audit update-notifier loglevel progress provenance access enable-pre-post-scripts`)
)

// bunRelease returns the version of the bun that would install, or "" if that cannot be told.
func (a *arranging) bunRelease() string {
	if tree, brought := a.Tools["bun"]; brought {
		return installedVersion(filepath.Join(tree, broughtFolder, "package", "package.json"))
	}
	program := installed("bun")
	if version := installedVersion(program); version != "" {
		return version
	}
	// One that lies in the project, or came in some package, is not the user's own to be run unconfined.
	inProject := strings.HasPrefix(program, cmp.Or(a.Lock.Root, a.Lock.Dir)+"/") || strings.Contains(program, "/"+modules+"/")
	if inProject || ecosystem.IsShim(program, "bun") {
		return ""
	}
	return ecosystem.AskProgram(program, "--version")
}

// checkBunSettings accepts the hoisted linker, with no setting that changes what it does.
func (a *arranging) checkBunSettings(file *bunFile) error {
	var bunfig struct{ Install map[string]any }
	if err := ecosystem.DecodeTOML(plainText(a.input("bunfig.toml")), &bunfig); err != nil {
		return leftToTool("bunfig.toml: %v", err)
	}
	linker, chosen := bunfig.Install["linker"]
	delete(bunfig.Install, "linker")
	isolatedByDefault := file.Config == 1 && len(file.Workspaces) > 1
	if file.Config > 1 || (chosen && linker != "hoisted") || (!chosen && isolatedByDefault) {
		return leftToTool("the linker is not the hoisted one")
	}
	for key := range bunfig.Install {
		if !slices.Contains(harmlessInBunfig, key) {
			return leftToTool("bunfig.toml sets %s", key)
		}
	}
	for line := range strings.Lines(string(plainText(a.input(".npmrc")))) {
		key, _, _ := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		isComment := key == "" || key[0] == '#' || key[0] == ';'
		if !isComment && !slices.Contains(harmlessToBun, key[strings.LastIndex(key, ":")+1:]) {
			return leftToTool(".npmrc sets %s", key)
		}
	}
	return nil
}

// A bunManifest is what bun reads in a package.json of the project.
type bunManifest struct {
	Name        string           `json:"name"`
	Bin         any              `json:"bin"`
	Workspaces  any              `json:"workspaces"`
	Overrides   map[string]any   `json:"overrides"`
	Resolutions map[string]any   `json:"resolutions"`
	Catalog     specs            `json:"catalog"`
	Catalogs    map[string]specs `json:"catalogs"`
	needs
}

// shapingFields are those of a package.json with which bun makes another tree.
var shapingFields = strings.Fields(`patchedDependencies nativeDependencies packageExtensions installConfig dependenciesMeta
	bundleDependencies bundledDependencies`)

// checkBunProject accepts a project that says just what its lockfile does. Of any other, bun says whether the lockfile is out of date.
func (a *arranging) checkBunProject(file *bunFile, root *bunRow) error {
	if len(a.Folders) != len(file.Workspaces) || len(a.Folders) != len(root.workspaces())+1 {
		return leftToTool("the lockfile has other workspaces")
	}
	var patterns []any
	for _, row := range append([]*bunRow{root}, root.workspaces()...) {
		var actual bunManifest
		raw, err := decodePackageJSON(a.input(path.Join(row.folder, "package.json")), &actual)
		members, membersErr := membersOf(raw)
		shaped := slices.ContainsFunc(members, func(m member) bool { return slices.Contains(shapingFields, m.name) })
		if err != nil || membersErr != nil || shaped {
			return leftToTool("the package.json in %s has more than dependencies", row.folder)
		}
		same := actual.needsAs(row.needs)
		if row == root {
			var known bool
			patterns, known = actual.flattenWorkspaces()
			same = same && known && actual.resolvesAs(file)
		} else {
			same = same && actual.isWorkspace(row) && matchesWorkspaces(patterns, row.folder)
		}
		if !same || !slices.Contains(a.Folders, row.folder) {
			return leftToTool("the package.json in %s differs from the lockfile", row.folder)
		}
	}
	return nil
}

func (m *bunManifest) needsAs(locked needs) bool {
	return maps.Equal(m.Dependencies, locked.Dependencies) && maps.Equal(m.DevDependencies, locked.DevDependencies) &&
		maps.Equal(m.OptionalDependencies, locked.OptionalDependencies) && maps.Equal(m.PeerDependencies, locked.PeerDependencies)
}

func (m *bunManifest) isWorkspace(row *bunRow) bool {
	declared := &bunRow{bunFields: bunFields{Name: m.Name, Bin: m.Bin}}
	return m.Name == row.Name && maps.Equal(declared.commands(), row.commands()) && !slices.Contains(strings.Split(row.folder, "/"), modules)
}

// flattenWorkspaces returns the workspaces' patterns. If they come in an object, the catalogs in it become the manifest's own.
func (m *bunManifest) flattenWorkspaces() (patterns []any, known bool) {
	object, isObject := m.Workspaces.(map[string]any)
	if !isObject {
		patterns, _ = m.Workspaces.([]any)
		return patterns, true
	}
	for key, value := range object {
		switch key {
		case "packages":
			patterns, _ = value.([]any)
		case "catalog":
			m.Catalog = specsOf(value)
		case "catalogs":
			named, _ := value.(map[string]any)
			m.Catalogs = map[string]specs{}
			for name, catalog := range named {
				m.Catalogs[name] = specsOf(catalog)
			}
		default:
			return nil, false
		}
	}
	return patterns, true
}

func specsOf(value any) specs {
	object, _ := value.(map[string]any)
	list := specs{}
	for name, spec := range object {
		list[name], _ = spec.(string)
	}
	return list
}

// resolvesAs reports whether the lockfile was written with the manifest's overrides and catalogs.
func (m *bunManifest) resolvesAs(file *bunFile) bool {
	overrides := m.Overrides
	if overrides == nil {
		overrides = m.Resolutions
	}
	return maps.EqualFunc(overrides, file.Overrides, reflect.DeepEqual) && maps.Equal(m.Catalog, file.Catalog) &&
		maps.EqualFunc(m.Catalogs, file.Catalogs, maps.Equal[specs, specs])
}

func matchesWorkspaces(patterns []any, folder string) (matches bool) {
	for _, item := range patterns {
		text, _ := item.(string)
		pattern, negated := strings.CutPrefix(text, "!")
		if doublestar.MatchUnvalidated(path.Clean(pattern), folder) {
			matches = !negated
		}
	}
	return matches
}
