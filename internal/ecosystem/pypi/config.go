package pypi

import (
	"cmp"
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/git-pkgs/purl"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/text"
)

func publicIndex() string { return purl.DefaultRegistry("pypi") + "/simple" }

// Configure reads pip's, uv's and Poetry's settings. Where they differ, the lockfile's own tool decides.
func (Ecosystem) Configure(dir string) (*ecosystem.Config, error) {
	config := ecosystem.NewConfig(publicIndex())
	config.Also = []string{purl.DefaultRegistry("pypi") + "/pypi"}
	anyProxy := cmp.Or(os.Getenv("all_proxy"), os.Getenv("ALL_PROXY"))
	config.Proxy.HTTPProxy = cmp.Or(config.Proxy.HTTPProxy, anyProxy)
	config.Proxy.HTTPSProxy = cmp.Or(config.Proxy.HTTPSProxy, anyProxy)
	nameIndexes(config, dir)

	lockedByUV := filetree.Exists(filepath.Join(dir, uvLock))
	pip := configurePip(config)
	uv, uvPip := configureUV(config, lockedByUV)
	poetry := configurePoetry(config)
	config.User[ecosystem.EveryName] = cmp.Or(pip, uvPip, uv, config.Public)
	if lockedByUV {
		config.User[ecosystem.EveryName] = cmp.Or(uv, pip, config.Public)
	}
	config.Also = append(config.Also, pip, uv, uvPip)
	deferToUser(config, dir)

	lockedByPoetry := !lockedByUV && filetree.Exists(filepath.Join(dir, poetryLock))
	config.LoginByName = func(name string) string {
		// A source that was granted with no name is called after its host, and acme.test must not get the login for acme-test.
		if !ecosystem.Only(name, "-_") {
			return ""
		}
		if lockedByPoetry {
			return cmp.Or(poetry.login(name), uvLogin(name))
		}
		return cmp.Or(uvLogin(name), poetry.login(name))
	}
	config.Netrc(ecosystem.UserNetrc())
	return config, nil
}

// source returns the base URL of one of the user's indexes, and keeps any login in its address.
func source(config *ecosystem.Config, where, address string) string {
	if address == "" {
		return ""
	}
	index := config.Source(where, strings.TrimSpace(address))
	authorize(config, index, "")
	return index
}

// authorize lets an index's login cover its host, as pip does: its files lie beside it, not below.
// Where a host has several indexes, each keeps its own login for what lies nearest. One in the address outranks header.
func authorize(config *ecosystem.Config, index, header string) {
	_, prefix, _ := strings.Cut(index, ":")
	header = cmp.Or(config.Credentials[prefix+"/"], header)
	if index == "" || header == "" {
		return
	}
	config.Authorize(index, header)
	config.Authorize(strings.TrimSuffix(strings.TrimSuffix(index, "/simple"), "/+simple"), header)
	config.Authorize(ecosystem.Origin(index), header)
}

// basic allows either part to be empty, since indexes take a token in either place.
func basic(user, password string) string {
	if user == "" && password == "" {
		return ""
	}
	return ecosystem.Basic(user, password)
}

// certify presents the certificate and key in a file to the hosts of the user's own indexes.
func certify(config *ecosystem.Config, setting, file string, indexes []string) {
	if file == "" {
		return
	}
	pem := readOptional(config, userPath(file), anyContent)
	if _, err := tls.X509KeyPair(pem, pem); err != nil {
		notUsed(config, setting, "its file must hold a certificate and a key with no passphrase")
		return
	}
	var origins []string
	for _, index := range indexes {
		if index != "" {
			origins = append(origins, ecosystem.Origin(index))
			config.Certify(setting, ecosystem.Origin(index), pem, pem)
		}
	}
	if len(origins) == 0 {
		notUsed(config, setting, "it goes only to an index whose address is in that tool's own configuration")
	}
}

// readOptional returns a file that chooses no source, so that a fault in it blocks nothing. With any of the marks, it is hidden.
func readOptional(config *ecosystem.Config, file string, marks ...string) []byte {
	data, err := os.ReadFile(file)
	if err != nil && filetree.Exists(file) {
		notUsed(config, file, "it cannot be read")
	}
	data = text.UTF8(data)
	if len(data) > 0 && slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(string(data), mark) }) {
		config.Secrets[file] = nil
	}
	return data
}

// anyContent is the mark that every file has.
const anyContent = ""

// userPath expands ~, as the clients do in their settings.
func userPath(file string) string {
	if rest, inHome := strings.CutPrefix(file, "~/"); inHome {
		return ecosystem.InHome(rest)
	}
	if absolute, err := filepath.Abs(file); file != "" && err == nil {
		return absolute
	}
	return file
}

// systemFiles returns a file's places in the machine's configuration folders, the most important first.
func systemFiles(name string) (files []string) {
	for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("XDG_CONFIG_DIRS"), "/etc/xdg")) {
		if filepath.IsAbs(dir) {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files
}

func isOn(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value))
}

// The reasons that several clients' settings share.
const (
	noKeyring   = "provgate asks no keyring; put the login in .netrc or in a variable"
	noInsecure  = "certificates are always checked; name the index's CA in SSL_CERT_FILE"
	onlyIndexes = "packages come only from indexes"
)

func notUsed(config *ecosystem.Config, setting, reason string) {
	config.Notes = ecosystem.AppendNew(config.Notes, setting+" was seen and not used: "+reason)
}
