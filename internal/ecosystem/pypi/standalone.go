package pypi

import (
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

var standalone = ecosystem.Standalone{
	Specifier: parseSpecifier, Read: readStandalone, Bin: venv + "/bin", Command: runnerCommand, Global: parseGlobal,
}

// readStandalone has pip resolve. Its answer is for one interpreter, which is therefore part of the key.
func readStandalone(tool ecosystem.Lockfile, packages []ecosystem.Specifier) (*ecosystem.Request, error) {
	l := &lock{file: tool, project: &pyproject{}, open: &openRequirements{}}
	for _, p := range packages {
		required, err := parseRequirement(asRequirement(p.Text))
		if err != nil {
			return nil, err
		}
		l.open.wanted = append(l.open.wanted, wanted{requirement: required})
	}
	return l.request()
}

func runnerCommand(packages []string, program string) []string {
	command := []string{"uvx", "--from=" + packages[0]}
	for _, p := range packages[1:] {
		command = append(command, "--with="+p)
	}
	return append(command, program)
}

var globalGrammar = ecosystem.Grammar{
	Idle:   strings.Fields("-q --quiet --no-progress --all -U --upgrade --reinstall --force"),
	Valued: []string{"--with"}, Short: toolGrammar.Short, Interspersed: true,
}

func parseGlobal(args []string) *ecosystem.Global {
	values, words, understood := globalGrammar.Parse(args[1:])
	if path.Base(args[0]) != "uv" || !understood || len(words) < 2 || words[0] != "tool" {
		return nil
	}
	with := values["--with"]
	packages := ecosystem.Specifiers(slices.Concat(words[2:], with), parseSpecifier)
	upgrades := words[1] == "upgrade" || words[1] == "update"
	switch {
	case upgrades && values["--all"] != nil && len(words) == 2:
		return &ecosystem.Global{Action: ecosystem.UpgradeTools}
	case packages == nil:
		return nil
	case words[1] == "install" && len(words) == 3:
		return &ecosystem.Global{Action: ecosystem.InstallTools, Tools: [][]ecosystem.Specifier{packages}}
	case words[1] == "uninstall" && with == nil:
		return &ecosystem.Global{Action: ecosystem.RemoveTools, Tools: ecosystem.EachAlone(packages)}
	case upgrades && with == nil:
		return &ecosystem.Global{Action: ecosystem.UpgradeTools, Tools: ecosystem.EachAlone(packages)}
	}
	return nil
}
