package gitfolder

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The keys, without any subsection, that a sandbox gets. None names a program, and only an address can hold a credential.
var harmlessKeys = strings.Fields(`user.name user.email author.name author.email committer.name committer.email
	core.repositoryformatversion extensions.objectformat core.filemode core.symlinks core.ignorecase core.autocrlf core.eol
	core.commentchar core.quotepath core.sparsecheckout core.sparsecheckoutcone init.defaultbranch merge.conflictstyle merge.ff
	pull.rebase rebase.autosquash rebase.autostash branch.remote branch.merge remote.url remote.fetch`)

func (h host) harmlessConfig() string {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	var text strings.Builder
	// Packing would only be thrown away with the folder.
	text.WriteString("[core]\n\tbare = false\n\tlogAllRefUpdates = true\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n")
	// Or a sparse checkout would stop overlooking the hidden files.
	text.WriteString("[sparse]\n\texpectFilesOutsideOfPatterns = true\n")
	for _, s := range h.settings {
		name := filepath.Ext(s.key)
		section, subsection, hasSubsection := strings.Cut(strings.TrimSuffix(s.key, name), ".")
		if !slices.Contains(harmlessKeys, section+name) {
			continue
		}
		if hasSubsection {
			section += ` "` + quote(subsection) + `"`
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = \"%s\"\n", section, name[1:], quote(withoutLogin(s.value)))
	}
	return text.String()
}

// withoutLogin leaves a value that is no URL as it is.
func withoutLogin(value string) string {
	if !strings.Contains(value, "://") {
		return value
	}
	address, err := url.Parse(value)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String()
}

// usersExcludes returns what the user has git ignore everywhere. A repository's own setting could name any file, and does not count.
func (h host) usersExcludes() string {
	home := os.Getenv("HOME")
	file := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config") + "/git/ignore"
	for _, s := range h.settings {
		if s.key == "core.excludesfile" && s.scope == "global" {
			file = s.value
		}
	}
	if below, inHome := strings.CutPrefix(file, "~/"); inHome {
		file = filepath.Join(home, below)
	}
	if !filepath.IsAbs(file) {
		return ""
	}
	content, _ := os.ReadFile(file) // most users have none
	return string(content)
}
