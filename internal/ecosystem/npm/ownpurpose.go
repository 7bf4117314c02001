package npm

import (
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// A purpose is what one of the project's scripts is for. The higher outranks the lower.
type purpose int

const (
	doesNothing purpose = iota
	installsHooks
	builds
)

var (
	separators = text.Pattern(`&&|\|\||[;\n()]`)
	// discards matches output that is thrown away.
	discards = text.Pattern(`\s*[12&]?>\s*(/dev/null|&[12])`)
	launcher = text.Pattern(`^(npx|pnpx|bunx|(npm|pnpm|yarn|bun)( (run|exec|dlx|x))?)( -\S+)* `)
	// idle commands decide whether hooks are installed.
	idle = text.Pattern(`^(true|:|exit( 0)?|is-ci|(echo|test|\[|cd|command -v) .*|git rev-parse .*)?$`)
	hook = text.Pattern(`^((husky|simple-git-hooks|lefthook|ghooks|yorkie)(@\S+)?( install.*| init| \S*\.husky\S*)?|` +
		`(pre-commit|prek) install.*|` +
		`git config (--local )?core\.hooks[pP]ath \S+|(node|bun) (\./)?\.husky/install\.\w+|chmod \S+ (\./)?\.(husky|githooks)/\S*)$`)
)

// withoutHooks asks the same tools to do nothing, in a script that also builds.
var withoutHooks = []string{"HUSKY=0", "SKIP_INSTALL_SIMPLE_GIT_HOOKS=1"}

// purpose takes whatever it does not know for a build.
func (p *ownPackage) purpose(script string, depth int) (found purpose) {
	const deepest = 3
	script = discards().ReplaceAllString(script, "")
	if strings.ContainsAny(script, ">`") || strings.Contains(script, "$(") {
		return builds
	}
	for _, command := range separators().Split(script, -1) {
		command = strings.Join(strings.Fields(command), " ")
		launched := launcher().ReplaceAllString(command, "")
		switch inner := p.Scripts[launched]; {
		case strings.ContainsAny(command, "|&"):
			return builds
		case inner != "" && launched != command && depth < deepest:
			found = max(found, p.purpose(inner, depth+1))
		case hook().MatchString(launched):
			found = max(found, installsHooks)
		case strings.HasPrefix(launched, "only-allow"): // it would be fetched, only to check which manager was started
		case !idle().MatchString(command):
			return builds
		}
	}
	return found
}

// The setting in the managers' own files.
var (
	pnpmIgnores = text.Pattern(`(?m)^["']?ignoreScripts["']?:\s*(true|false)`)
	yarnIgnores = text.Pattern(`(?m)^"?(?:--(?:install\.)?)?ignore-scripts"?\s+"?(true|false)`)
	bunIgnores  = text.Pattern(`(?m)^\s*(?:install\.)?ignoreScripts\s*=\s*(true|false)`)
)

// ignoresScripts reports whether the project, or else the user, has told the manager to run no script.
func ignoresScripts(lock ecosystem.Lockfile, flavour string) bool {
	var said [][]byte
	read := func(name string) []byte {
		data, _ := lock.ReadFile(name) // the manager says what is wrong with it
		return data
	}
	switch flavour {
	case "yarn3", "yarn4":
		return false // enableScripts does not reach workspaces
	case "pnpm":
		said = pnpmIgnores().FindSubmatch(read("pnpm-workspace.yaml"))
	case "yarn":
		said = yarnIgnores().FindSubmatch(read(".yarnrc"))
	case "bun":
		said = bunIgnores().FindSubmatch(read("bunfig.toml"))
	}
	if said != nil {
		return string(said[1]) == "true"
	}
	// Configure has reported any mistake in these files.
	unused := ecosystem.NewConfig("")
	own, _ := readNpmrc(filepath.Join(lock.Dir, ".npmrc"), read(".npmrc"), nil, unused)
	if value, set := own["ignore-scripts"]; set {
		return value == "true"
	}
	user, _ := npmSettings(unused)
	return user.npmrc["ignore-scripts"] == "true"
}
