package npm

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// secretMarks show that a line has a credential, once its spaces are removed.
var secretMarks = []string{
	"npmAuth", "_authToken", "authToken:", ":_auth", ":_password", "token=", "password=", "PRIVATEKEY",
	`token"=`, `token'=`, `password"=`, `password'=`, // TOML's quoted keys
}

// bareLogin matches a login with no address in yarn 1's file.
var bareLogin = text.Pattern(`^\s*"?_(auth|password)"?\s`)

// addressWithLogin spares ssh://git@, which is no secret and which an override needs.
var addressWithLogin = text.Pattern(`(?i)(https?://|://[^/@]*:)[^/\s]*@`)

// withheldKeys are the settings in YAML that hold a credential, or that make berry fail without it.
var withheldKeys = []string{"npmAuthToken", "npmAuthIdent", "npmAlwaysAuth", "httpsCertFilePath", "httpsKeyFilePath", "_auth"}

// hideCredentials has a sandbox see a manager's file without its credentials.
func hideCredentials(config *ecosystem.Config, file string, data []byte) {
	harmless := data
	if ending := filepath.Ext(file); ending == ".yml" || ending == ".yaml" {
		harmless = withoutSecretSettings(data)
	}
	if harmless = withoutSecretLines(harmless); !bytes.Equal(harmless, data) {
		config.Secrets[file] = harmless
	}
}

func (l layer) hideKeyFiles(config *ecosystem.Config) {
	for key, file := range l.npmrc {
		if _, name := splitKey(key); name == "keyfile" && ecosystem.Identity(file) != "" {
			config.Secrets[file] = nil
		}
	}
}

func withoutSecretLines(data []byte) []byte {
	return bytes.Join(slices.DeleteFunc(slices.Collect(bytes.Lines(data)), func(line []byte) bool {
		packed := bytes.Join(bytes.Fields(line), nil)
		return addressWithLogin().Match(line) || bareLogin().Match(line) ||
			slices.ContainsFunc(secretMarks, func(mark string) bool { return bytes.Contains(packed, []byte(mark)) })
	}), nil)
}

// withoutSecretSettings goes by the structure, since a value in YAML may lie on other lines than its key, or share one with others.
func withoutSecretSettings(data []byte) []byte {
	named := slices.ContainsFunc(withheldKeys, func(key string) bool { return bytes.Contains(data, []byte(key)) })
	if !named && !bytes.Contains(data, []byte("PRIVATE KEY")) {
		return data
	}
	for document, err := range decode.YAMLDocuments(data) {
		if err != nil {
			return nil
		}
		if dropSecretSettings(document) {
			harmless, _ := yaml.Marshal(document) // if that fails, the sandbox sees an empty file
			return harmless
		}
	}
	return data
}

func dropSecretSettings(node *yaml.Node) (dropped bool) {
	for i := len(node.Content) - 2; node.Kind == yaml.MappingNode && i >= 0; i -= 2 {
		if slices.Contains(withheldKeys, node.Content[i].Value) || strings.Contains(node.Content[i+1].Value, "PRIVATE KEY") {
			// The secret may be written elsewhere, under an anchor.
			if anchored := node.Content[i+1].Alias; anchored != nil {
				anchored.Value = ""
			}
			node.Content = slices.Delete(node.Content, i, i+2)
			dropped = true
		}
	}
	for _, child := range node.Content {
		dropped = dropSecretSettings(child) || dropped
	}
	return dropped
}
