package npm

import (
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// A lifecycle is how one package manager runs the scripts of a project and its workspaces when it installs them.
type lifecycle struct {
	tool string
	// inFolder is its flag for another folder. Scripts then learn from INIT_CWD where the root is.
	inFolder string
	// first are the root's events before all workspaces, and last those after them.
	first, last []string
	// each are the events of a workspace.
	each []string
	// byEvent finishes an event in all workspaces before the next. Otherwise a workspace follows those that it depends on.
	byEvent bool
	// alone says that the tool's run command leaves out preNAME and postNAME.
	alone bool
}

var (
	prepareSteps   = []string{"preprepare", "prepare", "postprepare"}
	usualSteps     = slices.Concat(installSteps, prepareSteps)
	berryLifecycle = lifecycle{tool: "yarn", each: installSteps, last: installSteps, alone: true}
)

// lifecycles go by flavour. npm has none.
var lifecycles = map[string]lifecycle{
	"": {
		tool: "npm", inFolder: "--prefix", byEvent: true,
		each: []string{"preinstall", "prepare", "install", "postinstall"},
		last: slices.Concat(installSteps, []string{"prepublish"}, prepareSteps),
	},
	"pnpm": {tool: "pnpm", inFolder: "--dir", first: []string{"pnpm:devPreinstall"}, each: usualSteps, last: usualSteps},
	"yarn": {
		tool: "yarn", first: []string{"preinstall"}, each: installSteps, last: []string{"install", "postinstall", "prepublish", "prepare"},
	},
	"yarn3": berryLifecycle,
	"yarn4": berryLifecycle,
	"bun":   {tool: "bun", each: slices.Concat(installSteps, []string{"prepare"}), last: usualSteps},
}

// A call is one script of one of the project's folders.
type call struct {
	*ownPackage
	event string
}

func (c call) String() string {
	if c.folder == "." {
		return c.event
	}
	return c.event + " in " + c.folder
}

// runCalls takes a folder, a name and a command for each, which finds that folder in $1.
// One that fails may only lack a grant, so the others still run.
const runCalls = `export INIT_CWD="$PWD"
failed=
while [ $# -gt 0 ]; do
	(eval "$3") || failed="$failed, $2"
	shift 3
done
[ -z "$failed" ] || { echo "failed:${failed#,}" >&2; exit 1; }`

// installProject implements ecosystem.Traits.Install.
func installProject(lock ecosystem.Lockfile, tree string, ownScriptsSealed bool) (*ecosystem.Step, error) {
	installed, _ := ecosystem.ReadNote[managed](tree, managedNote) // npm's own tree has none
	how := lifecycles[installed.Flavour]
	folders := []string{"."}
	for _, mount := range ecosystem.ReadLines(tree, ecosystem.MountsNote) {
		folders = append(folders, path.Dir(mount))
	}
	packages, err := readOwnPackages(lock.Dir, ecosystem.Union(folders))
	if err != nil || len(packages) == 0 {
		return nil, err
	}
	var calls, hooks []call
	for _, c := range how.order(packages) {
		if ownScriptsSealed && c.folder == "." && c.Scripts[c.event] != "" && slices.Contains(installSteps, c.event) {
			continue
		}
		switch c.purpose(c.command(c.event), 0) {
		case builds:
			calls = append(calls, c)
		case installsHooks:
			hooks = append(hooks, c)
		case doesNothing:
		}
	}
	if len(calls)+len(hooks) == 0 || ignoresScripts(lock, installed.Flavour) {
		return nil, nil
	}
	const why = ", which only installs git hooks"
	if len(calls) == 0 {
		const instead = "; an install by shim sets them up, and so does provgate hooks"
		return &ecosystem.Step{What: "the project's own " + nameCalls(hooks) + why + instead}, nil
	}
	step := how.step(lock.Dir, calls)
	if len(hooks) > 0 {
		step.What += " (but not its " + nameCalls(hooks) + why + ")"
	}
	return step, nil
}

func nameCalls(calls []call) string {
	var names []string
	for _, c := range calls {
		names = append(names, c.String())
	}
	if len(calls) == 1 {
		return "script " + names[0]
	}
	return "scripts " + text.Few(names, 4)
}

// order returns the scripts that the packages have, as the tool would run them.
func (l lifecycle) order(packages []*ownPackage) (calls []call) {
	add := func(p *ownPackage, events ...string) {
		for _, event := range events {
			if p.command(event) != "" {
				calls = append(calls, call{p, event})
			}
		}
	}
	root := &ownPackage{}
	var workspaces []*ownPackage
	for _, p := range packages {
		if p.folder == "." {
			root = p
		} else {
			workspaces = append(workspaces, p)
		}
	}
	add(root, l.first...)
	if l.byEvent {
		for _, event := range l.each {
			for _, p := range dependenciesFirst(workspaces) {
				add(p, event)
			}
		}
	} else {
		for _, p := range dependenciesFirst(workspaces) {
			add(p, l.each...)
		}
	}
	add(root, l.last...)
	return calls
}

// dependenciesFirst breaks a cycle where it meets it.
func dependenciesFirst(packages []*ownPackage) (ordered []*ownPackage) {
	byName := map[string]*ownPackage{}
	for _, p := range packages {
		byName[p.Name] = p
	}
	seen := map[*ownPackage]bool{nil: true}
	var visit func(p *ownPackage)
	visit = func(p *ownPackage) {
		if seen[p] {
			return
		}
		seen[p] = true
		for _, list := range []specs{p.Dependencies, p.DevDependencies, p.OptionalDependencies, p.PeerDependencies} {
			for name := range ecosystem.InOrder(list) {
				visit(byName[name])
			}
		}
		ordered = append(ordered, p)
	}
	for _, p := range packages {
		visit(p)
	}
	return ordered
}

// step has the tool itself run each script, so that it finds the shell and the variables that it expects.
func (l lifecycle) step(dir string, calls []call) *ecosystem.Step {
	step := &ecosystem.Step{
		What: "the project's own " + nameCalls(calls), Args: []string{"/bin/sh", "-c", runCalls, "sh"},
		Env:     slices.Concat(withoutHooks, []string{"JOBS=max"}),
		Variant: nodeBuild() + " " + describeInputs(dir, calls),
	}
	for _, c := range calls {
		// The flag that keeps a tool from running preNAME and postNAME would reach the scripts' own calls of it.
		around := strings.TrimPrefix(strings.TrimPrefix(c.event, "pre"), "post")
		if !l.alone && around != c.event && c.Scripts[around] != "" && slices.Contains(calls, call{c.ownPackage, around}) {
			continue
		}
		step.Args = append(step.Args, "./"+c.folder, c.String(), l.commandFor(c))
	}
	return step
}

// commandFor has none of the project's words in it, since a shell reads it.
func (l lifecycle) commandFor(c call) string {
	switch {
	case c.Scripts[c.event] == "":
		return `cd "$1" && npm exec --call '` + impliedBuild + "'" // npm brings node-gyp
	case l.inFolder != "" && c.folder != ".":
		return l.tool + " " + l.inFolder + ` "$1" run ` + c.event
	}
	return `cd "$1" && ` + l.tool + " run " + c.event
}
