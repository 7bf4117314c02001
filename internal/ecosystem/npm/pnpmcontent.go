package npm

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

// A pnpmContent is what a package, or a folder of the project, has in it.
type pnpmContent struct {
	// unit is nil for a folder.
	unit  *treestore.Unit
	names []string
	// builds says that it has something to run once it is installed.
	builds bool
	// commands are its own, and bundled those of the packages in its own node_modules.
	commands, bundled []pnpmCommand
}

// A pnpmCommand is one that a package.json declares.
type pnpmCommand struct {
	name string
	// file is its path in the package, and owner and version are that package's own words.
	file, owner, version string
}

// pnpmDescription is what pnpm reads in an installed package.json. Old ones have odd shapes there.
type pnpmDescription struct {
	Name        any   `json:"name"`
	Version     any   `json:"version"`
	Bin         any   `json:"bin"`
	Directories specs `json:"directories"`
	Scripts     specs `json:"scripts"`
}

func (t *pnpmTree) readContents(units map[string]*treestore.Unit) error {
	byPackage := map[*pnpmV9Package]*pnpmContent{}
	for _, node := range t.packages {
		if node.skipped {
			continue
		}
		if byPackage[node.pnpmV9Package] == nil {
			unit, err := pinnedUnit(units, purlOf(node.name, node.version), node.dir)
			if err != nil {
				return err
			}
			content, err := t.readContent(unit, node.Bundles != nil)
			if err != nil {
				return leftToTool("%s: %v", node.key, err)
			}
			byPackage[node.pnpmV9Package] = content
			t.room += mostCopies * len(content.names)
		}
		t.contents[node] = byPackage[node.pnpmV9Package]
	}
	for folder, node := range t.byFolder {
		var described pnpmDescription
		_, _ = decodePackageJSON(t.task.input(path.Join(folder, "package.json")), &described) // a linked folder may have none
		t.contents[node] = &pnpmContent{commands: t.commandsOf(described, ".", nil)}
	}
	return nil
}

func (t *pnpmTree) readContent(unit *treestore.Unit, bundles bool) (*pnpmContent, error) {
	content := &pnpmContent{unit: unit, names: slices.Sorted(unit.Names())}
	for _, name := range content.names {
		content.builds = content.builds || name == gypFile || strings.HasPrefix(name, ".hooks/")
		folder, isDescription := strings.CutSuffix("./"+name, "/package.json")
		isBundled := bundles && isDescription && validName(strings.TrimPrefix(folder, "./"+modules+"/"))
		if name != "package.json" && !isBundled {
			continue
		}
		var described pnpmDescription
		data, err := ecosystem.ReadUnitFile(unit, name)
		if err != nil {
			return nil, err
		}
		if _, err := decodePackageJSON(data, &described); err != nil {
			return nil, err
		}
		if isBundled {
			content.bundled = append(content.bundled, t.commandsOf(described, folder, content.names)...)
			continue
		}
		content.commands = t.commandsOf(described, ".", content.names)
		content.builds = content.builds || slices.ContainsFunc(installSteps, func(step string) bool { return described.Scripts[step] != "" })
	}
	return content, nil
}

// commandsOf returns those of the package in a folder, given the names of all files in order. Like pnpm, it drops one
// whose name is no plain word, or whose file lies outside the package. pnpm 12 looks for such a file inside it.
func (t *pnpmTree) commandsOf(d pnpmDescription, folder string, names []string) (commands []pnpmCommand) {
	owner, _ := d.Name.(string)
	version, _ := d.Version.(string)
	add := func(name, file string) {
		if strings.HasPrefix(name, "@") {
			name = name[strings.Index(name, "/")+1:]
		}
		if t.release.rewritten {
			file = path.Clean("/" + file)
		}
		file = path.Join(".", file)
		if (name == "$" || ecosystem.Only(name, "-_.!~*'()")) && !slices.Contains([]string{"", ".", ".."}, name) && fs.ValidPath(file) {
			commands = append(commands, pnpmCommand{name, path.Join(folder, file), owner, version})
		}
	}
	if byName, isMap := d.Bin.(map[string]any); isMap {
		for name, value := range ecosystem.InOrder(byName) {
			if file, isText := value.(string); isText {
				add(name, file)
			}
		}
		return commands
	}
	if file, _ := d.Bin.(string); file != "" {
		add(owner, file)
		return commands
	}
	if d.Directories["bin"] != "" {
		below := path.Join(".", d.Directories["bin"])
		prefix := strings.TrimPrefix(path.Join(folder, below)+"/", "./")
		first, _ := slices.BinarySearch(names, prefix)
		for _, name := range names[first:] {
			rest, within := strings.CutPrefix(name, prefix)
			if !within {
				break
			}
			if !strings.Contains("/"+rest, "/.") {
				add(path.Base(rest), path.Join(below, rest))
			}
		}
	}
	return commands
}
