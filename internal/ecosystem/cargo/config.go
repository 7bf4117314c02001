package cargo

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

const (
	settingsName    = "your cargo configuration"
	maxSettingsFile = 1 << 20
)

type settings struct {
	Include    any
	Registries map[string]struct {
		Index, Token string
		Provider     any `toml:"credential-provider"`
	}
	Registry struct {
		Providers []string `toml:"global-credential-providers"`
	}
	Source map[string]struct {
		Registry    string
		ReplaceWith string `toml:"replace-with"`
	}
	HTTP struct {
		Cainfo, Proxy string
		ProxyCainfo   string `toml:"proxy-cainfo"`
	}
}

func variableFor(registry, key string) string {
	return "CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(registry, "-", "_")) + "_" + key
}

// Configure reads CARGO_HOME and the environment. A project's own .cargo folder names no source.
func (Ecosystem) Configure(dir string) (*ecosystem.Config, error) {
	config := ecosystem.NewConfig(publicIndex())
	home := cmp.Or(os.Getenv("CARGO_HOME"), ecosystem.InHome(".cargo"))
	own, variables := readSettings(config, home)
	addRegistries(config, variables)
	addMirror(config, own, variables)
	addNetwork(config, own, home)
	noteUnused(config, own, variables)
	config.LoginByName = func(name string) string {
		if variables[variableFor(name, "INDEX")] != "" {
			return "" // the user has said where that token goes
		}
		return variables[variableFor(name, "TOKEN")]
	}
	nameRegistries(config, dir)
	return config, nil
}

// readSettings returns the user's settings, and those of their registries in the form of variables, which outrank files.
func readSettings(config *ecosystem.Config, home string) (own settings, variables map[string]string) {
	variables = map[string]string{}
	set := func(name, value string) { variables[name] = cmp.Or(value, variables[name]) }
	for _, name := range []string{"config.toml", "config", "credentials.toml", "credentials"} {
		file := home + "/" + name
		data := config.ReadGuarded(file, "token")
		if strings.Contains(string(data), "@") || strings.Contains(string(data), "credential") { // in an address, or a provider's arguments
			config.Secrets[file] = nil
		}
		config.Fail(file, ecosystem.DecodeTOML(data, &own))
		for registry, values := range own.Registries {
			set(variableFor(registry, "INDEX"), values.Index)
			set(variableFor(registry, "TOKEN"), values.Token)
			if values.Provider != nil {
				set(variableFor(registry, "CREDENTIAL_PROVIDER"), strings.Trim(fmt.Sprint(values.Provider), "[]"))
			}
		}
	}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CARGO_REGISTRIES_") {
			variables[name] = value
		}
	}
	return own, variables
}

func addRegistries(config *ecosystem.Config, variables map[string]string) {
	for name, value := range ecosystem.InOrder(variables) {
		registry, isIndex := strings.CutSuffix(name, "_INDEX")
		if !isIndex || value == "" {
			continue
		}
		address, sparse := strings.CutPrefix(value, "sparse+")
		if !sparse {
			config.Notes = append(config.Notes, "the registry "+strings.ToLower(strings.TrimPrefix(registry, "CARGO_REGISTRIES_"))+
				" in "+settingsName+" is not used: its index is a git repository, and not sparse+URL")
			continue
		}
		index := config.Source(settingsName, address)
		config.Named = append(config.Named, index)
		config.Settings[name] = "sparse+" + index + "/"
		if token := variables[registry+"_TOKEN"]; token != "" {
			config.Authorize(index, token)
		}
	}
}

// addMirror follows the replacements of the public registry to their end.
func addMirror(config *ecosystem.Config, own settings, variables map[string]string) {
	mirror := own.Source["crates-io"].ReplaceWith
	for range len(own.Source) { // they may run in a circle
		mirror = cmp.Or(own.Source[mirror].ReplaceWith, mirror)
	}
	replacement := cmp.Or(own.Source[mirror].Registry, variables[variableFor(mirror, "INDEX")])
	if address, sparse := strings.CutPrefix(replacement, "sparse+"); sparse {
		config.User[ecosystem.EveryName] = config.Source(settingsName, address)
	} else if mirror != "" {
		config.Fail(settingsName, problem.Fail("it replaces the public registry with %q, which is no sparse one", mirror).
			Hint("give that source as sparse+URL"))
	}
}

func addNetwork(config *ecosystem.Config, own settings, home string) {
	// A path in a file starts from the folder that holds the file's folder.
	locate := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(home, "..", path)
	}
	config.CAFiles = []string{
		cmp.Or(os.Getenv("CARGO_HTTP_CAINFO"), locate(own.HTTP.Cainfo)),
		cmp.Or(os.Getenv("CARGO_HTTP_PROXY_CAINFO"), locate(own.HTTP.ProxyCainfo)),
	}
	if proxy := cmp.Or(os.Getenv("CARGO_HTTP_PROXY"), own.HTTP.Proxy); proxy != "" {
		config.Proxy.HTTPProxy = proxy
		config.Proxy.HTTPSProxy = proxy
	}
}

// noteUnused names no provider, since its arguments may be a token.
func noteUnused(config *ecosystem.Config, own settings, variables map[string]string) {
	providers := slices.Concat(own.Registry.Providers, strings.Fields(os.Getenv("CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS")))
	for name, value := range variables {
		if strings.HasSuffix(name, "_CREDENTIAL_PROVIDER") {
			providers = append(providers, value)
		}
	}
	if slices.ContainsFunc(providers, func(provider string) bool { return provider != "cargo:token" }) {
		config.Notes = append(config.Notes, "a credential provider in "+settingsName+" is not run; set CARGO_REGISTRIES_NAME_TOKEN instead")
	}
	if own.Include != nil {
		config.Notes = append(config.Notes, "the files that "+settingsName+" includes are not read")
	}
}

// nameRegistries finds the names that the project gives to registries, by which cargo looks their tokens up.
func nameRegistries(config *ecosystem.Config, dir string) {
	var project settings
	data, err := ecosystem.ReadProjectFile(dir, ".cargo/config.toml", maxSettingsFile)
	if err != nil || ecosystem.DecodeTOML(data, &project) != nil {
		return // cargo reports what is wrong with it
	}
	for name, registry := range ecosystem.InOrder(project.Registries) {
		if index, err := policy.SourceURL(strings.TrimPrefix(registry.Index, "sparse+")); err == nil {
			config.IndexNames[index] = name
		}
	}
}
