package npm

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/git-pkgs/purl"
	"gopkg.in/ini.v1"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

// preferences are the user's settings that change what npm writes or prints, and hold no secret.
var preferences = []string{
	"omit-lockfile-registry-resolved", "lockfile-version", "format-package-lock", "package-lock",
	"save", "save-exact", "save-prefix", "legacy-peer-deps", "strict-peer-deps", "install-strategy", "install-links",
	"prefer-dedupe", "engine-strict", "before", "min-release-age", "ignore-scripts", "fund", "loglevel", "progress",
}

type npmrc map[string]string

// Configure layers npm's configuration as npm does: environment, user, global.
// The project's file only says what the project wishes for.
func (Ecosystem) Configure(dir string) (*ecosystem.Config, error) {
	config := ecosystem.NewConfig(purl.DefaultRegistry("npm"))
	user := npmrc{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if len(name) > 11 && strings.EqualFold(name[:11], "npm_config_") && value != "" {
			if name = name[11:]; !strings.HasPrefix(name, "//") {
				name = strings.ToLower(name[:1] + strings.ReplaceAll(name[1:], "_", "-"))
			}
			user[name] = value
		}
	}
	home, _ := os.UserHomeDir() // without one there is no user file
	for _, locate := range []func() string{
		func() string { return cmp.Or(user["userconfig"], filepath.Join("/", home, ".npmrc")) },
		func() string { return cmp.Or(user["globalconfig"], filepath.Join(user.prefix(), "etc", "npmrc")) },
	} {
		file := locate()
		data, err := os.ReadFile(file)
		layer, err := readNpmrc(file, data, err, config)
		if err != nil {
			return nil, err
		}
		for key, value := range layer {
			if _, set := user[key]; !set {
				user[key] = expand(value, home)
			}
		}
	}
	config.ProjectFile = ".npmrc"
	config.Project, config.Err = projectSources(filepath.Join(dir, config.ProjectFile), config)

	user["registry"] = cmp.Or(user["registry"], config.Public)
	var err error
	if config.User, err = user.sources(); err != nil {
		return nil, fmt.Errorf("your npm configuration: %w", err)
	}
	for _, key := range preferences {
		if value, ok := user[key]; ok {
			config.Settings[key] = value
		}
	}
	config.Credentials = user.credentials()
	configureManagers(config, dir)
	config.Proxy.HTTPSProxy = cmp.Or(user.address("https-proxy"), user.address("proxy"), config.Proxy.HTTPSProxy)
	config.Proxy.HTTPProxy = cmp.Or(user.address("proxy"), user.address("https-proxy"), config.Proxy.HTTPProxy)
	config.Proxy.NoProxy = cmp.Or(user["noproxy"], config.Proxy.NoProxy)
	config.CAs = []byte(user["ca"])
	config.CAFiles = []string{user["cafile"], os.Getenv("NODE_EXTRA_CA_CERTS")}
	return config, nil
}

func projectSources(file string, config *ecosystem.Config) (map[string]string, error) {
	data, err := readProjectNpmrc(file)
	project, err := readNpmrc(file, data, err, config)
	if err != nil {
		return nil, err
	}
	// Variables stay as they are: a refusal quotes the address, and the project chooses which to name.
	sources, err := project.sources()
	if err != nil {
		return nil, fmt.Errorf("the project's .npmrc: %w", err)
	}
	return sources, nil
}

// readProjectNpmrc follows a link out of its folder only to another .npmrc, such as a monorepo's.
// Any other file could be a secret, and a refusal quotes what it reads.
func readProjectNpmrc(file string) ([]byte, error) {
	real, err := filepath.EvalSymlinks(file)
	if err != nil {
		return nil, err
	}
	dir, _ := filepath.EvalSymlinks(filepath.Dir(file))
	if !strings.HasPrefix(real, dir+"/") && filepath.Base(real) != ".npmrc" {
		return nil, fmt.Errorf("it is a link to %s, which is neither in its folder nor an .npmrc", real)
	}
	return ecosystem.ReadProjectFile(filepath.Dir(real), filepath.Base(real), maxPackageJSON)
}

// readNpmrc parses a file that may be absent, and notes it in config if it holds credentials.
func readNpmrc(file string, data []byte, readErr error, config *ecosystem.Config) (npmrc, error) {
	if errors.Is(readErr, fs.ErrNotExist) {
		return npmrc{}, nil
	}
	if readErr != nil {
		return nil, fmt.Errorf("reading %s: %w", file, readErr)
	}
	parsed, err := ini.LoadSources(ini.LoadOptions{
		KeyValueDelimiters: "=", AllowBooleanKeys: true, AllowShadows: true, IgnoreContinuation: true,
		SkipUnrecognizableLines: true, PreserveSurroundedQuote: true, IgnoreInlineComment: true,
	}, bytes.ReplaceAll(data, []byte("\r"), []byte("\n")))
	if err != nil {
		return nil, fmt.Errorf("%s is not in ini format", file) // the library's message quotes the line
	}
	settings := npmrc{}
	harmless := strings.Builder{}
	secret := false
	for _, key := range parsed.Section("").Keys() {
		name, isList := strings.CutSuffix(key.Name(), "[]")
		var values []string
		for _, raw := range key.ValueWithShadows() {
			values = append(values, unquote(raw))
			if isSecret(name, unquote(raw)) {
				secret = true
			} else {
				fmt.Fprintf(&harmless, "%s=%s\n", key.Name(), raw)
			}
		}
		if !isList && len(values) > 1 {
			values = values[len(values)-1:]
		}
		settings[name] = strings.Join(values, "\n")
	}
	if secret {
		config.Secrets[file] = []byte(harmless.String())
	}
	return settings, nil
}

func unquote(raw string) string {
	if text, err := strconv.Unquote(raw); err == nil && raw[0] == '"' {
		return text
	}
	if end := strings.IndexAny(raw, ";#"); end >= 0 && raw[0] != '\'' {
		raw = strings.TrimSpace(raw[:end])
	}
	return strings.Trim(raw, `"'`)
}

// isSecret spares a reference to a variable, which the sandbox does not have.
func isSecret(key, value string) bool {
	key = key[strings.LastIndex(key, ":")+1:]
	literal := strings.TrimSpace(variable.ReplaceAllString(value, "")) != ""
	return (literal && slices.Contains([]string{"_authToken", "_auth", "_password", "key"}, key)) ||
		ecosystem.WithoutCredentials(value) != value
}

var variable = regexp.MustCompile(`\$\{([^${}?]+)\??\}`)

func expand(value, home string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		value = filepath.Join(home, rest)
	}
	return variable.ReplaceAllStringFunc(value, func(reference string) string {
		return os.Getenv(variable.FindStringSubmatch(reference)[1])
	})
}

// prefix is npm's global prefix: by default, the folder above node's.
func (rc npmrc) prefix() string {
	return cmp.Or(rc["prefix"], os.Getenv("PREFIX"), filepath.Join("/", ecosystem.Program("node"), "..", ".."))
}

func (rc npmrc) address(key string) string {
	if value := rc[key]; value != "false" && value != "null" {
		return value
	}
	return ""
}

// sources maps "*" and "@scope/*" to registries.
func (rc npmrc) sources() (map[string]string, error) {
	sources := map[string]string{}
	for key, value := range rc {
		pattern := "*"
		if scope, ok := strings.CutSuffix(key, ":registry"); ok && strings.HasPrefix(scope, "@") {
			pattern = scope + "/*"
		} else if key != "registry" {
			continue
		}
		if variable.MatchString(value) {
			sources[pattern] = value
			continue
		}
		source, err := policy.SourceURL(value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		sources[pattern] = source
	}
	return sources, nil
}

func (rc npmrc) credentials() map[string]string {
	headers := map[string]string{}
	set := func(address, header string) {
		host, rest, _ := strings.Cut(strings.TrimPrefix(address, "//"), "/")
		headers[strings.TrimSuffix("//"+strings.TrimSuffix(strings.ToLower(host), ":443")+"/"+rest, "/")+"/"] = header
	}
	// In rising order of precedence.
	for _, kind := range []string{"registry", "_password", "_auth", "_authToken"} {
		for key, value := range ecosystem.InOrder(rc) {
			address, ok := strings.CutSuffix(key, ":"+kind)
			switch {
			case kind == "registry":
				if u, err := url.Parse(value); err == nil && u.User != nil && strings.HasSuffix(key, kind) {
					password, _ := u.User.Password()
					set(u.Host+u.Path, ecosystem.Basic(u.User.Username(), password))
				}
			case !ok || value == "":
			case kind == "_password":
				password, _ := base64.StdEncoding.DecodeString(value) // a wrong one is the registry's to deny
				set(address, ecosystem.Basic(rc[address+":username"], string(password)))
			case kind == "_auth":
				set(address, "Basic "+value)
			default:
				set(address, "Bearer "+value)
			}
		}
	}
	return headers
}
