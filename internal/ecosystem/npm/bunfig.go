package npm

import (
	"cmp"
	"encoding/base64"
	"os"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

func bunLayers(u *userFiles) []layer {
	variables := layer{where: "your BUN_CONFIG_ variables", npmrc: npmrc{}}
	variables.set("registry", cmp.Or(os.Getenv("BUN_CONFIG_REGISTRY"), variablesAfter("npm_config_")["registry"]))
	layers := []layer{variables}
	if os.Getenv("XDG_CONFIG_HOME") != "" {
		layers = append(layers, u.translated(ecosystem.InConfigHome(".bunfig.toml"), readBunfig), u.ini(ecosystem.InConfigHome(".npmrc")))
	}
	layers = append(layers, u.translated(ecosystem.InHome(".bunfig.toml"), readBunfig))
	registry := ""
	for _, l := range layers {
		registry = cmp.Or(registry, l.npmrc["registry"])
	}
	variables.set("_authToken", os.Getenv("BUN_CONFIG_TOKEN"))
	if u.own {
		variables.set("_authToken", cmp.Or(variables.npmrc["_authToken"], u.npm["token"]))
	}
	for _, l := range layers {
		u.bindToDefault(l.npmrc, cmp.Or(registry, u.npm["registry"], u.config.Public))
	}
	return layers
}

func readBunfig(data []byte, expand func(string) string) (npmrc, error) {
	var file struct {
		Install struct {
			Registry, CA any
			CAFile       string
			Scopes       map[string]any
		}
	}
	err := ecosystem.DecodeTOML(data, &file)
	settings := npmrc{}
	settings.addBunRegistry("", file.Install.Registry, expand)
	for scope, value := range file.Install.Scopes {
		settings.addBunRegistry(scope, value, expand)
	}
	settings.set("cafile", file.Install.CAFile)
	authorities, isList := file.Install.CA.([]any)
	if !isList {
		authorities = []any{file.Install.CA}
	}
	for _, authority := range authorities {
		if pem, ok := authority.(string); ok {
			settings["ca"] += pem + "\n"
		}
	}
	return settings, err
}

// addBunRegistry takes an address, or a table with one and a login.
func (rc npmrc) addBunRegistry(scope string, value any, expand func(string) string) {
	table, isTable := value.(map[string]any)
	if !isTable {
		table = map[string]any{"url": value}
	}
	// A value that is $NAME stands for a variable. Any other $ is part of a password.
	field := func(key string) string {
		written, _ := table[key].(string)
		if name, ok := strings.CutPrefix(written, "$"); ok && ecosystem.Only(strings.TrimSuffix(name, "/"), "_") {
			return "${" + strings.TrimSuffix(name, "/") + "}"
		}
		return written
	}
	prefix := ""
	if address := rc.route(scope, field("url"), expand); address != "" {
		prefix = loginPrefix(address, scope)
	} else if scope != "" {
		prefix = "@" + strings.TrimPrefix(scope, "@") + ":" // with no address, it is noted and not used
	}
	rc.set(prefix+"_authToken", expand(field("token")))
	if password := expand(field("password")); password != "" {
		rc[prefix+"_auth"] = base64.StdEncoding.EncodeToString([]byte(expand(field("username")) + ":" + password))
	}
}
