package npm

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// loginKeys make up a login. Each follows an address, as in //npm.acme.test/:_authToken.
var loginKeys = []string{"_authToken", "_auth", "_password", "username"}

// unusedKeys are the settings that provgate sees and does not follow, with the reason.
var unusedKeys = map[string]string{
	"tokenHelper":      "provgate runs no program to get a login; set _authToken to a variable that holds its output",
	"local-address":    "the system chooses the address to connect from",
	"namedRegistries":  "a name has one source; give it a scope or a stated owner",
	"globalPnpmfile":   "provgate runs no hook that could choose a registry",
	"pnprServer":       "packages are asked of their sources",
	"_authToken":       noAddress,
	"_auth":            noAddress,
	"_password":        noAddress,
	"proxy for a host": "set one proxy, and list the other hosts in NO_PROXY",
}

const noAddress = "no registry is named beside it; write it after the registry's address, as in //HOST/:_authToken"

// splitKey returns the address that a key is for, if it has one, and the setting's name.
func splitKey(key string) (address, name string) {
	at := strings.LastIndex(key, ":")
	return key[:max(at, 0)], key[at+1:]
}

// keyAddress returns a registry's address as keys have it, and as upstream.Access does.
func keyAddress(registry string) string {
	_, place, _ := strings.Cut(ecosystem.WithoutUser(registry), "//")
	host, path, _ := strings.Cut(cmp.Or(place, registry), "/")
	return strings.TrimRight("//"+strings.TrimSuffix(strings.ToLower(host), ":443")+"/"+path, "/") + "/"
}

// bindLogin gives a login that has no address to one registry, so that it cannot follow another file's choice.
func (rc npmrc) bindLogin(registry string) {
	prefix := loginPrefix(registry, "")
	hasOne := rc[prefix+"_authToken"]+rc[prefix+"_auth"]+rc[prefix+"_password"] != ""
	for _, name := range loginKeys {
		if !hasOne {
			rc.set(prefix+name, rc[name])
		}
		delete(rc, name)
	}
}

func (rc npmrc) bindToOwnRegistry() {
	if rc["registry"] != "" {
		rc.bindLogin(rc["registry"])
	}
}

// configureAccess takes logins, certificates and proxies from layers, of which the first is the strongest.
func configureAccess(config *ecosystem.Config, layers []layer) {
	merged := npmrc{}
	config.CAFiles = []string{os.Getenv("NODE_EXTRA_CA_CERTS")}
	for _, l := range layers {
		fill(config.Credentials, l.credentials(config.User))
		fill(merged, l.npmrc)
		for key, value := range ecosystem.InOrder(l.npmrc) {
			l.takeTLS(config, key, value)
			l.noteUnused(config, key, value)
		}
	}
	proxy := &config.Proxy
	proxy.HTTPSProxy = cmp.Or(merged.address("https-proxy"), merged.address("proxy"), proxy.HTTPSProxy)
	proxy.HTTPProxy = cmp.Or(merged.address("http-proxy"), merged.address("proxy"), merged.address("https-proxy"), proxy.HTTPProxy)
	proxy.NoProxy = strings.ReplaceAll(cmp.Or(merged["no-proxy"], merged["noproxy"], proxy.NoProxy), "\n", ",")
}

// credentials returns the Authorization header for each address. sources are the user's.
func (rc npmrc) credentials(sources map[string]string) map[string]string {
	headers := map[string]string{}
	ofScopes := map[string]string{}
	// In rising order of precedence.
	for _, kind := range []string{"registry", "_password", "_auth", "_authToken"} {
		for key, value := range ecosystem.InOrder(rc) {
			address, name := splitKey(key)
			if name != kind || value == "" {
				continue
			}
			address, header := rc.login(address, name, value)
			registry, scope, forScope := strings.Cut(address, ":@")
			if header == "" || !strings.HasPrefix(address, "//") {
				continue
			}
			base := keyAddress(registry)
			if !forScope {
				headers[base] = header
				continue
			}
			// A scope's documents, its tarballs, and its tarballs as GitHub lays them out.
			for _, path := range []string{"@" + scope + "%2f", "@" + scope + "/", "download/@" + scope + "/"} {
				headers[base+path] = header
			}
			if keyAddress(sources["@"+scope+"/*"]) == base {
				ofScopes[base] = header
			}
		}
	}
	fill(headers, ofScopes) // for tarballs under any other path
	return headers
}

// login returns the header that one setting makes, and the address that it is for.
func (rc npmrc) login(address, name, value string) (_, header string) {
	switch name {
	case "registry":
		u, err := url.Parse(value)
		if err != nil || u.User == nil {
			return "", ""
		}
		password, _ := u.User.Password()
		return keyAddress(value), ecosystem.Basic(u.User.Username(), password)
	case "_password":
		password, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "=")) // a wrong one is the registry's to deny
		return address, ecosystem.Basic(rc[address+":username"], string(password))
	case "_auth":
		return address, "Basic " + value
	}
	return address, "Bearer " + value
}

// takeTLS adds the CA or the client certificate of a setting. A certificate with no address is for the user's own sources.
func (l layer) takeTLS(config *ecosystem.Config, key, value string) {
	address, name := splitKey(key)
	switch name {
	case "ca":
		config.CAs = append(config.CAs, inlinePEM(value)...)
	case "cafile":
		config.CAFiles = append(config.CAFiles, value)
	case "cert", "certfile":
		if l.address(key) == "" {
			return
		}
		certificate := inlinePEM(value)
		if name == "certfile" {
			certificate = config.ReadFile(value)
		}
		prefix := strings.TrimSuffix(key, name)
		private := inlinePEM(l.npmrc[prefix+"key"])
		if file := l.npmrc[prefix+"keyfile"]; file != "" {
			private = config.ReadSecret(file)
		}
		if len(certificate) == 0 || len(private) == 0 {
			note(config, "a client certificate in %s is not used: it or its key is missing", l.where)
			return
		}
		registries := []string{address}
		if address == "" {
			registries = slices.Collect(maps.Values(config.User))
		}
		for _, registry := range registries {
			config.Certify("the client certificate in "+l.where, "https:"+strings.TrimSuffix(keyAddress(registry), "/"), certificate, private)
		}
	}
}

// inlinePEM restores the line ends that a setting of one line spells out.
func inlinePEM(value string) []byte {
	if value == "" {
		return nil
	}
	return []byte(strings.ReplaceAll(value, `\n`, "\n") + "\n")
}

func (l layer) noteUnused(config *ecosystem.Config, key, value string) {
	address, name := splitKey(key)
	reason := unusedKeys[name]
	switch {
	case name == "strict-ssl" && value == "false":
		note(config, "%s turns certificate checks off, and provgate checks them all the same; name the registry's CA instead", l.where)
	case reason != "" && value != "" && (reason != noAddress || !strings.HasPrefix(address, "//")):
		note(config, "%s in %s is not used: %s", name, l.where, reason)
	}
}

// noteUnusedAccess says so if one of the project's files would decide how a registry is reached.
func (rc npmrc) noteUnusedAccess(config *ecosystem.Config, file string) {
	others := []string{"tokenHelper", "ca", "cafile", "cert", "certfile", "proxy", "http-proxy", "https-proxy"}
	for key, value := range rc {
		if _, name := splitKey(key); value != "" && (slices.Contains(loginKeys, name) || slices.Contains(others, name)) {
			note(config, "the logins, certificates and proxies in the project's %s are not used; only your own configuration's are", file)
		}
	}
}

func note(config *ecosystem.Config, format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(config.Notes, line) {
		config.Notes = append(config.Notes, line)
	}
}
