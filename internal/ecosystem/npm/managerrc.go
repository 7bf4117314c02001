package npm

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A translator reads a manager's file into npm's settings. It passes each value through expand.
type translator func(data []byte, expand func(string) string) (npmrc, error)

// A managerConfig says where a manager other than npm keeps its settings.
type managerConfig struct {
	tool    string
	project map[string]translator
	// upward says that it reads those files in the folders above the project too.
	upward bool
	// user returns the user's layers, the strongest first.
	user func(*userFiles) []layer
}

var managerConfigs = []managerConfig{
	{"pnpm", map[string]translator{"pnpm-workspace.yaml": readPnpmConfig}, false, pnpmLayers},
	{"yarn", map[string]translator{".yarnrc": readYarnrc, ".yarnrc.yml": readBerryrc}, true, yarnLayers},
	{"bun", map[string]translator{"bunfig.toml": readBunfig}, false, bunLayers},
}

// withManagers returns the layers that count in a folder, the strongest first. npm is npm's own.
// The files of every manager are read, because a credential in any of them must be hidden.
func withManagers(config *ecosystem.Config, dir string, npm layer) []layer {
	tool := toolOf(dir)
	npm.hideKeyFiles(config)
	var strong, weak, others []layer
	for _, manager := range managerConfigs {
		own := manager.tool == tool
		manager.readProject(config, dir, own)
		for _, l := range manager.user(&userFiles{config: config, npm: npm.npmrc, own: own, possible: own || tool == ""}) {
			l.hideKeyFiles(config)
			switch {
			case own && !l.weak:
				strong = append(strong, l)
			case own:
				weak = append(weak, l)
			case tool == "":
				weak = append(weak, l.asGuess())
			default:
				others = append(others, l.scopesOnly())
			}
		}
	}
	return slices.Concat(strong, []layer{npm}, weak, others)
}

// asGuess is for a project that shows no manager. Any may be about to run, so the names that it keeps private stay so.
// Its proxy could only break the others.
func (l layer) asGuess() layer {
	maps.DeleteFunc(l.npmrc, func(key, _ string) bool { return strings.HasSuffix(key, "proxy") })
	return l
}

// scopesOnly is for a manager that the project does not use. A project chooses its manager, and must not
// be able to make a private scope public by that choice. The logins for the scopes' addresses stay too.
func (l layer) scopesOnly() layer {
	maps.DeleteFunc(l.npmrc, func(key, value string) bool {
		isScope := strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") && ecosystem.IsWeb(value)
		isLogin := strings.HasPrefix(key, "//") && !strings.HasSuffix(key, "file")
		return !isScope && !isLogin
	})
	return l
}

// toolOf returns the package manager of a folder, or "" if nothing there shows it.
func toolOf(dir string) string {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	if at := slices.IndexFunc(traits.Lockfiles, has); at >= 0 {
		if manager := managers[traits.Lockfiles[at]]; manager != nil {
			return manager.tool
		}
		return "npm"
	}
	var declared struct {
		PackageManager string `json:"packageManager"`
	}
	data, _ := ecosystem.ReadProjectFile(dir, "package.json", ecosystem.MaxDeclaring)
	_ = json.Unmarshal(plainText(data), &declared) // whoever reads it for its dependencies reports what is wrong with it
	if tool, _, _ := strings.Cut(declared.PackageManager, "@"); slices.Contains(traits.Tools, tool) {
		return tool
	}
	for _, manager := range managerConfigs {
		if slices.ContainsFunc(slices.Collect(maps.Keys(manager.project)), has) && dir != ecosystem.InHome() {
			return manager.tool
		}
	}
	return ""
}

// readProject hides the credentials in the project's files and, for its own manager, takes their wishes.
func (m managerConfig) readProject(config *ecosystem.Config, dir string, own bool) {
	folders := []string{dir}
	for above := filepath.Dir(dir); own && m.upward && above != filepath.Dir(above); above = filepath.Dir(above) {
		if above != ecosystem.InHome() {
			folders = append(folders, above)
		}
	}
	for _, folder := range slices.Backward(folders) {
		for name, translate := range ecosystem.InOrder(m.project) {
			file := filepath.Join(folder, name)
			data, _ := ecosystem.ReadProjectFile(folder, name, ecosystem.MaxDeclaring) // the tool would report one that it cannot read
			data = plainText(data)
			hideCredentials(config, file, data)
			if !own || len(data) == 0 {
				continue
			}
			settings, err := translate(data, deferToUser)
			sources, sourcesErr := settings.sources()
			if bytes.Contains(bytes.ToLower(data), []byte("registr")) || bytes.Contains(data, []byte("scopes")) {
				config.Fail(file, cmp.Or(err, sourcesErr))
			}
			settings.noteUnusedAccess(config, name)
			if config.Project != nil {
				maps.Copy(config.Project, sources)
			}
		}
	}
}

// deferToUser stands for a project's variables, which are never read.
func deferToUser(value string) string {
	if strings.Contains(value, "$") {
		return "${}"
	}
	return value
}

// userFiles reads one manager's files in the user's configuration.
type userFiles struct {
	config *ecosystem.Config
	npm    npmrc
	// own says that it is the project's manager, and possible that it may be. Only then does a broken file block approval.
	own, possible bool
}

func (u *userFiles) fail(where string, err error) {
	if u.possible {
		u.config.Fail(where, err)
	}
}

func (u *userFiles) read(file string) []byte {
	data, _ := os.ReadFile(file) // the tools pass over one that they cannot read
	data = plainText(data)
	hideCredentials(u.config, file, data)
	return data
}

func (u *userFiles) translated(file string, translate translator) layer {
	data := u.read(file)
	if len(data) == 0 {
		return layer{}
	}
	settings, err := translate(data, withVariables)
	u.fail(file, err)
	return settings.layerOf(file)
}

// ini reads a file in the format of an .npmrc.
func (u *userFiles) ini(file string) layer {
	data, _ := os.ReadFile(file) // the tools pass over one that they cannot read
	if len(data) == 0 {
		return layer{}
	}
	settings, err := readNpmrc(file, data, nil, u.config)
	if err != nil {
		u.config.Secrets[file] = nil
		u.fail(file, err)
	}
	return settings.expanded(file).layerOf(file)
}

// layerOf resolves the paths in a file's settings.
func (rc npmrc) layerOf(file string) layer {
	for key, value := range rc {
		if _, name := splitKey(key); name == "cafile" || name == "certfile" || name == "keyfile" {
			rc[key] = besideFile(file, value)
		}
	}
	return layer{where: file, npmrc: rc}
}

func weakly(l layer) layer {
	l.weak = true
	return l
}

// set leaves out a value that the file does not have.
func (rc npmrc) set(key, value string) {
	if value != "" {
		rc[key] = value
	}
}

// route gives a scope, or with none every name, to a registry, and returns that address.
// One that a variable leaves empty stays, to be reported: those names must not go to the public registry.
func (rc npmrc) route(scope, written string, expand func(string) string) string {
	key := "registry"
	if scope = strings.TrimPrefix(scope, "@"); scope != "" {
		key = "@" + scope + ":registry"
	}
	if written != "" {
		rc[key] = expand(written)
	}
	return rc[key]
}

// loginPrefix is what comes before the keys of a login for a registry, or for one scope there.
func loginPrefix(registry, scope string) string {
	if scope = strings.TrimPrefix(scope, "@"); scope != "" {
		return keyAddress(registry) + ":@" + scope + ":"
	}
	return keyAddress(registry) + ":"
}

// bindToDefault gives a login with no address to the default registry.
// If the project wishes for another, the login is probably meant for that one, and goes nowhere.
func (u *userFiles) bindToDefault(settings npmrc, registry string) {
	wished := u.config.Project[ecosystem.EveryName]
	if u.own && (wished == "" || keyAddress(wished) == keyAddress(registry)) {
		settings.bindLogin(registry)
	}
}
