package npm

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"deps.dev/util/semver"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A pnpmProject is the package.json of the root or of a workspace.
type pnpmProject struct {
	Name string `json:"name"`
	needs
	managerFields
	Meta          map[string]any `json:"dependenciesMeta"`
	PublishConfig map[string]any `json:"publishConfig"`
	Pnpm          map[string]any `json:"pnpm"`
	Resolutions   map[string]any `json:"resolutions"`
}

// readPnpmProjects returns those of the folders that have one.
func readPnpmProjects(a *arranging) (map[string]*pnpmProject, error) {
	projects := map[string]*pnpmProject{}
	for _, folder := range a.Folders {
		content := a.input(path.Join(folder, "package.json"))
		if content == nil {
			continue
		}
		projects[folder] = &pnpmProject{}
		if _, err := decodePackageJSON(content, projects[folder]); err != nil {
			return nil, leftToTool("%s: %v", folder, err)
		}
	}
	if projects["."] == nil {
		return nil, leftToTool("the root has no package.json")
	}
	return projects, nil
}

// checkFrozen leaves to pnpm whatever --frozen-lockfile might refuse, so that pnpm decides, and says why in its own words.
func (l *pnpmLayout) checkFrozen() error {
	if err := l.checkRecorded(); err != nil {
		return err
	}
	if pinned := l.projects["."].pin("pnpm").tool; pinned != "" && pinned != "pnpm" {
		return leftToTool("the project asks for %s", pinned)
	}
	patterns := l.options.list("packages")
	for folder := range l.projects {
		if _, locked := l.lock.Importers[folder]; locked != isPnpmWorkspace(patterns, folder) {
			return leftToTool("the lockfile and %s disagree about %s", pnpmWorkspace, folder)
		}
	}
	overridden := map[string][]string{}
	for selector := range l.lock.Overrides {
		overridden[overriddenName(selector)] = append(overridden[overriddenName(selector)], selector)
	}
	for _, importer := range l.importers {
		if err := l.checkImporter(importer, overridden); err != nil {
			return err
		}
	}
	return nil
}

// checkRecorded compares the settings that the lockfile was written with.
func (l *pnpmLayout) checkRecorded() error {
	unsaid := map[string]string{
		"autoInstallPeers": "true", "dedupePeers": "false", "peersSuffixMaxLength": "1000", "excludeLinksFromLockfile": "false",
	}
	recorded := pnpmOptions(maps.Clone(l.lock.Settings))
	for name, otherwise := range unsaid {
		if recorded.text(name, otherwise) != l.options.text(strings.ToLower(name), otherwise) {
			return leftToTool("%s has changed", name)
		}
		delete(recorded, name)
	}
	overrides := map[string]string{}
	declared, _ := l.options["overrides"].(map[string]any)
	for selector, value := range declared {
		_, wanted := l.options.catalogued(overriddenName(selector), fmt.Sprint(value))
		if name, refers := strings.CutPrefix(wanted, "$"); refers {
			root := l.projects["."]
			wanted = cmp.Or(root.OptionalDependencies[name], root.Dependencies[name], root.DevDependencies[name])
		}
		overrides[selector] = wanted
	}
	if !maps.Equal(overrides, l.lock.Overrides) {
		return leftToTool("the overrides have changed")
	}
	if !slices.Equal(ecosystem.Union(l.lock.Ignored), ecosystem.Union(l.options.list("ignoredoptionaldependencies"))) {
		return leftToTool("ignoredOptionalDependencies has changed")
	}
	for catalog, entries := range l.lock.Catalogs {
		for name, locked := range entries {
			if _, wanted := l.options.catalogued(name, "catalog:"+catalog); wanted != locked.Specifier {
				return leftToTool("%s has changed in the catalog", name)
			}
		}
	}
	return unknownKeys("the lockfile's settings", recorded)
}

// overriddenName returns the package that a selector such as parent@1>name@>=2 is about.
func overriddenName(selector string) string {
	for i := 1; i < len(selector); i++ {
		if selector[i] == '>' && !strings.Contains(" |@", selector[i-1:i]) {
			selector = selector[i+1:]
			break
		}
	}
	name, version := splitPnpm(selector)
	return cmp.Or(name, version)
}

func isPnpmWorkspace(patterns []string, folder string) (is bool) {
	if folder == "." {
		return true
	}
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		matches, _ := doublestar.Match(path.Join(pattern, "package.json"), folder+"/package.json") // a bad pattern matches nothing
		if matches && negated {
			return false
		}
		is = is || matches
	}
	return is
}

// checkImporter compares a folder's package.json with what is locked for it. overridden has the selectors for each name.
func (l *pnpmLayout) checkImporter(node *pnpmNode, overridden map[string][]string) error {
	project := l.projects[node.dir]
	switch {
	case project == nil:
		return leftToTool("%s has no package.json", node.dir)
	case len(project.Meta) > 0, project.PublishConfig["directory"] != nil:
		return leftToTool("%s is not linked as it is", node.dir)
	case !satisfies(project.Engines["pnpm"], l.release.version):
		return leftToTool("%s asks for another pnpm", node.dir)
	case l.options.isOn("enginestrict", false) && !satisfies(project.Engines["node"], l.node()):
		return leftToTool("%s asks for another Node", node.dir)
	}
	importer := l.lock.Importers[node.dir]
	declared := []specs{project.OptionalDependencies, project.Dependencies, project.DevDependencies}
	locked := []map[string]pnpmLocked{importer.Optional, importer.Dependencies, importer.Dev}
	if l.options.isOn("autoinstallpeers", true) {
		declared = append(declared, project.PeerDependencies)
		locked = append(locked, importer.Dependencies)
	}
	// Of a name in several lists, the first counts.
	seen := map[string]bool{}
	for i, list := range declared {
		for name, specifier := range list {
			if !seen[name] && !l.fits(node.dir, name, specifier, locked[i][name], overridden[name]) {
				return leftToTool("%s needs another %s than is locked", node.dir, name)
			}
			seen[name] = true
		}
	}
	if len(seen) != len(node.needs) {
		return leftToTool("%s needs less than is locked", node.dir)
	}
	return nil
}

// fits reports whether what is locked for a dependency of a folder is what that declares, or what an override puts in its place.
func (l *pnpmLayout) fits(folder, name, declared string, locked pnpmLocked, selectors []string) bool {
	isOverride := slices.ContainsFunc(selectors, func(selector string) bool { return l.lock.Overrides[selector] == locked.Specifier })
	if locked.Version == "" || (!isOverride && (locked.Specifier != declared || slices.Contains(selectors, name))) {
		return false
	}
	catalog, wanted := l.options.catalogued(name, locked.Specifier)
	if relative, isLink := strings.CutPrefix(locked.Version, "link:"); isLink {
		if asked, byPath := strings.CutPrefix(wanted, "link:"); byPath {
			return path.Clean(asked) == path.Clean(relative)
		}
		workspace := l.projects[path.Join(folder, relative)]
		return workspace != nil && (workspace.Name == name || strings.HasPrefix(wanted, "workspace:"))
	}
	if catalog != "" && l.lock.Catalogs[catalog][name].Version == "" {
		return false
	}
	target, version := splitPnpm(locked.Version)
	if aliased, isAlias := strings.CutPrefix(wanted, "npm:"); isAlias {
		var asked string
		if asked, wanted = splitSpec(aliased); asked != cmp.Or(target, name) {
			return false
		}
	}
	constraint, err := semver.NPM.ParseConstraint(wanted)
	return err != nil || constraint.Match(version) // any version can have a tag
}

// satisfies is inRange for a range that may be left out.
func satisfies(wanted, version string) bool { return wanted == "" || inRange(wanted, version) }
