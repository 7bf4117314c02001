package npm

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

// Client gives npm the user's registries and preferences, without credentials.
func (e Ecosystem) Client(config *ecosystem.Config, sources []policy.Source, inside ecosystem.Inside) ecosystem.Setup {
	owners := maps.Clone(config.User)
	for _, source := range sources {
		for _, pattern := range source.Owns {
			if source.Ecosystem == e.Name() {
				owners[pattern] = source.URL
			}
		}
	}
	settings := maps.Clone(config.Settings)
	for pattern, source := range owners {
		// npm cannot express other patterns. The gate finds those names under any source.
		if scope, ok := strings.CutSuffix(pattern, "/*"); ok && validName(scope+"/x") && !strings.Contains(scope, "*") {
			settings[scope+":registry"] = source + "/"
		} else if pattern == "*" {
			settings["registry"] = source + "/"
		}
	}
	var file []byte
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		file = fmt.Appendf(file, "%s=%q\n", key, settings[key])
	}
	return ecosystem.Setup{
		Files: map[string][]byte{"npmrc": file},
		// In the environment, these outrank a project's .npmrc.
		Env: []string{
			"npm_config_userconfig=" + inside.Files + "/npmrc",
			"npm_config_cache=" + inside.Cache + "/npm",
			"npm_config_cafile=" + inside.CA,
			"npm_config_noproxy=*",
			"npm_config_audit=false",
			"npm_config_update_notifier=false",
			"NO_UPDATE_NOTIFIER=1",
			"npm_package_config_node_gyp_nodedir=" + nodeHeaders(),
		},
	}
}

// Scratch lists the cache folders of babel, webpack, Vite and TypeScript.
func (Ecosystem) Scratch() []string { return []string{".cache", ".tmp", ".vite", ".vite-temp"} }

// BinDir implements ecosystem.Ecosystem.
func (Ecosystem) BinDir() string { return modules + "/.bin" }

var (
	installCommands = strings.Fields(`install i in ins inst insta instal isnt isnta isntal isntall add ci clean-install ic
		install-clean isntall-clean install-test it install-ci-test cit clean-install-test sit uninstall un unlink remove rm r
		update up upgrade udpate dedupe ddp prune rebuild rb link ln fix`)
	fetchCommands = strings.Fields("exec x init create innit")
	otherCommands = strings.Fields("run run-script rum urn test t tst start stop restart view info show v ls list explain why config get set pkg pack publish help version outdated")
	// These take the next word, which may look like a command.
	valueFlags = strings.Fields("-C --prefix -w --workspace --tag")
)

// Role recognises "node .../npm COMMAND", the second of the two programs that
// starting npm runs. Any flag may take a value, so the command is the first word that is one.
func (Ecosystem) Role(args []string) ecosystem.Role {
	script := scriptIndex(args)
	if script < 1 || !strings.HasPrefix(path.Base(args[0]), "node") || (script > 1 && !strings.HasPrefix(args[1], "-")) {
		return ecosystem.Bystander
	}
	if strings.HasPrefix(path.Base(args[script]), "npx") {
		return ecosystem.Fetcher
	}
	for i := script + 1; i < len(args); i++ {
		switch word := args[i]; {
		case slices.Contains(valueFlags, args[i-1]):
		case slices.Contains(installCommands, word):
			return ecosystem.Installer
		case slices.Contains(fetchCommands, word):
			return ecosystem.Fetcher
		case slices.Contains(otherCommands, word):
			return ecosystem.Manager
		}
	}
	return ecosystem.Manager
}

func scriptIndex(args []string) int {
	return slices.IndexFunc(args, func(arg string) bool {
		return slices.Contains([]string{"npm", "npm-cli.js", "npx", "npx-cli.js"}, path.Base(arg))
	})
}

// AsTyped implements ecosystem.Ecosystem.
func (Ecosystem) AsTyped(args []string) []string {
	script := scriptIndex(args)
	return append([]string{strings.TrimSuffix(path.Base(args[script]), "-cli.js")}, args[script+1:]...)
}

// Script reads the variables that npm sets for a lifecycle script.
func (Ecosystem) Script(env []string, dir string) (ecosystem.Script, bool) {
	values := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	script := ecosystem.Script{Step: values["npm_lifecycle_event"]}
	// Where it lies names the package: a package chooses the name in its own package.json.
	if _, installedAs := split(dir); installedAs != "" {
		script.PURL = purlOf(installedAs, values["npm_package_version"])
	}
	return script, slices.Contains(installSteps, script.Step)
}
