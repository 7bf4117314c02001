package view

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/text"
)

// installations are where a shown folder may hold further ones: those of pyenv, fnm, asdf, mise, Volta, pnpm and Homebrew.
// Plugins and taps are git repositories, whose addresses may have a token.
var installations = []string{
	"versions/*", "node-versions/*/installation", "installs/*/*", "installs/maven/*/apache-maven-*",
	"image/node/*", "nodejs/*", "global/*",
	"maven*/*/libexec", "gradle*/*/libexec", "plugins/*", "Library/Taps/*/*",
}

// loginFiles are where an installation keeps settings for all its users, each with what stands in for it.
var loginFiles = map[string]string{
	"etc/npmrc": "", ".npmrc": "", "pip.conf": "", ".condarc": "", "gradle.properties": "", ".git/config": "",
	"uv-receipt.toml": "", "pipx_metadata.json": "", "conf/settings.xml": "<settings/>",
}

var (
	signOfLogin = text.Pattern(`(?i)auth|passw|token|secret|<server>|://[^/\s]*@`)
	xmlComment  = text.Pattern(`(?s)<!--.*?-->`)
)

// hideToolchainLogins covers the logins in every version that is shown. An ecosystem knows only those of the version in use.
func (p *planner) hideToolchainLogins() error {
	names := slices.Sorted(maps.Keys(loginFiles))
	for _, root := range slices.Compact(slices.Sorted(slices.Values(p.table.toolchains))) {
		for _, name := range possibleIn(p.table, root, names) {
			coverLogin(p.table, filepath.Join(root, name), loginFiles[name])
		}
		for _, dir := range matchesIn(root, possibleIn(p.table, root, installations)) {
			for _, name := range names {
				coverLogin(p.table, filepath.Join(dir, name), loginFiles[name])
			}
		}
	}
	return nil
}

func coverLogin(t *table, file, harmless string) {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	data, _ := os.ReadFile(file) // what provgate cannot read, the command cannot
	data = text.UTF8(data)
	if filepath.Ext(file) == ".xml" {
		data = xmlComment().ReplaceAll(data, nil) // Maven comes with examples
	}
	if !signOfLogin().Match(data) {
		return
	}
	for _, place := range t.placesOf(file) {
		t.add(sandbox.Mount{Kind: sandbox.Cover, Target: place, Source: harmless, Guarded: true})
	}
}
