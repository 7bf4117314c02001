package npm

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
)

// pnpmNames maps the settings in pnpm's YAML files to their names in an .npmrc.
var pnpmNames = map[string]string{
	"httpsProxy": "https-proxy", "httpProxy": "http-proxy", "proxy": "proxy", "noProxy": "no-proxy", "noproxy": "noproxy",
	"ca": "ca", "cafile": "cafile", "cert": "cert", "key": "key", "strictSsl": "strict-ssl", "localAddress": "local-address",
	"npmrcAuthFile": "npmrc-auth-file", "globalPnpmfile": "globalPnpmfile", "pnprServer": "pnprServer",
}

// pnpmLogins is pnpm's _auth setting: a token for each scope of each registry. The scope "@" is the default.
type pnpmLogins map[string]map[string]any

func pnpmLayers(u *userFiles) []layer {
	variables := layer{where: "your pnpm_config_ variables", npmrc: variablesAfter("pnpm_config_")}
	folder := cmp.Or(os.Getenv("PNPM_CONFIG_HOME"), ecosystem.InConfigHome("pnpm"))
	file := filepath.Join(folder, "config.yaml")
	global := u.translated(file, readPnpmConfig)
	// Here _auth is JSON, which is YAML too. The variable's routes outrank all others, and the file's yield to all.
	mandated := layer{where: variables.where, npmrc: npmrc{}}
	u.fail(variables.where, mandated.addPnpmLogins(variables.npmrc["_auth"], true))
	delete(variables.npmrc, "_auth")
	inferred := layer{where: file, npmrc: npmrc{}, weak: true}
	u.fail(file, inferred.addPnpmLogins(global.npmrc[pnpmAuth], true))
	_ = global.addPnpmLogins(global.npmrc[pnpmAuth], false) // reported above

	layers := []layer{mandated, variables, global, u.ini(filepath.Join(folder, "auth.ini"))}
	if other := cmp.Or(variables.npmrc["npmrc-auth-file"], variables.npmrc["userconfig"], global.npmrc["npmrc-auth-file"]); other != "" {
		if rest, ok := strings.CutPrefix(other, "~/"); ok {
			other = ecosystem.InHome(rest)
		}
		// A relative path would name a file of whichever project is at hand.
		if filepath.IsAbs(other) {
			layers = append(layers, u.ini(other))
		} else if u.own {
			note(u.config, "pnpm's npmrcAuthFile is not used: its path is relative, so a project could supply that file")
		}
	}
	return append(layers, weakly(u.ini(filepath.Join(folder, "rc"))), inferred) // rc is that of pnpm 10 and earlier
}

// pnpmAuth is the key under which readPnpmConfig passes on the _auth setting as it is written.
const pnpmAuth = "pnpm-auth"

func (rc npmrc) addPnpmLogins(written string, withRoutes bool) error {
	var logins pnpmLogins
	if decode.YAML([]byte(written), &logins) != nil {
		return errors.New("its _auth is not a map of registries") // the library's message may quote a token
	}
	for registry, scopes := range ecosystem.InOrder(logins) {
		for scope, value := range scopes {
			login, _ := value.(map[string]any)
			token, _ := login["authToken"].(string)
			if !strings.HasPrefix(scope, "@") {
				continue
			}
			rc.set(loginPrefix(registry, scope)+"_authToken", withVariables(token))
			if withRoutes {
				rc.route(scope, registry, withVariables)
			}
		}
	}
	return nil
}

// readPnpmConfig reads pnpm-workspace.yaml and the global config.yaml.
func readPnpmConfig(data []byte, expand func(string) string) (npmrc, error) {
	var file struct {
		Registry   string
		Registries map[string]yaml.Node
		Auth       yaml.Node            `yaml:"_auth"`
		Others     map[string]yaml.Node `yaml:",inline"`
	}
	err := decode.YAML(data, &file)
	settings := npmrc{}
	settings.route("", file.Registry, expand)
	for key, node := range file.Others {
		switch {
		case pnpmNames[key] != "" && node.Tag != "!!null":
			settings.set(pnpmNames[key], expand(node.Value))
		case key == "namedRegistries":
			settings[key] = "set"
		case strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry"):
			settings.route(strings.TrimSuffix(key, ":registry"), node.Value, expand)
		}
	}
	for key, node := range ecosystem.InOrder(file.Registries) {
		err = cmp.Or(err, settings.addPnpmRegistry(key, node, expand))
	}
	if !file.Auth.IsZero() {
		written, _ := yaml.Marshal(&file.Auth) // it was just parsed
		settings[pnpmAuth] = string(written)
	}
	return settings, err
}

// addPnpmRegistry takes an entry of registries: a scope with its address or, since pnpm 12, an address with its scopes.
func (rc npmrc) addPnpmRegistry(key string, node yaml.Node, expand func(string) string) error {
	if node.Kind == yaml.AliasNode {
		node = *node.Alias
	}
	if node.Kind == yaml.ScalarNode {
		if key == "default" {
			key = "@"
		}
		if strings.HasPrefix(key, "@") {
			rc.route(key, node.Value, expand)
		}
		return nil
	}
	var entry struct {
		Scopes            []string
		Prefix, Ecosystem string
	}
	if err := node.Decode(&entry); err != nil || cmp.Or(entry.Ecosystem, "npm") != "npm" {
		return err
	}
	rc.set("namedRegistries", entry.Prefix)
	for _, scope := range entry.Scopes {
		rc.route(scope, key, expand)
	}
	return nil
}
