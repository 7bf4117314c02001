package npm

import (
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// Unpack follows npm: the first path component goes, only regular files are
// kept, and modes are widened to rw-r--r--. It differs in that setuid is
// dropped, and a path with ".." refuses the package where npm skips the file.
func (Ecosystem) Unpack(_ manifest.Package, packed *io.SectionReader, budget *archive.Budget, add archive.AddFile) error {
	return archive.Untar(packed, budget, archive.BelowTop(add))
}

func readPackageJSON(files *treestore.Unit, name string) (*packageJSON, error) {
	data, err := ecosystem.ReadUnitFile(files, name)
	if err != nil {
		return nil, err
	}
	parsed := &packageJSON{}
	parsed.raw, err = decodePackageJSON(data, parsed)
	return parsed, err
}

// readInspected reads only what Inspect needs, since that runs for every package. The other fields may have any shape.
func readInspected(files *treestore.Unit) (*packageJSON, error) {
	data, err := ecosystem.ReadUnitFile(files, "package.json")
	if err != nil {
		return nil, err
	}
	var some struct {
		Name    string `json:"name"`
		Version string `json:"version"`
		Scripts specs  `json:"scripts"`
		Gypfile any    `json:"gypfile"`
	}
	_, err = decodePackageJSON(data, &some)
	return &packageJSON{Name: some.Name, Version: some.Version, Scripts: some.Scripts, Gypfile: some.Gypfile}, err
}

var installSteps = []string{"preinstall", "install", "postinstall"}

// Inspect trusts the tarball over the registry's metadata, which its publisher can set at will.
func (Ecosystem) Inspect(pkg manifest.Package, files *treestore.Unit) ([]string, error) {
	actual, err := readInspected(files)
	if err != nil {
		return nil, problem.Refuse("the archive: its package.json is unusable (%v)", err)
	}
	// A dependency by address may be installed under any name.
	if (pkg.Source != "" && actual.Name != pkg.Name) || (pkg.Version != "" && cleanVersion(actual.Version) != cleanVersion(pkg.Version)) {
		return nil, problem.Refuse("the archive: it calls itself %s@%s", actual.Name, actual.Version).
			Hint("the registry's metadata and the package disagree; choose another version")
	}
	scripts := actual.installScripts(files.Has(gypFile))
	if actual.preparedFrom(pkg.URL) {
		scripts = append(scripts, describeScript("prepare", actual.Scripts["prepare"]))
	}
	return scripts, nil
}

// cleanVersion is what the registry makes of a version at publication.
func cleanVersion(version string) string {
	version, _, _ = strings.Cut(strings.TrimLeft(strings.TrimSpace(version), "=v"), "+")
	return strings.ReplaceAll(version, "-", "") // 1.0.0beta was published as 1.0.0-beta
}

// installScripts returns each step as "step: command".
func (p *packageJSON) installScripts(hasGyp bool) (scripts []string) {
	for _, step := range installSteps {
		if command := p.commandAt(step, hasGyp); command != "" {
			scripts = append(scripts, describeScript(step, command))
		}
	}
	return scripts
}

func describeScript(step, command string) string {
	return strings.ToValidUTF8(fmt.Sprintf("%s: %.200s", step, command), "?")
}

// commandAt returns what runs at a step: its script, or the build that a native addon implies.
func (p *packageJSON) commandAt(step string, hasGyp bool) string {
	if step == "install" && p.Scripts[step] == "" && p.Scripts["preinstall"] == "" && hasGyp && p.Gypfile != false {
		return impliedBuild
	}
	return p.Scripts[step]
}

const packScript = `npm run --if-present build && npm pack --loglevel=warn --pack-destination "$OUT"`

func buildHints(member func(string) []byte) (string, map[string]string) {
	var described struct{ Repository struct{ Directory string } }
	_ = json.Unmarshal(member("*/package.json"), &described) // most name no folder
	return described.Repository.Directory, nil
}

func programsAlone(name, _ string, read func(string) []byte) map[string]string {
	dir := path.Join(ecosystem.PluginDir, modules, name)
	var described struct{ Bin json.RawMessage }
	var only string
	programs := map[string]string{}
	_ = json.Unmarshal(read(dir+"/package.json"), &described) // then it has none
	if json.Unmarshal(described.Bin, &only) == nil && only != "" {
		programs[path.Base(name)] = only
	} else if json.Unmarshal(described.Bin, &programs) != nil {
		return nil
	}
	for program, file := range programs {
		programs[program] = dir + path.Clean("/"+file)
	}
	return programs
}
