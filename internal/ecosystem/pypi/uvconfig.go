package pypi

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
)

type uvIndex struct {
	Name, URL, Format, Authenticate string
	Default, Explicit               bool
	ProxyFor                        string `toml:"proxy-for"`
}

// uvSettings are those of a uv.toml, or of its table for uv pip.
type uvSettings struct {
	Index      []uvIndex
	URL        string   `toml:"index-url"`
	Extra      []string `toml:"extra-index-url"`
	FindLinks  []string `toml:"find-links"`
	NoIndex    bool     `toml:"no-index"`
	Keyring    string   `toml:"keyring-provider"`
	Insecure   []any    `toml:"allow-insecure-host"`
	HTTPProxy  string   `toml:"http-proxy"`
	HTTPSProxy string   `toml:"https-proxy"`
	NoProxy    []string `toml:"no-proxy"`
	Pip        *uvSettings
}

const inUVConfiguration = "your uv configuration"

// configureUV returns the default indexes that the user has chosen for uv, and for uv pip alone.
func configureUV(config *ecosystem.Config, lockedByUV bool) (index, pipIndex string) {
	files := readUVFiles(config)
	indexes := uvIndexesInVariables()
	for _, settings := range files {
		indexes = append(indexes, settings.indexes()...)
		settings.noteUnused(config)
	}
	index, bases := addUVIndexes(config, indexes)
	for _, settings := range files {
		if settings.Pip == nil || lockedByUV {
			continue
		}
		settings.Pip.noteUnused(config)
		pipIndex = cmp.Or(pipIndex, source(config, inUVConfiguration, settings.Pip.URL))
		for _, address := range settings.Pip.Extra {
			config.Pooled = append(config.Pooled, source(config, inUVConfiguration, address))
		}
	}
	if os.Getenv("UV_DEFAULT_INDEX") != "" || os.Getenv("UV_INDEX_URL") != "" {
		pipIndex = "" // a variable outranks every file
	}
	for _, settings := range slices.Backward(files) {
		config.Proxy.HTTPProxy = cmp.Or(settings.HTTPProxy, config.Proxy.HTTPProxy)
		config.Proxy.HTTPSProxy = cmp.Or(settings.HTTPSProxy, config.Proxy.HTTPSProxy)
		config.Proxy.NoProxy = cmp.Or(strings.Join(settings.NoProxy, ","), config.Proxy.NoProxy)
	}
	certify(config, "SSL_CLIENT_CERT", os.Getenv("SSL_CLIENT_CERT"), append(bases, pipIndex))
	readUVStore(config)
	noteUVVariables(config)
	return index, pipIndex
}

// readUVFiles guards all of uv's files, and returns those that uv would read, the most important first.
func readUVFiles(config *ecosystem.Config) (read []uvSettings) {
	named := os.Getenv("UV_CONFIG_FILE")
	own := ecosystem.InConfigHome("uv/uv.toml")
	for _, file := range slices.Concat([]string{named, own}, systemFiles("uv/uv.toml"), []string{"/etc/uv/uv.toml"}) {
		data := config.ReadGuarded(file, "@")
		discovered := named == "" && !isOn(os.Getenv("UV_NO_CONFIG")) && (file == own || !isOn(os.Getenv("UV_NO_SYSTEM_CONFIG")))
		if len(data) == 0 || (file != named && !discovered) {
			continue
		}
		var settings uvSettings
		config.Fail(file, ecosystem.DecodeTOML(data, &settings))
		read = append(read, settings)
	}
	return read
}

func uvIndexesInVariables() (indexes []uvIndex) {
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
	return indexes
}

func (s uvSettings) indexes() []uvIndex {
	indexes := append(slices.Clone(s.Index), uvIndex{URL: s.URL, Default: true})
	for _, address := range s.Extra {
		indexes = append(indexes, uvIndex{URL: address})
	}
	return slices.DeleteFunc(indexes, func(named uvIndex) bool { return named.URL == "" })
}

// addUVIndexes returns the default index, and the base URLs of all.
func addUVIndexes(config *ecosystem.Config, indexes []uvIndex) (index string, bases []string) {
	var inside []string
	for _, named := range indexes {
		base := source(config, inUVConfiguration, named.URL)
		bases = append(bases, base)
		authorize(config, base, uvLogin(named.Name))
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
	return index, bases
}

func uvLogin(name string) string {
	if name == "" {
		return ""
	}
	variable := "UV_INDEX_" + inVariable(name)
	return basic(os.Getenv(variable+"_USERNAME"), os.Getenv(variable+"_PASSWORD"))
}

// readUVStore takes what uv auth login has saved. Like a netrc file, that may be for any host that the user knows.
func readUVStore(config *ecosystem.Config) {
	dataHome := cmp.Or(os.Getenv("XDG_DATA_HOME"), ecosystem.InHome(".local/share"))
	file := userPath(filepath.Join(dataHome, "uv/credentials/credentials.toml"))
	if dir := os.Getenv("UV_CREDENTIALS_DIR"); dir != "" {
		readOptional(config, file, anyContent) // only to hide it
		file = userPath(filepath.Join(dir, "credentials.toml"))
	}
	var store struct {
		Credential []struct{ Service, Scheme, Username, Password, Token string }
	}
	if ecosystem.DecodeTOML(readOptional(config, file, anyContent), &store) != nil {
		notUsed(config, file, "it is not in the format of uv auth") // the library's message might quote a password
		return
	}
	for _, saved := range store.Credential {
		service, err := policy.SourceURL(saved.Service)
		if err != nil {
			continue
		}
		_, prefix, _ := strings.Cut(service, ":")
		config.Logins[prefix+"/"] = ecosystem.Basic(saved.Username, saved.Password)
		if saved.Scheme == "bearer" {
			config.Logins[prefix+"/"] = "Bearer " + saved.Token
		}
	}
}

const (
	noProxyIndex = "to take every package from a proxy, make it the default index"
	noService    = "provgate signs in to no service; put a login for the index in .netrc"
)

func (s uvSettings) noteUnused(config *ecosystem.Config) {
	if s.Keyring == "subprocess" {
		notUsed(config, "uv's keyring-provider", noKeyring)
	}
	if len(s.Insecure) > 0 {
		notUsed(config, "uv's allow-insecure-host", noInsecure)
	}
	if len(s.FindLinks) > 0 {
		notUsed(config, "uv's find-links", onlyIndexes)
	}
	if s.NoIndex {
		notUsed(config, "uv's no-index", onlyIndexes)
	}
	for _, named := range s.Index {
		if named.Format == "flat" {
			notUsed(config, `uv's format = "flat"`, "every index is asked for one page a name")
		}
		if named.ProxyFor != "" {
			notUsed(config, "uv's proxy-for", noProxyIndex)
		}
	}
}

var unusedUVVariables = map[string]string{
	"UV_INSECURE_HOST": noInsecure, "UV_FIND_LINKS": onlyIndexes, "UV_PROXY_INDEX": noProxyIndex, "UV_DEFAULT_INDEX_IS_PROXY": noProxyIndex,
	"PYX_API_KEY": noService, "PYX_AUTH_TOKEN": noService, "UV_API_KEY": noService, "UV_AUTH_TOKEN": noService,
	"UV_S3_ENDPOINT_URL": noService, "UV_GCS_ENDPOINT_URL": noService, "UV_AZURE_ENDPOINT_URL": noService,
}

func noteUVVariables(config *ecosystem.Config) {
	for variable, reason := range ecosystem.InOrder(unusedUVVariables) {
		if os.Getenv(variable) != "" {
			notUsed(config, variable, reason)
		}
	}
	if os.Getenv("UV_KEYRING_PROVIDER") == "subprocess" {
		notUsed(config, "UV_KEYRING_PROVIDER", noKeyring)
	}
	if strings.Contains(os.Getenv("UV_PREVIEW_FEATURES"), "native-auth") {
		notUsed(config, "uv's native-auth", noKeyring)
	}
}
