package pypi

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
)

// configurePip returns pip's default index, if the user has chosen one.
func configurePip(config *ecosystem.Config) (index string) {
	settings := readPipFiles(config)
	setting := func(key string) string { return cmp.Or(os.Getenv("PIP_"+inVariable(key)), settings[key]) }
	const where = "your pip configuration"
	index = source(config, where, setting("index-url"))
	indexes := []string{index}
	for address := range strings.FieldsSeq(setting("extra-index-url")) {
		indexes = append(indexes, source(config, where, address))
	}
	config.Pooled = append(config.Pooled, indexes[1:]...)
	config.CAFiles = append(config.CAFiles, userPath(setting("cert")), os.Getenv("REQUESTS_CA_BUNDLE"), os.Getenv("CURL_CA_BUNDLE"))
	certify(config, "pip's client-cert", setting("client-cert"), indexes)
	config.Proxy.HTTPSProxy = cmp.Or(setting("proxy"), config.Proxy.HTTPSProxy)
	config.Proxy.HTTPProxy = cmp.Or(setting("proxy"), config.Proxy.HTTPProxy)

	if provider := setting("keyring-provider"); provider != "" && provider != "disabled" {
		notUsed(config, "pip's keyring-provider", noKeyring)
	}
	// For plain http the setting only permits what provgate does anyway.
	if setting("trusted-host") != "" && !strings.HasPrefix(index, "http:") {
		notUsed(config, "pip's trusted-host", noInsecure)
	}
	if setting("find-links") != "" {
		notUsed(config, "pip's find-links", onlyIndexes)
	}
	if isOn(setting("no-index")) {
		notUsed(config, "pip's no-index", onlyIndexes)
	}
	for _, variable := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if prefix := os.Getenv(variable); prefix != "" && filetree.Exists(filepath.Join(prefix, "pip.conf")) {
			notUsed(config, "the pip.conf in "+variable, "a project can write there; name it in PIP_CONFIG_FILE")
		}
	}
	return index
}

// readPipFiles guards all of pip's files, and merges those that pip would read.
func readPipFiles(config *ecosystem.Config) map[string]string {
	named := os.Getenv("PIP_CONFIG_FILE")
	own := []string{ecosystem.InHome(".pip/pip.conf"), ecosystem.InConfigHome("pip/pip.conf")}
	replacesOwn := named != "" && filetree.Exists(named)
	settings := map[string]string{}
	for _, file := range slices.Concat(systemFiles("pip/pip.conf"), []string{"/etc/pip.conf"}, own, []string{named}) {
		data := config.ReadGuarded(file, "@")
		if len(data) == 0 || named == os.DevNull || (replacesOwn && file != named && slices.Contains(own, file)) {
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
	return settings
}
