package pypi

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/git-pkgs/purl"
	"gopkg.in/ini.v1"

	"github.com/provgate/provgate/internal/ecosystem"
)

func publicIndex() string { return purl.DefaultRegistry("pypi") + "/simple" }

// Configure reads pip's and uv's settings. Where they name different indexes, the lockfile's own tool decides.
func (Ecosystem) Configure(dir string) (*ecosystem.Config, error) {
	config := ecosystem.NewConfig(publicIndex())
	config.Also = []string{purl.DefaultRegistry("pypi") + "/pypi"}
	pip := configurePip(config)
	uv := configureUV(config)
	if _, err := os.Lstat(filepath.Join(dir, uvLock)); err == nil {
		pip, uv = uv, pip
	}
	config.User[ecosystem.EveryName] = cmp.Or(pip, uv, config.Public)
	config.Also = append(config.Also, pip, uv)
	config.Netrc(ecosystem.UserNetrc())
	return config, nil
}

func configurePip(config *ecosystem.Config) (index string) {
	files := []string{"/etc/xdg/pip/pip.conf", "/etc/pip.conf", ecosystem.InHome(".pip/pip.conf"), ecosystem.InConfigHome("pip/pip.conf")}
	if named := os.Getenv("PIP_CONFIG_FILE"); named == os.DevNull {
		files = nil
	} else if named != "" {
		files = append(files, named)
	}
	settings := map[string]string{}
	for _, file := range files {
		data := config.ReadGuarded(file, "@")
		if len(data) == 0 {
			continue
		}
		parsed, err := ini.LoadSources(ini.LoadOptions{AllowPythonMultilineValues: true, InsensitiveKeys: true, IgnoreInlineComment: true}, data)
		if err != nil {
			config.Fail(file, errors.New("it is not in ini format")) // the library's message quotes the line
			continue
		}
		for _, section := range []string{"global", "install"} {
			for key, value := range parsed.Section(section).KeysHash() {
				settings[strings.ReplaceAll(key, "_", "-")] = value
			}
		}
	}
	setting := func(key string) string {
		return cmp.Or(os.Getenv("PIP_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))), settings[key])
	}
	const where = "your pip configuration"
	for address := range strings.FieldsSeq(setting("extra-index-url")) {
		config.Pooled = append(config.Pooled, source(config, where, address))
	}
	config.CAFiles = []string{setting("cert"), os.Getenv("REQUESTS_CA_BUNDLE")}
	config.Proxy.HTTPSProxy = cmp.Or(setting("proxy"), config.Proxy.HTTPSProxy)
	config.Proxy.HTTPProxy = cmp.Or(setting("proxy"), config.Proxy.HTTPProxy)
	return source(config, where, setting("index-url"))
}

// source lets an index's credentials cover its host, as pip does: its files lie beside it, not below.
func source(config *ecosystem.Config, where, address string) string {
	if address == "" {
		return ""
	}
	index := config.Source(where, strings.TrimSpace(address))
	if _, prefix, _ := strings.Cut(index, ":"); config.Credentials[prefix+"/"] != "" {
		config.Authorize(ecosystem.Origin(index), config.Credentials[prefix+"/"])
	}
	return index
}

type uvIndex struct {
	Name, URL         string
	Default, Explicit bool
}

func configureUV(config *ecosystem.Config) (index string) {
	var indexes []uvIndex
	for _, variable := range []string{"UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"} {
		for word := range strings.FieldsSeq(os.Getenv(variable)) {
			named := uvIndex{URL: word, Default: variable == "UV_DEFAULT_INDEX" || variable == "UV_INDEX_URL"}
			if name, address, found := strings.Cut(word, "="); found && validName(name) {
				named.Name = name
				named.URL = address
			}
			indexes = append(indexes, named)
		}
	}
	for _, file := range []string{cmp.Or(os.Getenv("UV_CONFIG_FILE"), ecosystem.InConfigHome("uv/uv.toml")), "/etc/uv/uv.toml"} {
		var settings struct {
			Index []uvIndex
			URL   string   `toml:"index-url"`
			Extra []string `toml:"extra-index-url"`
		}
		config.Fail(file, ecosystem.DecodeTOML(config.ReadGuarded(file, "@"), &settings))
		indexes = append(append(indexes, settings.Index...), uvIndex{URL: settings.URL, Default: true})
		for _, address := range settings.Extra {
			indexes = append(indexes, uvIndex{URL: address})
		}
	}
	var inside []string
	for _, named := range slices.DeleteFunc(indexes, func(named uvIndex) bool { return named.URL == "" }) {
		base := source(config, "your uv configuration", named.URL)
		variable := "UV_INDEX_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(named.Name))
		if password := os.Getenv(variable + "_PASSWORD"); password != "" {
			config.Authorize(ecosystem.Origin(base), ecosystem.Basic(os.Getenv(variable+"_USERNAME"), password))
		}
		if named.Default {
			index = cmp.Or(index, base)
			continue
		}
		if !named.Explicit {
			config.Pooled = append(config.Pooled, base)
		}
		config.Named = append(config.Named, base)
		inside = append(inside, strings.TrimPrefix(named.Name+"="+base, "="))
	}
	// uv writes these into its lockfile, so it gets the same ones inside.
	config.Settings["UV_DEFAULT_INDEX"] = index
	config.Settings["UV_INDEX"] = strings.Join(inside, " ")
	return index
}
