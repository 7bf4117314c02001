package pypi

import (
	"bytes"
	"maps"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

var variablePattern = text.Pattern(`\$\{[A-Z0-9_]+\}`)

// variablesIn returns the names of the variables in a requirement. Those in an address are never filled in.
func variablesIn(line string) (names []string) {
	if !strings.Contains(line, "${") || strings.Contains(line, "://") {
		return nil
	}
	for _, variable := range variablePattern().FindAllString(line, -1) {
		names = append(names, strings.Trim(variable, "${}"))
	}
	return names
}

// fillIn puts the granted variables into a requirement, as pip does with all.
func fillIn(line string, variables map[string]string) (string, error) {
	for _, name := range variablesIn(line) {
		if variables[name] == "" {
			return "", problem.Fail("it uses ${%s}, and a project cannot read your variables", name).
				Hint("write the value in its place, or set the variable and grant it").Allow("env:" + name)
		}
		line = strings.ReplaceAll(line, "${"+name+"}", variables[name])
	}
	return line, checkVariables(line)
}

// checkVariables refuses a line that pip would fill in from the environment, whose value would then go into requests and manifests.
// One in an address's login does no harm, since that part is dropped.
func checkVariables(line string) error {
	if !strings.Contains(line, "${") {
		return nil
	}
	variable := variablePattern().FindString(ecosystem.WithoutUser(line))
	if variable == "" {
		return nil
	}
	return problem.Fail("it uses %s, and a project cannot read your variables", variable).
		Hint("write the value in its place; an index can go into PIP_INDEX_URL instead")
}

// isVariable reports whether the project leaves the address of an index to a variable.
func isVariable(address string) bool { return strings.HasPrefix(address, "$") }

// deferToUser marks the names that Pipfile.lock takes from an index in a variable. They are not public, so the user must place them.
// Those of its first index go to the user's default one, if there is one.
func deferToUser(config *ecosystem.Config, dir string) {
	data := readIfAny(dir, pipenvLock)
	var file pipenvFile
	if !bytes.Contains(data, []byte(`"$`)) || json.Unmarshal(data, &file) != nil {
		return
	}
	packages := map[string]pipenvPackage{}
	maps.Copy(packages, file.Develop)
	maps.Copy(packages, file.Default)
	config.Project = map[string]string{}
	for i, source := range file.Meta.Sources {
		if !isVariable(source.URL) || (i == 0 && config.User[ecosystem.EveryName] != config.Public) {
			continue
		}
		for name, p := range packages {
			if p.Index == source.Name || (i == 0 && p.Index == "") {
				config.Project[normalize(name)] = "${" + strings.Trim(source.URL, "${}") + "}"
			}
		}
	}
}
