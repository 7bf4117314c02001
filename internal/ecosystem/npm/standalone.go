package npm

import (
	"bytes"
	"cmp"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
)

var standalone = ecosystem.Standalone{
	Specifier: parseSpecifier, Read: readStandalone, Bin: modules + "/.bin", Command: runnerCommand, Global: parseGlobal,
	MayHave: mayHaveProgram, Finds: findsProgram,
}

// readStandalone has npm resolve a project that depends on nothing else, whichever runner was typed.
func readStandalone(tool ecosystem.Lockfile, packages []ecosystem.Specifier) (*ecosystem.Request, error) {
	dependencies := specs{}
	for _, p := range packages {
		dependencies[p.Name] = cmp.Or(p.Version, "*")
	}
	declared, err := json.Marshal(map[string]specs{"dependencies": dependencies}, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	how := resolving["npm"]
	step := ecosystem.Step{
		What: "npm to resolve " + tool.File, Args: []string{"/bin/sh", "-ec", "npm " + how.args + " >&2\ncat " + how.file},
		Inputs: map[string]ecosystem.File{"package.json": ecosystem.Plain(declared)}, Env: []string{"FORCE_COLOR=0"},
		Hint: "it takes npm on PATH, and a release that the policy does not hold back",
	}
	return &ecosystem.Request{Locking: &ecosystem.Locking{Step: step, File: how.file}}, nil
}

func runnerCommand(packages []string, program string) []string {
	command := []string{"npx"}
	for _, p := range packages {
		command = append(command, "--package="+p)
	}
	return append(command, program)
}

var globalActions = map[ecosystem.GlobalAction]string{
	ecosystem.InstallTools: "install i in add a",
	ecosystem.RemoveTools:  "uninstall un remove rm r",
	ecosystem.UpgradeTools: "update up upgrade",
}

var globalOptions = []string{"-g", "--global", "--location=global"}

func parseGlobal(args []string) *ecosystem.Global {
	manager := path.Base(args[0])
	idle := slices.Concat(idleOptions, globalOptions, []string{"--no-fund", "--no-audit", "--force", "-f"})
	values, words, understood := ecosystem.Grammar{Idle: idle, Interspersed: true}.Parse(args[1:])
	isGlobal := slices.ContainsFunc(globalOptions, func(option string) bool { return values[option] != nil })
	if manager == "yarn" && len(words) > 0 && words[0] == "global" {
		isGlobal = true
		words = words[1:]
	}
	if !understood || !isGlobal || len(words) == 0 || executing[manager] == nil {
		return nil
	}
	tools := ecosystem.EachAlone(ecosystem.Specifiers(words[1:], parseSpecifier))
	for action, names := range globalActions {
		upgradesAll := action == ecosystem.UpgradeTools && len(words) == 1
		if slices.Contains(strings.Fields(names), words[0]) && (tools != nil || upgradesAll) {
			return &ecosystem.Global{Action: action, Tools: tools}
		}
	}
	return nil
}

// mayHaveProgram can rule one out only for npm's later lockfiles, since the others do not list programs.
func mayHaveProgram(lock ecosystem.Lockfile, program string) bool {
	listsPrograms := !lock.Declared && managers[lock.File] == nil && bytes.Contains(lock.Data, []byte(`"packages"`))
	return !listsPrograms || bytes.Contains(lock.Data, []byte(program+`"`))
}

// findsProgram looks where npx does: at the project's own programs, and at those that were installed globally.
func findsProgram(place ecosystem.Lockfile, program string) bool {
	var own entry
	if _, data, err := place.ReadUpward("package.json"); err == nil {
		_, _ = decodePackageJSON(data, &own.locked) // then it has none
	}
	if own.bins(own.Name)[program] != "" {
		return true
	}
	node, err := exec.LookPath("node")
	beside := filepath.Join(filepath.Dir(node), program)
	return err == nil && filetree.Exists(beside) && strings.Contains(ecosystem.Program(beside), "/"+modules+"/")
}
