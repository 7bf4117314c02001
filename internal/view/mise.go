package view

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

const miseFile = ecosystem.FilesDir + "/mise.toml"

// miseVersions is the part of mise's configuration that chooses versions. The rest sets variables, which are often tokens.
type miseVersions struct {
	Tools    map[string]any `toml:"tools,omitempty"`
	Settings struct {
		VersionFiles []string `toml:"idiomatic_version_file_enable_tools,omitempty"`
	} `toml:"settings"`
}

// setUpMise lets mise's shims choose the versions that they choose outside.
func (m *managers) setUpMise(data string) {
	if m.table.has(miseFile) {
		return
	}
	if shims := matchesIn(data, []string{"shims/*"}); len(shims) > 0 {
		m.table.showProgram(shims[0]) // each is a link to mise itself, which need not be on PATH
	}
	m.table.addFile(miseFile, readMiseVersions())
	m.showChosenVersions("MISE_*_VERSION")
	maps.Copy(m.variables, map[string]string{
		"MISE_DATA_DIR":           data,
		"MISE_GLOBAL_CONFIG_FILE": miseFile,
		// The private home has no record of what the user has trusted, and the project's code runs here anyway.
		"MISE_TRUSTED_CONFIG_PATHS": m.table.project.Root,
		"MISE_OFFLINE":              "1",
	})
}

func readMiseVersions() []byte {
	dir := cmp.Or(os.Getenv("MISE_CONFIG_DIR"), ecosystem.InConfigHome("mise"))
	file := cmp.Or(os.Getenv("MISE_GLOBAL_CONFIG_FILE"), filepath.Join(dir, "config.toml"))
	var versions miseVersions
	for _, name := range append(matchesIn(dir, []string{"conf.d/*.toml"}), file) {
		data, _ := os.ReadFile(name)
		_ = decode.TOML(text.TrimBOM(data), &versions) // mise reports a broken file outside
	}
	for _, choice := range versions.Tools {
		dropInstallOptions(choice)
	}
	encoded, _ := toml.Marshal(versions) // what was decoded encodes
	return encoded
}

// dropInstallOptions keeps the options that find an installed tool. The others say how to download it, perhaps with a login.
func dropInstallOptions(choice any) {
	switch choice := choice.(type) {
	case []any:
		for _, one := range choice {
			dropInstallOptions(one)
		}
	case map[string]any:
		kept := []string{"version", "prefix", "ref", "path", "os", "bin", "bin_path", "exe"}
		maps.DeleteFunc(choice, func(option string, _ any) bool { return !slices.Contains(kept, option) })
	}
}
