package npm

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

func yarnLayers(u *userFiles) []layer {
	classic := layer{where: "your YARN_ variables", npmrc: variablesAfter("yarn_")}
	maps.DeleteFunc(classic.npmrc, func(key, _ string) bool {
		return !slices.Contains([]string{"registry", "cafile", "proxy", "strict-ssl"}, key) && !strings.HasSuffix(key, ":registry")
	})
	return []layer{
		berryLayer(u),
		classic,
		u.translated(ecosystem.InHome(".yarnrc"), readYarnrc),
		weakly(u.translated("/usr/local/share/.yarnrc", readYarnrc)), // where yarn 1 keeps root's
		weakly(u.translated("/etc/yarnrc", readYarnrc)),
	}
}

// readYarnrc reads yarn 1's file, whose keys are npm's.
func readYarnrc(data []byte, expand func(string) string) (npmrc, error) {
	settings := npmrc{}
	for line := range strings.Lines(string(data)) {
		fields := strings.Fields(strings.ReplaceAll(line, `"`, ""))
		if len(fields) >= 2 && fields[0][0] != '#' && (len(fields) == 2 || fields[2][0] == '#') {
			settings[strings.TrimPrefix(strings.TrimPrefix(fields[0], "--install."), "--")] = expand(fields[1])
		}
	}
	return settings, nil
}

type berryServer struct {
	Address string `yaml:"npmRegistryServer"`
	Token   string `yaml:"npmAuthToken"`
	Ident   string `yaml:"npmAuthIdent"`
}

type berryNetwork struct {
	CA          string `yaml:"httpsCaFilePath"`
	OlderCA     string `yaml:"caFilePath"`
	Certificate string `yaml:"httpsCertFilePath"`
	Key         string `yaml:"httpsKeyFilePath"`
	HTTPProxy   string `yaml:"httpProxy"`
	HTTPSProxy  string `yaml:"httpsProxy"`
}

// A berryrc is the part of a .yarnrc.yml that says how registries are reached.
type berryrc struct {
	Default   berryServer             `yaml:",inline"`
	Network   berryNetwork            `yaml:",inline"`
	StrictSSL string                  `yaml:"enableStrictSsl"`
	Scopes    map[string]berryServer  `yaml:"npmScopes"`
	Servers   map[string]berryServer  `yaml:"npmRegistries"`
	Hosts     map[string]berryNetwork `yaml:"networkSettings"`
}

func readBerryrc(data []byte, expand func(string) string) (npmrc, error) {
	var rc berryrc
	err := decode.YAML(data, &rc)
	return rc.settings(expand), err
}

// berryLayer merges the variables into the file first, since one may have the login for a registry that the other names.
func berryLayer(u *userFiles) layer {
	file := ecosystem.InHome(cmp.Or(os.Getenv("YARN_RC_FILENAME"), ".yarnrc.yml"))
	var rc berryrc
	u.fail(file, decode.YAML(u.read(file), &rc))
	variables := variablesAfter("yarn_")
	for name, setting := range map[string]*string{
		"npm-registry-server": &rc.Default.Address, "npm-auth-token": &rc.Default.Token, "npm-auth-ident": &rc.Default.Ident,
		"https-ca-file-path": &rc.Network.CA, "ca-file-path": &rc.Network.OlderCA, "enable-strict-ssl": &rc.StrictSSL,
		"https-cert-file-path": &rc.Network.Certificate, "https-key-file-path": &rc.Network.Key,
		"http-proxy": &rc.Network.HTTPProxy, "https-proxy": &rc.Network.HTTPSProxy,
	} {
		*setting = cmp.Or(variables[name], *setting)
	}
	settings := rc.settings(withVariables)
	// A scope that names no registry is the public one's.
	for scope, server := range rc.Scopes {
		if server.Address == "" {
			server.addLogin(settings, loginPrefix(u.config.Public, scope), withVariables)
		}
	}
	u.bindToDefault(settings, u.config.Public)
	l := settings.layerOf(file)
	l.where = "your yarn configuration"
	return l
}

// settings gives each registry the login that berry would: its scope's, else its entry's in npmRegistries, else the top level's.
func (rc berryrc) settings(expand func(string) string) npmrc {
	settings := npmrc{}
	var registries []string
	for scope, server := range rc.Scopes {
		if address := settings.route(scope, server.Address, expand); address != "" {
			server.addLogin(settings, loginPrefix(address, scope), expand)
			registries = append(registries, address)
		}
	}
	listed := map[string]bool{}
	for address, server := range rc.Servers {
		address = expand(address)
		server.addLogin(settings, loginPrefix(address, ""), expand)
		listed[keyAddress(address)] = true
		registries = append(registries, address)
	}
	inherit := func(address string) {
		if !listed[keyAddress(address)] {
			rc.Default.addLogin(settings, loginPrefix(address, ""), expand)
		}
	}
	for _, server := range rc.Scopes {
		if server.Address != "" && server.Token+server.Ident == "" {
			inherit(expand(server.Address))
		}
	}
	if address := settings.route("", rc.Default.Address, expand); address != "" {
		inherit(address)
		registries = append(registries, address)
	} else {
		rc.Default.addLogin(settings, "", expand)
	}
	rc.addNetwork(settings, registries, expand)
	return settings
}

func (s berryServer) addLogin(settings npmrc, prefix string, expand func(string) string) {
	ident := expand(s.Ident)
	if strings.Contains(ident, ":") { // else it is encoded already
		ident = base64.StdEncoding.EncodeToString([]byte(ident))
	}
	settings.set(prefix+"_auth", ident)
	settings.set(prefix+"_authToken", expand(s.Token))
}

// addNetwork applies the settings for a pattern of hosts to each of the registries that it matches.
func (rc berryrc) addNetwork(settings npmrc, registries []string, expand func(string) string) {
	rc.Network.addTLS(settings, "", expand)
	settings.set("http-proxy", expand(rc.Network.HTTPProxy))
	settings.set("https-proxy", expand(rc.Network.HTTPSProxy))
	settings.set("strict-ssl", strings.Replace(expand(rc.StrictSSL), "0", "false", 1))
	for pattern, network := range ecosystem.InOrder(rc.Hosts) {
		network.addTLS(settings, loginPrefix(pattern, ""), expand)
		settings.set("proxy for a host", network.HTTPProxy+network.HTTPSProxy)
		for _, registry := range registries {
			if u, err := url.Parse(keyAddress(registry)); err == nil && policy.Glob(pattern, u.Hostname()) {
				network.addTLS(settings, loginPrefix(u.Host, ""), expand)
			}
		}
	}
}

func (n berryNetwork) addTLS(settings npmrc, prefix string, expand func(string) string) {
	settings.set(prefix+"cafile", expand(cmp.Or(n.CA, n.OlderCA)))
	settings.set(prefix+"certfile", expand(n.Certificate))
	settings.set(prefix+"keyfile", expand(n.Key))
}
