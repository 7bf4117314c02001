package npm

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
)

// managed is the plan of a tree that pnpm, yarn or bun builds.
type managed struct {
	Flavour string   `json:"flavour"`
	Folders []string `json:"folders"`
	Inputs  []string `json:"inputs,omitempty"`
	// Limited has the platforms of the purls that are not for all.
	Limited map[string]managedPackage `json:"limited,omitempty"`
	// Pnpm is the version of pnpm that installs and runs, in place of the one on PATH.
	Pnpm string `json:"pnpm,omitempty"`
	// Lockfile is the one that was resolved for a project that keeps none.
	Lockfile string `json:"lockfile,omitempty"`
}

// A flavour is how one generation of a tool installs.
type flavour struct {
	// writer names the tool that writes its lockfile.
	writer  string
	install []string
	// inputs are patterns for its configuration, plugins and patches.
	inputs []string
	// env applies to the installation and to every run. It is not set everywhere, because npm warns of settings that it does not know.
	env func(dir string) []string
}

func berry(caSetting string) flavour {
	return flavour{
		"yarn 2 or later",
		[]string{"yarn", "install", "--immutable", "--mode=skip-build"},
		[]string{".yarnrc.yml", ".yarn/releases", ".yarn/plugins", ".yarn/patches"},
		func(dir string) []string {
			return []string{caSetting + "=${npm_config_cafile}", "YARN_INSTALL_STATE_PATH=" + path.Join(dir, modules, ".install-state.gz")}
		},
	}
}

var flavours = map[string]flavour{
	"pnpm": {
		"pnpm",
		[]string{"pnpm", "install", "--frozen-lockfile", "--ignore-scripts", "--reporter=append-only"},
		[]string{pnpmWorkspace, ".pnpmfile.?js"},
		func(string) []string {
			// Under Corepack, pnpm fetches no other version of itself. Its own setting for that is lost in a script.
			return []string{
				"npm_config_store_dir=${pnpm_config_store_dir}", "npm_config_cache_dir=${pnpm_config_cache_dir}", "COREPACK_ROOT=/nonexistent",
			}
		},
	},
	"yarn": {
		"yarn 1",
		[]string{"yarn", "install", "--frozen-lockfile", "--ignore-scripts", "--ignore-engines", "--non-interactive"},
		[]string{".yarnrc", ".yarn/releases"},
		func(string) []string { return nil },
	},
	"yarn3": berry("YARN_CA_FILE_PATH"),
	"yarn4": berry("YARN_HTTPS_CA_FILE_PATH"),
	"bun": {
		"bun",
		[]string{"bun", "install", "--frozen-lockfile", "--ignore-scripts"},
		[]string{"bunfig.toml"},
		func(string) []string { return nil },
	},
}

// managerVariables holds for every run. Berry stops at a YARN_ setting that it does not know, so these suit all its releases.
func managerVariables(registry string) []string {
	return []string{
		"pnpm_config_store_dir=" + ecosystem.CacheDir + "/pnpm/store",
		"pnpm_config_cache_dir=" + ecosystem.CacheDir + "/pnpm/cache",
		"pnpm_config_registry=" + registry + "/",
		"pnpm_config_update_notifier=false",
		"pnpm_config_verify_deps_before_run=false",
		"YARN_CACHE_FOLDER=" + ecosystem.CacheDir + "/yarn",
		"YARN_GLOBAL_FOLDER=" + ecosystem.CacheDir + "/yarn-global",
		"YARN_NPM_REGISTRY_SERVER=" + registry,
		"YARN_UNSAFE_HTTP_WHITELIST=*", // the gate is all there is at the other end
		"YARN_ENABLE_TELEMETRY=false",
		"YARN_ENABLE_SCRIPTS=false",     // berry runs them in a shell of its own, where the supervisor cannot skip them
		"YARN_NODE_LINKER=node-modules", // Plug'n'Play writes files that cannot be mounted
		"BUN_INSTALL_CACHE_DIR=" + ecosystem.CacheDir + "/bun",
		"BUN_CONFIG_REGISTRY=" + registry + "/",
	}
}

// quietYarn keeps yarn 1 from looking for a newer self, which it does only when it may ask questions.
const quietYarn = "--install.non-interactive true\n--add.non-interactive true\n--remove.non-interactive true\n--upgrade.non-interactive " +
	"true\n"

// managedNote is the plan as a composed tree keeps it, so that a warm run need not read the manifest's.
const managedNote = ".managed"

// resolvedNote is its Lockfile, which is too long to read with it.
const resolvedNote = ".resolved"

// Needs implements ecosystem.Layout. The tool gets the artifacts from the gate, but they pass the same checks first.
func (m *managed) Needs(purl string) bool { return m.Limited[purl].runsHere() }

// NeedsBuild implements ecosystem.Partial: the package manager installs them all.
func (*managed) NeedsBuild() bool { return true }

// Compose implements ecosystem.Layout.
func (m *managed) Compose(tree *treestore.Draft, units map[string]*treestore.Unit) error {
	for _, folder := range m.Folders {
		tree.Mount(path.Join(folder, modules))
	}
	if m.Pnpm != "" {
		if err := placeManager(tree, pinnedFolder, "pnpm", purlOf("pnpm", m.Pnpm), units); err != nil {
			return err
		}
	}
	return m.writeNotes(tree)
}

func (m *managed) writeNotes(tree *treestore.Draft) error {
	if m.Lockfile != "" {
		tree.Write(resolvedNote, 0o644, []byte(m.Lockfile))
	}
	return ecosystem.WriteNote(tree, managedNote, managed{Flavour: m.Flavour, Folders: m.Folders, Inputs: m.Inputs, Pnpm: m.Pnpm})
}

func (m *managed) env(dir string) []string {
	env := flavours[m.Flavour].env(dir)
	if m.Flavour == "pnpm" && m.Pnpm == "" {
		// The one on PATH stands in for any that is named. This is not set everywhere: it also keeps pnpm from locking itself.
		env = append(env, "pnpm_config_pm_on_fail=warn")
	}
	return env
}

// Use puts the packages' commands last, so that none can shadow a system program.
func (Ecosystem) Use(dir, tree string) ecosystem.Use {
	use := ecosystem.Use{Last: []string{dir + "/" + modules + "/.bin"}}
	if m, err := ecosystem.ReadNote[managed](tree, managedNote); err == nil {
		use.Env = m.env(dir)
		if m.Flavour == "pnpm" {
			// The lockfile was judged when the tree was made. pnpm keeps no cache here, so it would ask for every date again.
			use.Env = append(use.Env, "pnpm_config_trust_lockfile=true")
		}
		// The note decides, since an installation can make any folder, but cannot change that.
		if m.Pnpm != "" {
			use.First = []string{path.Join(dir, pinnedCommands)}
		}
	}
	return use
}

// Build has the lockfile's own tool install it, from the files that decide the result and no others.
func (Ecosystem) Build(lock ecosystem.Lockfile, tree string) (*ecosystem.Step, error) {
	if !isManaged(lock) {
		return nil, nil
	}
	m, err := ecosystem.ReadNote[managed](tree, managedNote)
	if err != nil {
		return nil, err
	}
	tool := toolFor(lock)
	step, err := m.installStep(lock, tool)
	if err != nil {
		return nil, err
	}
	patterns := slices.Concat(managerInputs(lock, tool), m.Inputs, []string{".npmrc"})
	if step.Inputs, err = ecosystem.ReadInputs(lock.Dir, patterns, lock.Limit); err != nil {
		return nil, err
	}
	if lock.Declared {
		resolved, err := os.ReadFile(filepath.Join(tree, resolvedNote))
		if err != nil {
			return nil, err
		}
		step.Inputs[resolving[tool].file] = ecosystem.Plain(resolved)
	} else {
		step.Inputs[lock.File] = ecosystem.Plain(lock.Data)
	}
	for _, folder := range m.Folders {
		if err := addWorkspace(step.Inputs, lock, folder); err != nil {
			return nil, err
		}
	}
	if tool == "pnpm" {
		addLinked(step.Inputs, lock, m.Folders)
	}
	return step, nil
}

// installStep returns the step without its inputs. A tool that provgate has brought is covered by the digest of its tree.
func (m *managed) installStep(lock ecosystem.Lockfile, tool string) (*ecosystem.Step, error) {
	// Its variables have relative paths, so that checkouts elsewhere find the same step.
	step := &ecosystem.Step{
		What: tool + " install", Args: slices.Clone(flavours[m.Flavour].install), Env: append(m.env("."), "FORCE_COLOR=0"),
		Hint: "the lines above are " + tool + "'s own; if they say that the lockfile is out of date: " + ecosystem.Record(tool, "install"),
	}
	if lock.Declared {
		step.Hint = "the lines above are " + tool + "'s own; to resolve the project anew: provgate approve"
	}
	program := ""
	switch {
	case m.Pnpm != "":
		step.Args[0] = path.Join(pinnedCommands, "pnpm")
	case !slices.Contains(lock.Brought, tool):
		if program = installed(tool); program == "" {
			return nil, lock.Unusable(lock.File, problem.Fail("it takes %s to install, which is not on PATH", tool).
				Hint("to have provgate fetch and approve it, run with --approve"))
		}
		step.Hint = cmp.Or(m.standInHint(lock, tool), step.Hint)
	}
	step.Variant = ecosystem.Identity(program) + " " + nodeBuild()
	if tool == "pnpm" {
		step.Place = lock.Dir // its commands may be scripts with that path in them
	}
	if tool == "pnpm" && lock.Declared {
		step.Args = append(step.Args, "--config.lockfile=true")
	}
	return step, nil
}

// standInHint names the likeliest cause of a failure, if the tool on PATH runs in place of one that is not approved.
func (m *managed) standInHint(lock ecosystem.Lockfile, tool string) string {
	for _, pin := range (toolbox{}).Wanted(lock) {
		if pin.Program != tool {
			continue
		}
		release, _, _ := strings.Cut(pin.Spec, "+")
		cause := pin.File + " asks for " + release
		if pin.File == lock.File && !lock.Declared {
			cause = "this lockfile is that of " + flavours[m.Flavour].writer
		}
		return cause + ", and another " + tool + " ran in its place; to fetch and approve the right one, run with --approve"
	}
	return ""
}

// managerInputs returns patterns for a tool's configuration, plugins and patches, and for the project's own copy of it.
func managerInputs(lock ecosystem.Lockfile, tool string) []string {
	patterns := slices.Clone(flavours[tool].inputs)
	switch tool {
	case "pnpm":
		patterns = append(patterns, readPnpmSettings(lock).inputs...)
	case "yarn":
		script, file := yarnPath(lock)
		if isBerry(lock.Data) || lock.Declared {
			patterns = append(patterns, flavours["yarn4"].inputs...)
		}
		if script != "" {
			patterns = append(patterns, script, file)
		}
	}
	return patterns
}

// addWorkspace leaves out of a package.json what changes often and installs nothing.
func addWorkspace(inputs map[string]ecosystem.File, lock ecosystem.Lockfile, folder string) error {
	name := path.Join(folder, "package.json")
	content, err := lock.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the tool says whether it minds
	}
	if err != nil {
		return err
	}
	described := &entry{Path: name, Raw: text.TrimBOM(content)}
	if err := described.decode(); err != nil {
		return lock.Unusable(name, err)
	}
	if err := described.change(map[string]any{"scripts": nil, "description": nil}); err != nil {
		return lock.Unusable(name, err)
	}
	inputs[name] = ecosystem.Plain(described.Raw)
	// A command is linked only if its file exists.
	for _, file := range described.bins(described.Name) {
		if _, given := inputs[path.Join(folder, file)]; !given {
			inputs[path.Join(folder, file)] = ecosystem.File{Content: []byte("#!/usr/bin/env node\n"), Mode: 0o755}
		}
	}
	return nil
}
