package npm

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"deps.dev/util/semver"

	"github.com/provgate/provgate/internal/ecosystem"
)

var nodeRuntime = ecosystem.Runtime{
	Name: "Node", Program: "node", Line: 1,
	Wishes: nodeWishes, Managers: nodeManagers, Describe: describeNode, Variables: keepGlobalNpmrc,
}

func nodeManagers() []ecosystem.VersionManager {
	fnm := func(root string) ecosystem.VersionManager {
		return ecosystem.VersionManager{Root: root, Releases: "node-versions", Below: "installation", Command: "fnm install {version}"}
	}
	volta := cmp.Or(os.Getenv("VOLTA_HOME"), ecosystem.InHome(".volta"))
	return append([]ecosystem.VersionManager{
		{Root: cmp.Or(os.Getenv("NVM_DIR"), ecosystem.InHome(".nvm")), Releases: "versions/node", Command: "nvm install {version}"},
		fnm(cmp.Or(os.Getenv("FNM_DIR"), ecosystem.InDataHome("fnm"))),
		fnm(ecosystem.InHome(".fnm")),
		{Root: volta, Releases: "tools/image/node", Command: "volta fetch node@{version}"},
		{Root: cmp.Or(os.Getenv("NODENV_ROOT"), ecosystem.InHome(".nodenv")), Releases: "versions", Command: "nodenv install {version}"},
	}, ecosystem.MiseAndAsdf("nodejs", "node")...)
}

// describeNode reads the headers, and asks a Node that has none.
func describeNode(program string) ecosystem.RuntimeRelease {
	if ecosystem.IsShim(program, "node") {
		return ecosystem.RuntimeRelease{}
	}
	header, _ := os.ReadFile(filepath.Join(program, "../../include/node/node_version.h"))
	defined := map[string]string{}
	for line := range strings.Lines(string(header)) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "#define" {
			defined[fields[1]] = strings.Trim(fields[2], `"`)
		}
	}
	version := defined["NODE_MAJOR_VERSION"] + "." + defined["NODE_MINOR_VERSION"] + "." + defined["NODE_PATCH_VERSION"]
	codename := defined["NODE_VERSION_LTS_CODENAME"]
	if !ecosystem.IsPlainVersion(version) {
		answer := ecosystem.AskProgram(program, "-p", `process.versions.node + " " + (process.release.lts || "")`)
		version, codename, _ = strings.Cut(answer, " ")
	}
	release := ecosystem.RuntimeRelease{Version: version}
	if codename != "" {
		release.Names = []string{"lts/*", "lts/" + strings.ToLower(codename)}
	}
	return release
}

// keepGlobalNpmrc keeps the settings beside the user's usual Node in force. They may say who owns a private
// name, and a project must not make provgate forget that by asking for another Node.
func keepGlobalNpmrc(choice ecosystem.RuntimeChoice) []string {
	prefix := npmrc{}.prefix()
	if _, err := os.Stat(prefix + "/etc/npmrc"); err != nil || choice.Usual {
		return nil
	}
	return []string{"PREFIX=" + prefix}
}

// runtimeFields are what a package.json says about Node. Old ones have other types in these places.
type runtimeFields struct {
	Engines    any `json:"engines"`
	DevEngines any `json:"devEngines"`
	Volta      any `json:"volta"`
}

func readRuntimeFields(data []byte) (fields runtimeFields) {
	if bytes.Contains(data, []byte(`ngines"`)) || bytes.Contains(data, []byte(`"volta"`)) {
		_, _ = decodePackageJSON(data, &fields) // reading the lockfile reports a broken one
	}
	return fields
}

func textIn(object any, name string) string {
	fields, _ := object.(map[string]any)
	value, _ := fields[name].(string)
	return strings.TrimSpace(value)
}

func nodeWishes(place, _ ecosystem.Lockfile) []ecosystem.RuntimeWish {
	var engines, devEngines []ecosystem.RuntimeWish
	for folder := range place.Upward() {
		fields := readRuntimeFields(folder.Peek("package.json"))
		if wanted := textIn(fields.Engines, "node"); wanted != "" && engines == nil {
			engines = nodeRange(folder.FromRoot("package.json"), wanted, enforcesEngines(folder))
		}
		if devEngines == nil {
			devEngines = devEnginesWish(folder, fields.DevEngines)
		}
	}
	return slices.Concat(nodePin(place), devEngines, engines)
}

func nodePin(place ecosystem.Lockfile) []ecosystem.RuntimeWish {
	own := []ecosystem.VersionFile{{Name: ".nvmrc", Read: readNvmrc}, {Name: ".node-version", Read: readNvmrc}}
	readVolta := func(data []byte) string { return textIn(readRuntimeFields(data).Volta, "node") }
	ofShims := append(ecosystem.ToolVersionFiles("node", "nodejs"), ecosystem.VersionFile{Name: "package.json", Read: readVolta})
	words, folder, name := place.NearestVersion(slices.Concat(own, ofShims)...)
	// Where the files disagree, a shim would go by its own.
	if words != "" && ecosystem.IsShim(ecosystem.Program("node"), "node") {
		words, folder, name = place.NearestVersion(slices.Concat(ofShims, own)...)
	}
	file := folder.FromRoot(name)
	switch lower := strings.ToLower(words); {
	case lower == "default":
		return nil
	case lower == "node", lower == "stable", lower == "current":
		words = "latest"
	case lower == "lts", strings.HasPrefix(lower, "lts/"), strings.HasPrefix(lower, "lts-"):
		return []ecosystem.RuntimeWish{ltsWish(file, words)}
	case strings.ContainsAny(lower, "^~<>*") || strings.HasSuffix(lower, ".x"):
		return nodeRange(file, words, false)
	}
	return ecosystem.PinWish(file, words)
}

// readNvmrc passes over the settings that nvm allows beside the version.
func readNvmrc(data []byte) string {
	for line := range ecosystem.Uncommented(data) {
		if !strings.Contains(line, "=") || strings.ContainsAny(line[:1], "<>") {
			return line
		}
	}
	return ""
}

func ltsWish(file, words string) ecosystem.RuntimeWish {
	codename := strings.ToLower(words[min(len(words), len("lts/")):])
	if codename == "" || codename == "latest" {
		codename = "*"
	}
	wish := ecosystem.PinWish(file, "lts/"+codename)[0]
	wish.Newest = codename == "*"
	if ecosystem.Only(codename, "*-") {
		wish.Install = wish.Text
	}
	return wish
}

// nodeRange returns no wish for a range that makes no sense.
func nodeRange(file, wanted string, hard bool) []ecosystem.RuntimeWish {
	const longest = 256
	if len(wanted) > longest {
		return nil
	}
	constraint, err := semver.NPM.ParseConstraint(wanted)
	if err != nil {
		return nil
	}
	wish := ecosystem.RangeWish(file, wanted, 1, func(version string) bool {
		release, _, _ := strings.Cut(version, "-")
		return constraint.Match(release)
	})
	wish.Hard = hard
	return []ecosystem.RuntimeWish{wish}
}

// devEnginesWish reads a list of alternatives, or a single one. npm stops unless the last says otherwise.
func devEnginesWish(folder ecosystem.Lockfile, devEngines any) []ecosystem.RuntimeWish {
	fields, _ := devEngines.(map[string]any)
	alternatives, isList := fields["runtime"].([]any)
	if !isList {
		alternatives = []any{fields["runtime"]}
	}
	var ranges []string
	for _, runtime := range alternatives {
		if textIn(runtime, "name") == "node" {
			ranges = append(ranges, cmp.Or(textIn(runtime, "version"), "*"))
		}
	}
	if len(ranges) == 0 {
		return nil
	}
	onFail := textIn(alternatives[len(alternatives)-1], "onFail")
	hard := onFail == "error" || (onFail == "" && !folder.Has(pnpmLock))
	hard = hard && len(ranges) == len(alternatives) && !slices.ContainsFunc([]string{yarnLock, bunLock, bunBinaryLock}, folder.Has)
	return nodeRange(folder.FromRoot("package.json"), strings.Join(ranges, " || "), hard)
}

// enforcesEngines reports whether the project's manager stops at engines.node.
// Yarn 1 does unless told not to, npm and pnpm only if told to.
func enforcesEngines(folder ecosystem.Lockfile) bool {
	isOn := func(file, setting string) bool {
		for line := range ecosystem.Uncommented(folder.Peek(file)) {
			fields := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t=:\"'", r) })
			if len(fields) == 2 && strings.HasSuffix(fields[0], setting) && fields[1] == "true" && line[0] != ';' {
				return true
			}
		}
		return false
	}
	switch {
	case folder.Has(pnpmLock):
		return isOn(".npmrc", "engine-strict") || isOn("pnpm-workspace.yaml", "engineStrict")
	case folder.Has(bunLock), folder.Has(bunBinaryLock):
		return false
	case folder.Has(yarnLock):
		return hasClassicYarnLock(folder) && !isOn(".yarnrc", "ignore-engines") && !isOn(".npmrc", "ignore-engines")
	}
	return isOn(".npmrc", "engine-strict")
}

func hasClassicYarnLock(folder ecosystem.Lockfile) bool {
	f, _, err := ecosystem.OpenProjectFile(folder.Dir, yarnLock)
	if err != nil {
		return false
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 256))
	return bytes.Contains(head, []byte("yarn lockfile v1"))
}
