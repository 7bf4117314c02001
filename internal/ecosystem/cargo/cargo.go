// Package cargo is the Rust ecosystem: Cargo.lock, the sparse index, and the
// directory sources that stand in for registries and git repositories.
//
// Other packages reach it through package all. The trees of all a project's lockfiles are joined, because cargo
// reads one configuration.
package cargo

import (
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
	Lockfiles: []string{lockFile},
	Declaring: []string{manifestFile},
	Carry:     ecosystem.Carry{Settings: []string{projectSettings, ".cargo/config"}, Marks: []string{"src/lib.rs", "src/main.rs"}},
	Resolver:  resolver{},
	Runtime:   &rustRuntime,
	Tools:     []string{"cargo"},
	Programs:  []string{"rustc", "maturin", "napi", "tauri", "wasm-pack"},
	InHome:    []string{".cargo/bin", ".cargo/registry", ".cargo/git"},
	Editing:   editing,
	Refusals:  ecosystem.PlainText,

	Output:      []string{"target", "vendor"},
	PrefixMarks: []string{"lib/rustlib"},
	Variables:   []string{"RUSTUP_HOME", "RUSTUP_TOOLCHAIN"},
	Recipes: []ecosystem.Recipe{
		{Marker: "Cargo.toml", Script: `cargo install --locked --offline --no-track --path . --root "$OUT"`, Outputs: "bin/*"},
	},
	Rebuilding: &rebuilding,
	Stocking:   stocking,
	Mirror: ecosystem.Mirror{Path: "/cargo", Route: routeMirror, Explain: explain,
		Told: told, Clients: map[string]ecosystem.Settings{"cargo": {
			Text: `# .cargo/config.toml
[source.crates-io]
replace-with = "provgate"

[registries.provgate]
index = "sparse+{url}/cargo/"
`,
			Token: "credential-provider = \"cargo:token\" # which reads $CARGO_REGISTRIES_PROVGATE_TOKEN\n",
		}}},

	Shims: shims,

	Describe: aboutArchive,

	Comparing: &comparing,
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

var editing = ecosystem.Editing{
	Commands: map[string]map[ecosystem.Edit]string{
		"cargo": {ecosystem.Adds: "add", ecosystem.Rewrites: "remove, rm, update, generate-lockfile"},
	},
	Harmless: "-n --dry-run --locked --frozen --offline",
	Switches: "-q --dev --build --optional --no-default-features --quiet",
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
	if want.Name != "" && want.Lockfile == "" {
		return problem.Command("approve") + "  # or, to write a Cargo.lock: " + ecosystem.Record("cargo", "fetch")
	}
	return ecosystem.Record("cargo", "fetch")
}
