package cargo

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
)

var comparing = ecosystem.Comparing{Conduct: conductOf}

var (
	moduleDeclaration = text.Pattern(`\bmod\s+(?:r#)?(\w+)\s*;`)
	includedFile      = text.Pattern(`(?:\bpath\s*=|\binclude(?:_bytes)?!\s*[(\[{])\s*r?#*"([^"]+)"`)
)

// A tomlTable is read by exact keys. A struct would also take those in another case, which cargo does not.
type tomlTable = map[string]any

func conductOf(files *treestore.Unit, _ []string) (conduct ecosystem.Conduct, err error) {
	var described tomlTable
	content, err := ecosystem.ReadUnitFile(files, "Cargo.toml")
	if err := cmp.Or(err, ecosystem.DecodeTOML(content, &described)); err != nil {
		return conduct, fmt.Errorf("reading Cargo.toml: %w", err)
	}
	noteDependencies(&conduct, described)
	targets, _ := described["target"].(tomlTable)
	for _, target := range targets {
		tables, _ := target.(tomlTable)
		noteDependencies(&conduct, tables)
	}
	conduct.AtBuild = map[string]ecosystem.Trigger{}
	trail := &ecosystem.Trail{Files: files, Next: tryModules}
	for name, roots := range ecosystem.InOrder(buildTimeRoots(described)) {
		run, err := trail.Follow(roots...)
		if err != nil {
			return conduct, err
		}
		if len(run) > 0 {
			conduct.AtBuild[name] = ecosystem.Trigger{Text: run[0], Files: run}
		}
	}
	return conduct, nil
}

// buildTimeRoots returns the files at which the code starts that the compiler's machine runs.
func buildTimeRoots(described tomlTable) map[string][]string {
	var scripts []string
	own, _ := described["package"].(tomlTable)
	switch build := own["build"].(type) {
	case string:
		scripts = []string{build}
	case []any:
		for _, script := range build {
			scripts = append(scripts, fmt.Sprint(script))
		}
	default:
		if build != false {
			scripts = []string{"build.rs"}
		}
	}
	roots := map[string][]string{"build script": scripts}
	library, _ := described["lib"].(tomlTable)
	for _, dash := range []string{"-", "_"} {
		kinds, _ := library["crate"+dash+"type"].([]any)
		if library["proc"+dash+"macro"] == true || slices.Contains(kinds, "proc-macro") {
			root, _ := library["path"].(string)
			roots["proc-macro"] = []string{cmp.Or(root, "src/lib.rs")}
		}
	}
	return roots
}

func noteDependencies(conduct *ecosystem.Conduct, tables tomlTable) {
	purposes := map[string]string{"dependencies": "", "build-dependencies": " (to build)", "build_dependencies": " (to build)"}
	for key, purpose := range purposes {
		table, _ := tables[key].(tomlTable)
		for name, value := range table {
			settings, _ := value.(tomlTable)
			var origin []string
			for _, field := range []string{"package", "git", "rev", "tag", "branch", "registry", "registry-index"} {
				if said, _ := settings[field].(string); said != "" && said != name {
					origin = append(origin, field+" "+said)
				}
			}
			conduct.Depend(name+purpose, ecosystem.Dependency{Origin: strings.Join(origin, ", "), Optional: settings["optional"] == true})
		}
	}
}

// tryModules looks for each module both beside a file and in the folder of its name, since only roots and mod.rs do the first.
func tryModules(trail *ecosystem.Trail, name string, content []byte) error {
	for _, match := range moduleDeclaration().FindAllStringSubmatch(string(content), -1) {
		for _, folder := range []string{path.Dir(name), strings.TrimSuffix(name, ".rs")} {
			if err := trail.Try(path.Join(folder, match[1]+".rs"), path.Join(folder, match[1], "mod.rs")); err != nil {
				return err
			}
		}
	}
	for _, match := range includedFile().FindAllStringSubmatch(string(content), -1) {
		if err := trail.Try(path.Join(path.Dir(name), match[1])); err != nil {
			return err
		}
	}
	return nil
}
