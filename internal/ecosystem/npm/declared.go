package npm

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A resolver implements ecosystem.Resolver.
type resolver struct{}

// Files implements ecosystem.Resolver.
func (resolver) Files() []string { return []string{"package.json"} }

// Gather takes a project that it cannot read for one with nothing to install: the user's own tool says what is wrong with it.
func (resolver) Gather(lock *ecosystem.Lockfile) (bool, error) {
	tool := toolFor(*lock)
	project, err := readProjectOf(*lock, tool)
	if err != nil || (len(project.workspaces) == 0 && len(project.root.all()) == 0) {
		return false, nil //nolint:nilerr // see above
	}
	lock.Others = map[string][]byte{}
	for folder, workspace := range project.workspaces {
		lock.Others[path.Join(folder, "package.json")] = workspace.raw
	}
	gatherLocal(lock, ".", project.root)
	for folder, workspace := range project.workspaces {
		gatherLocal(lock, folder, workspace)
	}
	if settings := shapingSettings(lock.Dir); len(settings) > 0 {
		lock.Others[".npmrc"] = settings
	}
	patterns := slices.Concat(managerInputs(*lock, tool), project.root.patchFiles())
	inputs, err := ecosystem.ReadInputs(lock.Dir, patterns, lock.Limit)
	for name, file := range inputs {
		lock.Others[name] = file.Content
	}
	return true, err
}

// all returns the specification of each dependency, of whatever kind.
func (n needs) all() (all []string) {
	for _, list := range []specs{n.Dependencies, n.DevDependencies, n.OptionalDependencies, n.PeerDependencies} {
		all = slices.AppendSeq(all, maps.Values(list))
	}
	return all
}

func (p *packageJSON) patchFiles() []string {
	files := slices.Collect(maps.Values(p.Patches))
	pnpm, _ := p.Pnpm.(map[string]any)
	patches, _ := pnpm["patchedDependencies"].(map[string]any)
	for _, patch := range patches {
		files = append(files, fmt.Sprint(patch))
	}
	for i, file := range files {
		files[i] = path.Clean(file)
	}
	return files
}

// gatherLocal adds the project's own tarballs and folders that a package.json depends on. The tool names any that is missing.
func gatherLocal(lock *ecosystem.Lockfile, folder string, from *packageJSON) {
	for _, spec := range from.all() {
		protocol, local, found := strings.Cut(spec, ":")
		if !found && strings.HasPrefix(spec, ".") {
			local = spec
		} else if !slices.Contains([]string{"file", "link", "portal"}, protocol) {
			continue
		}
		name := path.Join(folder, local)
		if !isTarball(name) {
			name = path.Join(name, "package.json")
		}
		if _, done := lock.Others[name]; done || name == lock.File || lock.Gather(name) != nil || isTarball(name) {
			continue
		}
		var next packageJSON
		if _, err := decodePackageJSON(lock.Others[name], &next); err == nil {
			gatherLocal(lock, path.Dir(name), &next)
		}
	}
}

// shaping are the settings of npm and pnpm that decide which versions are chosen, and where they go.
var shaping = strings.Fields(`legacy-peer-deps strict-peer-deps force prefer-dedupe install-strategy install-links legacy-bundling
	global-style before min-release-age tag allow-git allow-remote allow-file allow-directory
	auto-install-peers strict-peer-dependencies dedupe-peer-dependents resolve-peers-from-workspace-root resolution-mode
	link-workspace-packages prefer-workspace-packages inject-workspace-packages exclude-links-from-lockfile peers-suffix-max-length
	minimum-release-age`)

// shapingSettings returns those of the project's .npmrc, and so none of its registries or logins.
func shapingSettings(dir string) (kept []byte) {
	file := path.Join(dir, ".npmrc")
	data, err := readProjectNpmrc(file)
	settings, _ := readNpmrc(file, data, err, ecosystem.NewConfig("")) // Configure reports one that cannot be read
	for _, key := range shaping {
		if value, set := settings[key]; set && ecosystem.Only(value, "-_.:+ ") {
			kept = fmt.Appendf(kept, "%s=%s\n", key, value)
		}
	}
	return kept
}

// declaring are the keys of a package.json that a resolver reads.
var declaring = strings.Fields(`name dependencies devDependencies optionalDependencies peerDependencies peerDependenciesMeta
	dependenciesMeta bundleDependencies bundledDependencies overrides resolutions packageExtensions patchedDependencies
	workspaces catalog catalogs pnpm`)

// declarations cuts a package.json down to them. A package that others may depend on keeps its version and commands too.
func declarations(content []byte, dependedOn bool) ([]byte, error) {
	raw, err := decodePackageJSON(content, &struct{}{})
	if err != nil {
		return nil, err
	}
	members, err := membersOf(raw)
	if err != nil {
		return nil, err
	}
	kept := objectOf(slices.DeleteFunc(members, func(m member) bool {
		return !slices.Contains(declaring, m.name) && (!dependedOn || (m.name != "version" && m.name != "bin"))
	}))
	err = kept.Compact()
	return kept, err
}

// Read gives the tool just the files that the key covers, so that nothing else can decide what is approved under it.
func (resolver) Read(lock ecosystem.Lockfile) (*ecosystem.Request, error) {
	var root packageJSON
	if _, err := decodePackageJSON(lock.Data, &root); err != nil {
		return nil, lock.Unusable(lock.File, err)
	}
	files := lock.Files()
	_, isPnpmWorkspace := files[pnpmWorkspace]
	inputs := map[string]ecosystem.File{}
	for name, content := range files {
		if path.Base(name) == "package.json" {
			// One that cannot be read stays as it is, for the tool to report.
			if kept, err := declarations(content, name != lock.File || root.Workspaces != nil || isPnpmWorkspace); err == nil {
				files[name] = kept
			}
		}
		inputs[name] = ecosystem.Plain(files[name])
	}
	tool := toolFor(lock)
	locking := lockingBy(lock, tool)
	locking.Step.Inputs = inputs
	key := ecosystem.Key("npm", "declared", tool, readPin(lock, tool).release(), files)
	return &ecosystem.Request{Key: key, Name: root.Name, Locking: locking}, nil
}

// fetchManager gets a manager from the gate, under the same checks: its own approval is asked for together with the result.
const fetchManager = `manager=$(mktemp -d)
(cd "$manager" && npm install --prefix . --no-save --no-package-lock --ignore-scripts -- "$1") >&2
PATH=$manager/node_modules/.bin:$PATH
for binary in "$manager"/node_modules/@oven/*/bin/bun; do
	if "$binary" --version >/dev/null 2>&1; then PATH=${binary%/*}:$PATH; fi
done
`

// resolving has each tool's lockfile, and the arguments with which it writes one and installs as little as it can.
var resolving = map[string]struct{ file, args string }{
	"npm":  {"package-lock.json", "install --package-lock-only --package-lock --save --lockfile-version=3 --ignore-scripts --no-fund"},
	"pnpm": {pnpmLock, "install --lockfile-only --no-frozen-lockfile --config.lockfile=true --ignore-scripts --reporter=append-only"},
	"bun":  {bunLock, "install --lockfile-only --save-text-lockfile --ignore-scripts"},
	"yarn": {file: yarnLock},
}

// resolveWithYarn asks which generation it is, since yarnPath can make it either.
const resolveWithYarn = `touch yarn.lock
case $(yarn --version) in
[01].*) yarn install --ignore-scripts --ignore-engines --non-interactive ;;
*) yarn install --no-immutable --mode=update-lockfile ;;
esac`

func lockingBy(lock ecosystem.Lockfile, tool string) *ecosystem.Locking {
	how := resolving[tool]
	script := tool + " " + how.args
	step := ecosystem.Step{
		What: tool + " to resolve " + lock.File, Env: []string{"FORCE_COLOR=0"},
		Hint: "the lines above are " + tool + "'s own; outside provgate it would have had the versions that the policy holds back, too",
	}
	switch tool {
	case "yarn":
		script = resolveWithYarn
	case "pnpm":
		step.Env = append(step.Env, (&managed{Flavour: tool}).env(lock.Dir)...)
	}
	script += " >&2\ncat " + how.file
	argument := ""
	needed := tool
	for _, pin := range (toolbox{}).Wanted(lock) {
		if own, isOwn := strings.CutPrefix(pin.Spec, ownYarn); isOwn {
			script = "own=$1\nyarn() { node \"./$own\" \"$@\"; }\n" + script
			argument = own
			needed = "node"
		} else {
			release, _, _ := strings.Cut(strings.TrimPrefix(pin.Spec, tool+"@"), "+")
			script = fetchManager + script
			argument = managerPackage(tool, release) + "@" + release
			needed = "npm"
		}
	}
	if installed(needed) == "" {
		step.Hint = "a project with no lockfile takes " + needed + " to resolve, which is not installed"
	}
	step.Args = []string{"/bin/sh", "-ec", script, "sh", argument}
	return &ecosystem.Locking{Step: step, File: how.file}
}

// keepResolved puts a lockfile that is on no disk in the plan, for the tool to install from.
func (r *managedRequest) keepResolved(request *ecosystem.Request) {
	if !r.file.Resolved {
		return
	}
	r.Lockfile = string(r.file.Data)
	if isBerry(r.file.Data) {
		request.Notes = append(request.Notes,
			"this yarn runs no script without a yarn.lock; use npm run, or write one: "+ecosystem.Record("yarn", "install"))
	}
}
