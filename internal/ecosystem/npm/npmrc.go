package npm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/git-pkgs/purl"
	"gopkg.in/ini.v1"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
)

// preferences are the user's settings that change what npm writes or prints, and hold no secret.
var preferences = []string{
	"omit-lockfile-registry-resolved", "lockfile-version", "format-package-lock", "package-lock",
	"save", "save-exact", "save-prefix", "legacy-peer-deps", "strict-peer-deps", "install-strategy", "install-links",
	"prefer-dedupe", "engine-strict", "before", "min-release-age", "ignore-scripts", "fund", "loglevel", "progress",
	"allow-remote", "allow-git", "allow-file", "allow-directory",
}

// An npmrc holds settings under npm's names for them. Those of the other managers are translated into one.
type npmrc map[string]string

// A layer is the settings of one place in the user's configuration.
type layer struct {
	where string
	npmrc
	// weak says that npm's own settings outrank it.
	weak bool
}

// Configure layers the user's configuration as the project's package manager does.
// The project's files only say what the project wishes for.
func (Ecosystem) Configure(dir string) (*ecosystem.Config, error) {
	config := ecosystem.NewConfig(purl.DefaultRegistry("npm"))
	config.ProjectFile = ".npmrc"
	config.Project, config.Err = projectSources(filepath.Join(dir, config.ProjectFile), config)
	user, err := npmSettings(config)
	if err != nil {
		return nil, err
	}
	for _, key := range preferences {
		if value, ok := user.npmrc[key]; ok {
			config.Settings[key] = value
		}
	}
	layers := withManagers(config, dir, user)
	config.User = map[string]string{}
	for _, l := range layers {
		sources, err := l.sources()
		config.Fail(l.where, err)
		fill(config.User, sources)
	}
	fill(config.User, map[string]string{ecosystem.EveryName: config.Public})
	configureAccess(config, layers)
	return config, nil
}

// fill adds what a stronger layer has not set.
func fill(stronger, weaker map[string]string) {
	for key, value := range weaker {
		if _, set := stronger[key]; !set {
			stronger[key] = value
		}
	}
}

// npmSettings merges the environment, the user's file and the global one, as npm does.
func npmSettings(config *ecosystem.Config) (layer, error) {
	user := layer{where: "your npm configuration", npmrc: variablesAfter("npm_config_")}
	user.bindToOwnRegistry()
	for _, locate := range []func() string{
		func() string { return cmp.Or(user.npmrc["userconfig"], ecosystem.InHome(".npmrc")) },
		func() string { return cmp.Or(user.npmrc["globalconfig"], filepath.Join(user.prefix(), "etc", "npmrc")) },
	} {
		file := locate()
		data, err := os.ReadFile(file)
		written, err := readNpmrc(file, data, err, config)
		if err != nil {
			return user, err
		}
		fill(user.npmrc, written.expanded(file))
	}
	if registry, set := user.npmrc["registry"]; set && registry == "" {
		config.Fail(user.where, errors.New("its registry is a variable that is not set"))
		delete(user.npmrc, "registry")
	}
	if _, err := user.sources(); err != nil {
		return user, fmt.Errorf("%s: %w", user.where, err)
	}
	return user, nil
}

// variablesAfter returns the settings in the variables that have a prefix, in either case.
func variablesAfter(prefix string) npmrc {
	settings := npmrc{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) || value == "" {
			continue
		}
		name = name[len(prefix):]
		if !strings.HasPrefix(name, "//") {
			name = strings.ToLower(name[:1] + strings.ReplaceAll(name[1:], "_", "-"))
		}
		settings[strings.Replace(name, "_authtoken", "_authToken", 1)] = value
	}
	return settings
}

func projectSources(file string, config *ecosystem.Config) (map[string]string, error) {
	data, err := readProjectNpmrc(file)
	project, err := readNpmrc(file, data, err, config)
	if err != nil {
		return nil, err
	}
	project.noteUnusedAccess(config, ".npmrc")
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
	return ecosystem.ReadProjectFile(filepath.Dir(real), filepath.Base(real), ecosystem.MaxDeclaring)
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
	}, plainText(data))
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

// plainText returns a file as UTF-8 with LF line ends.
func plainText(data []byte) []byte { return text.Unix(text.UTF8(data)) }

func unquote(raw string) string {
	if value, err := strconv.Unquote(raw); err == nil && raw[0] == '"' {
		return value
	}
	if end := strings.IndexAny(raw, ";#"); end >= 0 && raw[0] != '\'' {
		raw = strings.TrimSpace(raw[:end])
	}
	return strings.Trim(raw, `"'`)
}

// isSecret spares a reference to a variable, which the sandbox does not have.
func isSecret(key, value string) bool {
	key = key[strings.LastIndex(key, ":")+1:]
	literal := strings.TrimSpace(variable().ReplaceAllString(value, "$3")) != ""
	return (literal && slices.Contains([]string{"_authToken", "_auth", "_password", "key"}, key)) ||
		ecosystem.WithoutCredentials(value) != value
}

// variable matches ${NAME}, npm's ${NAME?}, and the ${NAME-fallback} and ${NAME:-fallback} of pnpm and berry.
var variable = text.Pattern(`\$\{([^${}?:-]+)(\?|:?-([^${}]*))?\}`)

func withVariables(value string) string {
	return variable().ReplaceAllStringFunc(value, func(reference string) string {
		parts := variable().FindStringSubmatch(reference)
		if value, set := os.LookupEnv(parts[1]); value != "" || (set && !strings.HasPrefix(parts[2], ":")) {
			return value
		}
		return parts[3]
	})
}

// expanded returns what one of the user's files means, with variables and paths resolved.
func (rc npmrc) expanded(file string) npmrc {
	settings := npmrc{}
	for key, written := range rc {
		value := withVariables(written)
		if rest, ok := strings.CutPrefix(value, "~/"); ok {
			value = ecosystem.InHome(rest)
		}
		_, name := splitKey(key)
		switch {
		case name == "certfile" || name == "keyfile":
			value = besideFile(file, value)
		case key == "registry" && value == "" && (written == "" || strings.HasSuffix(written, "?}")):
			continue // any other empty address is an error, or private names would go to the public registry
		}
		settings[withVariables(key)] = value
	}
	settings.bindToOwnRegistry()
	return settings
}

// besideFile resolves a path from the file that names it, so that the current folder has no say.
func besideFile(file, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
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
		if strings.Contains(value, "${") {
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
