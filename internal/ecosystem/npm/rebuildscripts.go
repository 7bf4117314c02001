package npm

import (
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/text"
)

// publishEvents are the scripts that a publication runs before it packs, in their order.
var publishEvents = []string{"prepublish", "prepublishOnly", "prepack", "prepare"}

var (
	// intricate matches what makes a script more than commands that can run one by one.
	intricate = text.Pattern("[;|()`\n]|[^&]&[^&]|(^|&&)\\s*(cd|export|set|source|\\.|\\w+=\\S*\\s*&&) ")
	// scriptCall matches a call of one of the package's own scripts. Another flag might send the manager to another workspace.
	scriptCall = text.Pattern(`^(npm|pnpm|yarn|bun)( run)?( -s| --silent)? \w\S*( -- .*)?$`)
	// checkScript matches the names of scripts that only look at the code.
	checkScript = text.Pattern(`^(t|tests?|lint|check|typecheck|type-check|coverage|size)(:\S+)?( |$)`)
	// checkCommand matches the commands that only look at the code, or that tell others of a release.
	checkCommand = text.Pattern(`^(jest|vitest|mocha|ava|tap|tape|uvu|c8|nyc|karma|playwright test|node --test|` +
		`eslint|xo|standard|oxlint|prettier|biome (check|lint|ci)|tsd|publint|attw|size-limit|safe-publish-latest|` +
		`(vue-)?tsc .*--noEmit|git (push|commit|tag|add))( |$)`)
	rewrites = text.Pattern(` (--fix|--write|-w)\b`)
)

// A scriptRun is what running one of a package's scripts comes to, with its preNAME and postNAME and the scripts that it calls.
type scriptRun struct {
	of   *ownPackage
	name string
	// commands leaves out tests, linters and the installation of git hooks. trimmed says that there were some.
	commands []string
	trimmed  bool
	// entered keeps a script from being followed twice, which bounds the work.
	entered map[string]bool
}

func planScript(p *ownPackage, name string) *scriptRun {
	run := &scriptRun{of: p, name: name, entered: map[string]bool{}}
	if p.Scripts[name] != "" {
		run.enter(name)
	}
	return run
}

// planScripts leaves out those that come to nothing.
func planScripts(p *ownPackage, names ...string) (runs []*scriptRun) {
	for _, name := range names {
		if run := planScript(p, name); len(run.commands) > 0 {
			runs = append(runs, run)
		}
	}
	return runs
}

func (r *scriptRun) enter(name string) {
	r.entered[name] = true
	for _, each := range []string{"pre" + name, name, "post" + name} {
		for _, command := range splitChain(r.of.Scripts[each]) {
			r.add(strings.TrimSpace(command))
		}
	}
}

// splitChain returns the commands of "a && b". Any other script is one command.
func splitChain(script string) []string {
	commands := strings.Split(script, "&&")
	cutInQuotes := slices.ContainsFunc(commands, func(command string) bool {
		return strings.Count(command, `"`)%2+strings.Count(command, "'")%2 > 0
	})
	if cutInQuotes || intricate().MatchString(script) {
		return []string{script}
	}
	return commands
}

func (r *scriptRun) add(command string) {
	launched := launcher().ReplaceAllString(command, "")
	isPlain := !intricate().MatchString(command) && !strings.Contains(command, "&&")
	callsScript := isPlain && scriptCall().MatchString(command)
	switch {
	case command == "":
	case callsScript && checkScript().MatchString(launched):
		r.trimmed = true
	case callsScript && r.of.Scripts[launched] != "" && !r.entered[launched]:
		r.enter(launched)
	case isPlain && checkCommand().MatchString(launched) && !rewrites().MatchString(launched):
		r.trimmed = true
	case r.of.purpose(command, 0) == installsHooks, strings.HasPrefix(launched, "only-allow"):
		r.trimmed = true
	default:
		r.commands = append(r.commands, command)
	}
}

// isCoveredBy reports whether other scripts run all the commands of this one.
func (r *scriptRun) isCoveredBy(others []*scriptRun) bool {
	covered := map[string]bool{}
	for _, other := range others {
		for _, command := range other.commands {
			covered[command] = true
		}
	}
	return !slices.ContainsFunc(r.commands, func(command string) bool { return !covered[command] })
}
