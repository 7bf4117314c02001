package npm

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A declaredRegistry is one registry in another manager's configuration.
type declaredRegistry struct{ address, authorization string }

// managerFiles maps each file in which another manager names registries to its reader.
// Scopes are keyed without their @, and the default by "".
var managerFiles = []struct {
	lockfile, project, user string
	read                    func([]byte) (map[string]declaredRegistry, error)
}{
	{yarnLock, ".yarnrc", ".yarnrc", readYarnrc},
	{yarnLock, ".yarnrc.yml", ".yarnrc.yml", readBerryrc},
	{bunLock, "bunfig.toml", ".bunfig.toml", readBunfig},
	{pnpmLock, "pnpm-workspace.yaml", "", readPnpmWorkspace},
}

// configureManagers adds what the lockfile's own manager would read, beside npm's files.
func configureManagers(config *ecosystem.Config, dir string) {
	for _, files := range managerFiles {
		if _, err := os.Lstat(filepath.Join(dir, files.lockfile)); err != nil {
			continue
		}
		add := func(file string, data []byte, into map[string]string, trusted bool) {
			if harmless := withoutSecretLines(data); len(harmless) != len(data) {
				config.Secrets[file] = harmless
			}
			if !bytes.Contains(bytes.ToLower(data), []byte("registr")) && !bytes.Contains(data, []byte("scopes")) {
				return
			}
			registries, err := files.read(data)
			config.Fail(file, err)
			for scope, registry := range registries {
				pattern := ecosystem.EveryName
				if scope != "" {
					pattern = "@" + strings.TrimPrefix(scope, "@") + "/*"
				}
				switch {
				case registry.address == "" || into == nil:
				case !trusted && strings.Contains(registry.address, "$"):
					into[pattern] = "${}" // the project defers to the user
				case !trusted:
					into[pattern] = config.Source(file, ecosystem.WithoutCredentials(registry.address))
				default:
					into[pattern] = config.Source(file, withVariables(registry.address))
					if registry.authorization != "" {
						config.Authorize(into[pattern], registry.authorization)
					}
				}
			}
		}
		if files.user != "" {
			add(ecosystem.InHome(files.user), config.ReadFile(ecosystem.InHome(files.user)), config.User, true)
		}
		data, _ := ecosystem.ReadProjectFile(dir, files.project, maxPackageJSON) // the tool would report one that it cannot read
		add(filepath.Join(dir, files.project), data, config.Project, false)
	}
}

var secretKeys = []string{"npmAuth", "_authToken", "/:_auth", "/:_password", "token=", "password="}

func withoutSecretLines(data []byte) []byte {
	return bytes.Join(slices.DeleteFunc(slices.Collect(bytes.Lines(data)), func(line []byte) bool {
		_, rest, _ := bytes.Cut(line, []byte("://"))
		authority, _, _ := bytes.Cut(rest, []byte("/"))
		packed := bytes.Join(bytes.Fields(line), nil)
		return bytes.Contains(authority, []byte("@")) ||
			slices.ContainsFunc(secretKeys, func(key string) bool { return bytes.Contains(packed, []byte(key)) })
	}), nil)
}

// withVariables takes berry's ${NAME-fallback} and ${NAME:-fallback} too.
func withVariables(value string) string {
	return os.Expand(value, func(reference string) string {
		name, fallback, _ := strings.Cut(reference, "-")
		name, alsoIfEmpty := strings.CutSuffix(name, ":")
		if value, set := os.LookupEnv(name); value != "" || (set && !alsoIfEmpty) {
			return value
		}
		return fallback
	})
}

func bearer(token string) string {
	if token = withVariables(token); token == "" {
		return ""
	}
	return "Bearer " + token
}

func readYarnrc(data []byte) (map[string]declaredRegistry, error) {
	registries := map[string]declaredRegistry{}
	for line := range strings.Lines(string(data)) {
		if fields := strings.Fields(strings.ReplaceAll(line, `"`, "")); len(fields) == 2 && fields[0][0] != '#' {
			if scope, ok := strings.CutSuffix(":"+fields[0], ":registry"); ok {
				registries[strings.TrimPrefix(scope, ":")] = declaredRegistry{address: fields[1]}
			}
		}
	}
	return registries, nil
}

func readBerryrc(data []byte) (map[string]declaredRegistry, error) {
	type server struct {
		Address string `yaml:"npmRegistryServer"`
		Token   string `yaml:"npmAuthToken"`
	}
	var file struct {
		Default server            `yaml:",inline"`
		Scopes  map[string]server `yaml:"npmScopes"`
		Servers map[string]server `yaml:"npmRegistries"`
	}
	err := yaml.Unmarshal(data, &file)
	registries := map[string]declaredRegistry{}
	add := func(scope string, s server) {
		_, bare, _ := strings.Cut(s.Address, ":")
		registries[scope] = declaredRegistry{s.Address, bearer(cmp.Or(s.Token, file.Servers[s.Address].Token, file.Servers[bare].Token))}
	}
	add("", file.Default)
	for scope, s := range file.Scopes {
		add(scope, s)
	}
	return registries, err
}

func readBunfig(data []byte) (map[string]declaredRegistry, error) {
	var file struct {
		Install struct {
			Registry any
			Scopes   map[string]any
		}
	}
	err := ecosystem.DecodeTOML(data, &file)
	registries := map[string]declaredRegistry{}
	add := func(scope string, value any) {
		address, _ := value.(string)
		table, _ := value.(map[string]any)
		field := func(key string) string { text, _ := table[key].(string); return text }
		registry := declaredRegistry{cmp.Or(address, field("url")), bearer(field("token"))}
		if field("password") != "" {
			registry.authorization = ecosystem.Basic(withVariables(field("username")), withVariables(field("password")))
		}
		registries[scope] = registry
	}
	add("", file.Install.Registry)
	for scope, value := range file.Install.Scopes {
		add(scope, value)
	}
	return registries, err
}

func readPnpmWorkspace(data []byte) (map[string]declaredRegistry, error) {
	var file struct {
		Registry   string
		Registries map[string]string
	}
	err := yaml.Unmarshal(data, &file)
	registries := map[string]declaredRegistry{"": {address: cmp.Or(file.Registries["default"], file.Registry)}}
	for scope, address := range file.Registries {
		if strings.HasPrefix(scope, "@") {
			registries[scope] = declaredRegistry{address: address}
		}
	}
	return registries, err
}
