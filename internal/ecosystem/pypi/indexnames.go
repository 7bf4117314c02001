package pypi

import (
	"bytes"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// inVariable spells a name as part of a variable's.
func inVariable(name string) string {
	return strings.Map(func(r rune) rune {
		if ecosystem.Only(string(r), "") {
			return r
		}
		return '_'
	}, strings.ToUpper(name))
}

// indexName is the one spelling of all the names that share a login, so that a project cannot pass Corp off as new beside corp.
func indexName(name string) string {
	return strings.ToLower(strings.ReplaceAll(inVariable(name), "_", "-"))
}

// readIfAny returns a file of the project, or nothing. What is wrong with it is for the lockfile's reader, or its tool, to say.
func readIfAny(dir, name string) []byte {
	data, _ := ecosystem.ReadProjectFile(dir, name, ecosystem.MaxDeclaring)
	return text.TrimBOM(data)
}

// nameIndexes notes what the project calls its indexes. That chooses no source, and sends no login anywhere.
func nameIndexes(config *ecosystem.Config, dir string) {
	var project struct {
		Tool struct {
			UV     struct{ Index []uvIndex }
			Poetry struct{ Source []uvIndex }
		}
	}
	var own struct{ Index []uvIndex }
	_ = ecosystem.DecodeTOML(readIfAny(dir, pyprojectFile), &project)
	_ = ecosystem.DecodeTOML(readIfAny(dir, "uv.toml"), &own)
	for _, named := range slices.Concat(project.Tool.Poetry.Source, project.Tool.UV.Index, own.Index) {
		base, _ := indexURL(named.URL)
		if base == "" || named.Name == "" {
			continue
		}
		config.IndexNames[base] = indexName(named.Name)
		// uv inside would not even ask the gate, which needs no login.
		if named.Authenticate == "always" {
			config.Settings["UV_INDEX_"+inVariable(named.Name)+"_USERNAME"] = "provgate"
			config.Settings["UV_INDEX_"+inVariable(named.Name)+"_PASSWORD"] = "added-by-provgate"
		}
	}
	if local := readIfAny(dir, "poetry.toml"); bytes.Contains(local, []byte("http-basic")) || bytes.Contains(local, []byte("certificates")) {
		notUsed(config, "a login or certificate in poetry.toml", "a project supplies none; move it to your own Poetry configuration")
	}
}
