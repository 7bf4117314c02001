package pypi

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

// poetrySettings has each of Poetry's settings under the name of the variable that would set it, without POETRY_.
type poetrySettings map[string]string

// configurePoetry proposes no source: Poetry takes those from the project alone, and the rest from the user, by name.
func configurePoetry(config *ecosystem.Config) poetrySettings {
	settings := readPoetrySettings(config)
	for key, value := range ecosystem.InOrder(settings) {
		if name, found := between(key, "REPOSITORIES_", "_URL"); found {
			for _, base := range settings.repository(config, name) {
				if header := settings.login(name); header != "" {
					config.Authorize(base, header)
				}
			}
		}
		if name, found := between(key, "HTTP_BASIC_", "_USERNAME"); found && settings.inKeyring(name) {
			notUsed(config, "Poetry's keyring for "+indexName(name), noKeyring)
		}
		if name, found := between(key, "CERTIFICATES_", "_CLIENT_CERT"); found {
			certify(config, "Poetry's client-cert for "+indexName(name), value, settings.repository(config, name))
		} else if name, found := between(key, "CERTIFICATES_", "_CERT"); found && strings.EqualFold(value, "false") {
			notUsed(config, "Poetry's cert = false for "+indexName(name), noInsecure)
		} else if found {
			config.CAFiles = append(config.CAFiles, userPath(value))
		}
	}
	return settings
}

func readPoetrySettings(config *ecosystem.Config) poetrySettings {
	usual := ecosystem.InConfigHome("pypoetry")
	dir := userPath(cmp.Or(os.Getenv("POETRY_CONFIG_DIR"), usual))
	marks := []string{"@", "http-basic", "pypi-token"}
	settings := poetrySettings{}
	for _, name := range []string{"config.toml", "auth.toml"} {
		file := filepath.Join(dir, name)
		data := readOptional(config, file, marks...)
		if dir != usual {
			readOptional(config, filepath.Join(usual, name), marks...) // only to hide it
		}
		var table map[string]any
		if ecosystem.DecodeTOML(data, &table) != nil {
			notUsed(config, file, "it is not in TOML format") // the library's message might quote a password
		}
		settings.add("", table)
	}
	for _, variable := range os.Environ() {
		if setting, ours := strings.CutPrefix(variable, "POETRY_"); ours {
			key, value, _ := strings.Cut(setting, "=")
			settings[inVariable(key)] = value
		}
	}
	return settings
}

func (s poetrySettings) add(prefix string, table map[string]any) {
	for key, value := range ecosystem.InOrder(table) {
		switch value := value.(type) {
		case map[string]any:
			s.add(prefix+inVariable(key)+"_", value)
		case string:
			s[prefix+inVariable(key)] = value
		case bool:
			if !value {
				s[prefix+inVariable(key)] = "false"
			}
		}
	}
}

func (s poetrySettings) login(name string) string {
	key := "HTTP_BASIC_" + inVariable(name)
	return basic(s[key+"_USERNAME"], s[key+"_PASSWORD"])
}

// inKeyring reports whether Poetry would look for a login's password there.
func (s poetrySettings) inKeyring(name string) bool {
	_, hasPassword := s["HTTP_BASIC_"+inVariable(name)+"_PASSWORD"]
	return !hasPassword && isOn(cmp.Or(s["KEYRING_ENABLED"], "true"))
}

// repository returns the address that the user has given to a name, if there is one.
func (s poetrySettings) repository(config *ecosystem.Config, name string) []string {
	address := s["REPOSITORIES_"+name+"_URL"]
	if !ecosystem.IsWeb(address) {
		return nil
	}
	if _, err := policy.SourceURL(address); err != nil {
		notUsed(config, "Poetry's repository "+indexName(name), "its address is no URL")
		return nil
	}
	return []string{config.Source("your Poetry configuration", address)}
}

func between(text, prefix, suffix string) (string, bool) {
	text, starts := strings.CutPrefix(text, prefix)
	text, ends := strings.CutSuffix(text, suffix)
	return text, starts && ends
}
