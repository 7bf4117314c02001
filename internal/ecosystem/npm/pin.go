package npm

import (
	"bytes"
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"deps.dev/util/semver"
	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// A managerPin is what a package.json says of its package manager.
type managerPin struct {
	// tool is empty if it says nothing. version may be a range, and may end with Corepack's +ALGORITHM.HASH.
	tool, version string
	// file is that package.json, by its path from the lockfile's folder.
	file string
	// loose marks a pin of devEngines, which any release in its range meets. With lenient, so does any other.
	loose, lenient bool
	// engine is the range that engines gives the lockfile's own tool.
	engine string
}

// managerFields are those of a package.json that name a manager. Every run reads them, so the dependencies are passed over.
type managerFields struct {
	PackageManager any   `json:"packageManager"`
	DevEngines     any   `json:"devEngines"`
	Engines        specs `json:"engines"`
}

// pin prefers packageManager and then, of several devEngines, the one for the lockfile's tool.
func (f managerFields) pin(lockTool string) (chosen managerPin) {
	declared, _ := f.PackageManager.(string)
	if tool, version, _ := strings.Cut(strings.TrimSpace(declared), "@"); commands[tool] != nil {
		return managerPin{tool: tool, version: version}
	}
	engines, _ := f.DevEngines.(map[string]any)
	choices, isList := engines["packageManager"].([]any)
	if !isList {
		choices = []any{engines["packageManager"]}
	}
	for _, choice := range choices {
		fields, _ := choice.(map[string]any)
		tool, _ := fields["name"].(string)
		if commands[tool] == nil || (chosen.tool != "" && (tool != lockTool || chosen.tool == lockTool)) {
			continue
		}
		version, _ := fields["version"].(string)
		lenient := fields["onFail"] == "warn" || fields["onFail"] == "ignore"
		chosen = managerPin{tool: tool, version: strings.TrimSpace(version), loose: true, lenient: lenient}
	}
	return chosen
}

// readPin returns the nearest pin in or above a lockfile's folder. One from above counts only if it is for lockTool, or that is empty.
func readPin(lock ecosystem.Lockfile, lockTool string) managerPin {
	engine := ""
	name := "package.json"
	for height := range strings.Count(strings.TrimPrefix(lock.Dir, lock.Root), "/") + 1 {
		var fields managerFields
		content, _ := lock.ReadFile(name)
		_ = json.Unmarshal(text.TrimBOM(content), &fields, ecosystem.Lenient) // whoever reads its dependencies says what is wrong
		engine = cmp.Or(engine, fields.Engines[lockTool])
		if pin := fields.pin(lockTool); pin.tool != "" && (height == 0 || cmp.Or(lockTool, pin.tool) == pin.tool) {
			pin.file = name
			pin.engine = engine
			return pin
		}
		name = path.Join("..", name)
	}
	return managerPin{engine: engine}
}

// release is the version or range, without the hash.
func (p managerPin) release() string {
	release, _, _ := strings.Cut(p.version, "+")
	return release
}

// isMetHere reports whether the release on PATH will do. Only an approved one meets packageManager or a hash.
func (p managerPin) isMetHere() bool {
	program := installed(p.tool)
	if program == "" || p.version == "" {
		return program != ""
	}
	return p.loose && p.release() == p.version && (p.lenient || inRange(p.version, installedVersion(program)))
}

func inRange(wanted, version string) bool {
	constraint, err := semver.NPM.ParseConstraint(wanted)
	return err == nil && constraint.Match(version)
}

func installed(tool string) string { return traits.InstalledTool(tool) }

// installedVersion reads the package.json that a program came with. It is empty for one that came with none, such as a shim.
func installedVersion(program string) string {
	for _, dir := range []string{filepath.Dir(program), filepath.Dir(filepath.Dir(program))} {
		var described struct {
			Name    string `json:"name"`
			Version string `json:"version"`
		}
		if _, err := readOwnPackageJSON(dir, "", &described); err == nil && (commands[described.Name] != nil || described.Name == berryPackage) {
			return described.Version
		}
	}
	return ""
}

// yarnPathSetting matches berry's setting and yarn 1's.
var yarnPathSetting = text.Pattern(`(?m)^["']?(?:yarnPath["']?\s*:|yarn-path["']?\s)\s*["']?([^"'\s#]+)`)

// yarnPath returns the yarn that a project keeps among its own files, and the file that says so.
func yarnPath(lock ecosystem.Lockfile) (script, file string) {
	for _, file := range []string{".yarnrc.yml", ".yarnrc"} {
		content, _ := lock.ReadFile(file)
		if !bytes.Contains(content, []byte("yarnPath")) && !bytes.Contains(content, []byte("yarn-path")) {
			continue
		}
		if found := yarnPathSetting().FindSubmatch(text.TrimBOM(content)); found != nil && isPlainPath(path.Clean(string(found[1]))) {
			return path.Clean(string(found[1])), file
		}
	}
	return "", ""
}

// isPlainPath accepts a path below a folder that means the same to a shell and to a pattern.
func isPlainPath(name string) bool {
	return filepath.IsLocal(name) && name != "." && ecosystem.Only(name, "-_./@+")
}

// head returns the part of a lockfile in which its tool says what wrote it.
func head(data []byte) []byte { return data[:min(len(data), 4096)] }

var (
	pnpmVersionLine  = text.Pattern(`(?m)^lockfileVersion: *["']?(\d+)`)
	berryVersionLine = text.Pattern(`__metadata:\s+version: *["']?(\d+)`)
)

// writers has, for each version of a lockfile, releases that install it unchanged. Berry rewrites any version but its own.
var writers = map[string]map[string]string{
	"pnpm": {"6": "8", "9": "10", "13": "12"},
	"yarn": {"4": "3.0", "5": "3.1", "6": "^3.2", "7": "<4.0.0-rc.99 >=4.0.0-rc.1", "8": "4.0 - 4.13", "9": "4.14", "10": "^4.15"},
}

// suitable returns the range of a tool's releases that suit a lockfile, or a project that has none.
func suitable(lock ecosystem.Lockfile, tool, engine string) string {
	version := func(line []byte) string { return writers[tool][string(line)] }
	switch tool {
	case "pnpm":
		major := "10"
		if found := pnpmVersionLine().FindSubmatch(head(lock.Data)); found != nil {
			major = cmp.Or(version(found[1]), major)
		}
		// pnpm refuses to work outside the range that engines gives it.
		if _, err := semver.NPM.ParseConstraint(engine); err == nil && engine != "" && !inRange(engine, major+".999.0") {
			return engine
		}
		return major
	case "yarn":
		if found := berryVersionLine().FindSubmatch(head(lock.Data)); found != nil {
			return cmp.Or(version(found[1]), "4")
		}
		if _, configured := lock.Others[".yarnrc.yml"]; configured && lock.Declared {
			return "4"
		}
	case "npm":
		return "10"
	}
	return "1"
}

// isOtherYarn reports whether a program is known to be of the generation that cannot install a lockfile.
func isOtherYarn(program string, lock ecosystem.Lockfile) bool {
	if lock.File != yarnLock || len(bytes.TrimSpace(lock.Data)) == 0 {
		return false // either fills an empty one
	}
	// Both have a yarn.js beside their command, and only yarn 1 has a cli.js. A version manager's shim has neither.
	has := func(name string) bool { return ecosystem.Identity(filepath.Join(filepath.Dir(program), name)) != "" }
	return has("yarn.js") && has("../lib/cli.js") == isBerry(lock.Data)
}

// isClassicRange reports whether a version or range of yarn means yarn 1.
func isClassicRange(wanted string) bool {
	major, _, _ := strings.Cut(strings.TrimLeft(wanted, "^~=v"), ".")
	return slices.Contains([]string{"0", "1"}, major) || inRange(wanted, "1.22.22")
}
