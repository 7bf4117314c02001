// Package cargo is the Rust ecosystem: Cargo.lock, the sparse index, and the
// directory sources that stand in for registries and git repositories.
//
// Other packages reach it through package all. The trees of all a project's lockfiles are joined, because cargo
// reads one configuration.
package cargo

import (
	"cmp"
	"os"
	"path"
	"strings"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// Ecosystem implements ecosystem.Ecosystem.
type Ecosystem struct{ ecosystem.Defaults }

// Name returns the purl type.
func (Ecosystem) Name() string { return "cargo" }

var traits = ecosystem.Traits{
	Lockfiles: []string{"Cargo.lock"},
	Declaring: []string{"Cargo.toml"},
	Tools:     []string{"cargo"},
	InHome:    []string{".cargo/bin", ".cargo/registry", ".cargo/git"},
	Refusals:  ecosystem.PlainText,

	Output:      []string{"target", "vendor"},
	PrefixMarks: []string{"lib/rustlib"},
	Variables:   []string{"RUSTUP_HOME", "RUSTUP_TOOLCHAIN"},
	Recipes: []ecosystem.Recipe{
		{Marker: "Cargo.toml", Script: `cargo install --locked --offline --no-track --path . --root "$OUT"`, Outputs: "bin/*"},
	},
	Mirror: ecosystem.Mirror{Path: "/cargo", Route: routeMirror, Clients: map[string]ecosystem.Settings{"cargo": {
		Text: `# .cargo/config.toml
[source.crates-io]
replace-with = "provgate"

[registries.provgate]
index = "sparse+{url}/cargo/"
`,
		Token: "credential-provider = \"cargo:token\" # which reads $CARGO_REGISTRIES_PROVGATE_TOKEN\n",
	}}},
}

// Traits implements ecosystem.Ecosystem.
func (Ecosystem) Traits() *ecosystem.Traits { return &traits }

func publicHost() string { return strings.TrimPrefix(purl.DefaultRegistry("cargo"), "https://") }

func publicIndex() string { return "https://index." + publicHost() }

func validName(name string) bool { return name != "" && len(name) <= 64 && ecosystem.Only(name, "-_") }

func validVersion(version string) bool {
	return strings.Count(version, ".") >= 2 && ecosystem.Only(version, ".+-") && version[0] != '.'
}

// newPin folds case, as the index does.
func newPin(name, version string) *ecosystem.Pin {
	return ecosystem.RegistryPin("cargo", strings.ToLower(name), version, "")
}

type settings struct {
	Registries map[string]struct{ Index, Token string }
	Source     map[string]struct {
		Registry    string
		ReplaceWith string `toml:"replace-with"`
	}
	HTTP struct{ Cainfo, Proxy string }
}

func variableFor(registry, key string) string {
	return "CARGO_REGISTRIES_" + strings.ToUpper(strings.ReplaceAll(registry, "-", "_")) + "_" + key
}

// Configure reads CARGO_HOME and the environment. A project's own .cargo folder names no source.
func (Ecosystem) Configure(string) (*ecosystem.Config, error) {
	config := ecosystem.NewConfig(publicIndex())
	home := cmp.Or(os.Getenv("CARGO_HOME"), ecosystem.InHome(".cargo"))
	var merged settings
	variables := map[string]string{}
	for _, name := range []string{"config.toml", "config", "credentials.toml", "credentials"} {
		data := config.ReadGuarded(home+"/"+name, "token")
		config.Fail(home+"/"+name, ecosystem.DecodeTOML(data, &merged))
		for registry, values := range merged.Registries {
			variables[variableFor(registry, "INDEX")] = cmp.Or(values.Index, variables[variableFor(registry, "INDEX")])
			variables[variableFor(registry, "TOKEN")] = cmp.Or(values.Token, variables[variableFor(registry, "TOKEN")])
		}
	}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CARGO_REGISTRIES_") {
			variables[name] = value
		}
	}
	const where = "your cargo configuration"
	for name, value := range ecosystem.InOrder(variables) {
		registry, isIndex := strings.CutSuffix(name, "INDEX")
		if address, sparse := strings.CutPrefix(value, "sparse+"); isIndex && sparse {
			index := config.Source(where, address)
			config.Named = append(config.Named, index)
			config.Settings[name] = "sparse+" + index + "/"
			if token := variables[registry+"TOKEN"]; token != "" {
				config.Authorize(ecosystem.Origin(index), token) // its downloads lie beside the index, not below
			}
		}
	}
	mirror := merged.Source["crates-io"].ReplaceWith
	replacement := cmp.Or(merged.Source[mirror].Registry, variables[variableFor(mirror, "INDEX")])
	if address, sparse := strings.CutPrefix(replacement, "sparse+"); sparse {
		config.User[ecosystem.EveryName] = config.Source(where, address)
	} else if mirror != "" {
		config.Fail(where, problem.Fail("it replaces the public registry with %q, which is no sparse one", mirror).
			Hint("give that source as sparse+URL"))
	}
	config.CAFiles = []string{cmp.Or(os.Getenv("CARGO_HTTP_CAINFO"), merged.HTTP.Cainfo)}
	config.Proxy.HTTPSProxy = cmp.Or(os.Getenv("CARGO_HTTP_PROXY"), merged.HTTP.Proxy, config.Proxy.HTTPSProxy)
	return config, nil
}

// Client gives cargo a home that lasts for the run, whose configuration is the tree's.
func (Ecosystem) Client(config *ecosystem.Config, inside ecosystem.Inside) ecosystem.Setup {
	home := ecosystem.JoinedDir("cargo") + "/home"
	setup := ecosystem.Setup{Env: []string{"CARGO_HOME=" + home, "CARGO_HTTP_CAINFO=" + ecosystem.CABundle, "RUSTUP_AUTO_INSTALL=0"}}
	for name, value := range config.Settings {
		setup.Env = append(setup.Env, name+"="+value)
	}
	if inside.InUse {
		setup.Links = map[string]string{home + "/config.toml": "../" + configFile}
	}
	return setup
}

var activities = ecosystem.Activities{
	ecosystem.Installer: "add remove rm update generate-lockfile",
	ecosystem.Writer:    "install info",
	ecosystem.Fetcher:   "build b test t run r check c bench clippy doc fetch",
}

// Activity implements ecosystem.Ecosystem.
func (Ecosystem) Activity(args []string) (ecosystem.Activity, []string) {
	if path.Base(args[0]) != "cargo" {
		return ecosystem.Bystander, nil
	}
	return activities.Of(args[1:], ecosystem.Fetcher), ecosystem.Typed(args)
}

// Remedy implements ecosystem.Ecosystem.
func (Ecosystem) Remedy(want ecosystem.Want) string {
	switch want.Activity {
	case ecosystem.Installer:
		return ecosystem.Record(want.Typed...)
	case ecosystem.Writer:
		return want.RecordNamed()
	}
	return ecosystem.Record("cargo", "fetch")
}
