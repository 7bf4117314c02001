package npm

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// Client gives npm the user's registries and preferences, without credentials.
func (Ecosystem) Client(config *ecosystem.Config, inside ecosystem.Inside) ecosystem.Setup {
	owners := maps.Clone(config.User)
	for _, source := range inside.Sources {
		for _, pattern := range source.Owns {
			owners[pattern] = source.URL
		}
	}
	settings := maps.Clone(config.Settings)
	var berryScopes []byte
	for pattern, source := range ecosystem.InOrder(owners) {
		// npm cannot express other patterns. The gate finds those names under any source.
		if scope, ok := strings.CutSuffix(pattern, "/*"); ok && validName(scope+"/x") && !strings.Contains(scope, "*") {
			settings[scope+":registry"] = source + "/"
			berryScopes = fmt.Appendf(berryScopes, "  %q: {npmRegistryServer: %q}\n", strings.TrimPrefix(scope, "@"), source)
		} else if pattern == "*" {
			settings["registry"] = source + "/"
		}
	}
	var file []byte
	for key, value := range ecosystem.InOrder(settings) {
		file = fmt.Appendf(file, "%s=%q\n", key, value)
	}
	files := map[string][]byte{ecosystem.FilesDir + "/npmrc": file, "/etc/yarnrc": []byte(quietYarn)}
	// Berry takes no scope from a variable or an .npmrc, but it reads this file in every folder above the project.
	if berryScopes != nil {
		files["/.yarnrc.yml"] = append([]byte("npmScopes:\n"), berryScopes...)
	}
	env := managerVariables(owners[ecosystem.EveryName])
	if !inside.Online {
		env = append(env, noTelemetry...)
	}
	// With this set, every start of Node parses all its root certificates, which takes longer than provgate's own start.
	if inside.Online || inside.StandIn {
		env = append(env, "NODE_EXTRA_CA_CERTS="+ecosystem.CAFile)
	}
	return ecosystem.Setup{
		Files: files,
		// In the environment, these outrank a project's .npmrc.
		Env: append(env,
			"npm_config_userconfig="+ecosystem.FilesDir+"/npmrc",
			"pnpm_config_npmrc_auth_file="+ecosystem.FilesDir+"/npmrc",
			"npm_config_cache="+ecosystem.CacheDir+"/npm",
			"npm_config_cafile="+ecosystem.CAFile,
			"npm_config_noproxy=*",
			"npm_config_audit=false",
			"npm_config_update_notifier=false",
			"NO_UPDATE_NOTIFIER=1",
			"npm_package_config_node_gyp_nodedir="+nodeHeaders(),
		),
	}
}

// noTelemetry spares every build a refusal whose hint would be to let the tool report home.
var noTelemetry = []string{
	"NEXT_TELEMETRY_DISABLED=1", "NUXT_TELEMETRY_DISABLED=1", "ASTRO_TELEMETRY_DISABLED=1", "TURBO_TELEMETRY_DISABLED=1",
}

var activities = map[string]ecosystem.Activities{
	"npm": {
		ecosystem.Installer: `install i in ins inst insta instal isnt isnta isntal isntall add ci clean-install ic install-clean
			isntall-clean install-test it install-ci-test cit clean-install-test sit uninstall un unlink remove rm r
			update up upgrade udpate dedupe ddp prune rebuild rb link ln fix`,
		ecosystem.Fetcher: "exec x init create innit",
		ecosystem.Manager: "run run-script rum urn test t tst start stop restart view info show v ls list explain why config get set pkg pack " +
			"publish help version outdated",
	},
	"pnpm": {
		ecosystem.Installer: "install i add install-test it update up upgrade remove rm uninstall un link ln unlink import rebuild rb prune " +
			"dedupe fetch deploy",
		ecosystem.Fetcher: "dlx create",
		ecosystem.Manager: "run run-script exec test t start",
	},
	"yarn": {
		ecosystem.Installer: "install add remove up upgrade dedupe link unlink rebuild focus import",
		ecosystem.Fetcher:   "dlx create",
		ecosystem.Manager:   "run exec test start node",
	},
	"bun": {
		ecosystem.Installer: "install i ci add a remove rm update link unlink",
		ecosystem.Fetcher:   "x create",
		ecosystem.Manager:   "run test build",
	},
}

// runners fetch a package in order to run it.
var runners = []string{"npx", "pnpx", "bunx"}

// shortNames are the other commands for the same programs.
var shortNames = map[string]string{"pn": "pnpm", "pnx": "pnpx", "yarnpkg": "yarn"}

// valueFlags take the next word, which may look like a command.
var valueFlags = strings.Fields("-C --prefix -w --workspace --tag --filter -F --dir --cwd")

// toolName reduces .../npm-cli.js, pnpm.cjs and yarn-4.9.1.cjs to the name that users type.
func toolName(arg string) string {
	name := path.Base(arg)
	if ending := path.Ext(name); strings.HasSuffix(ending, "js") {
		if name = strings.TrimSuffix(strings.TrimSuffix(name, ending), "-cli"); strings.HasPrefix(name, "yarn-") {
			name = "yarn"
		}
	}
	name = cmp.Or(shortNames[name], name)
	if activities[name] == nil && !slices.Contains(runners, name) {
		return ""
	}
	return name
}

// Activity recognises "node .../npm COMMAND", the second of the two programs that starting npm runs, and the managers that are binaries.
func (Ecosystem) Activity(args []string) (ecosystem.Activity, []string) {
	at := slices.IndexFunc(args, func(arg string) bool { return toolName(arg) != "" })
	if at < 0 || (at > 0 && !strings.HasPrefix(path.Base(args[0]), "node")) || (at > 1 && !strings.HasPrefix(args[1], "-")) {
		return ecosystem.Bystander, nil
	}
	typed := append([]string{toolName(args[at])}, args[at+1:]...)
	var words []string
	for i := 1; i < len(typed); i++ {
		// pnpm's -w takes no value.
		if flag := typed[i-1]; (!slices.Contains(valueFlags, flag) || (flag == "-w" && typed[0] == "pnpm")) && !strings.HasPrefix(typed[i], "-") {
			words = append(words, typed[i])
		}
	}
	switch {
	case slices.Contains(runners, typed[0]):
		return ecosystem.Fetcher, typed
	case typed[0] == "yarn" && len(words) == 0 && !slices.Contains(typed, "--version") && !slices.Contains(typed, "-v"):
		return ecosystem.Installer, typed
	case typed[0] != "npm" && len(words) > 0 && !strings.HasPrefix(words[0], "workspace"):
		words = words[:1] // any other first word is a script, whose arguments follow
	}
	return activities[typed[0]].Of(words, ecosystem.Manager), typed
}

// Remedy repeats what the user typed where that is known.
func (Ecosystem) Remedy(want ecosystem.Want) string {
	tool := "npm"
	add := "install"
	if manager := managers[want.Lockfile]; manager != nil {
		tool = manager.tool
		add = "add"
	}
	switch {
	case want.Name == "":
		return ecosystem.Record(tool, "install")
	case want.Typed == nil:
		return ecosystem.Record(tool, add, want.String())
	case want.Activity == ecosystem.Fetcher:
		return want.RecordNamed()
	}
	return ecosystem.Record(want.Typed...)
}
