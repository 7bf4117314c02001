package gomod

import (
	"fmt"
	"path"
	"runtime/debug"
	"slices"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"github.com/provgate/provgate/internal/ecosystem"
)

// scriptStart leaves nothing of the user's Go settings but the proxy, which is the gate.
const scriptStart = `work=$(mktemp -d)
unset GOBIN
export GOENV=off GOTOOLCHAIN=local GOPATH="$work/go" GOMODCACHE="$work/modules" GOCACHE="$work/cache" GOFLAGS=-modcacherw
export GOSUMDB=off %s
if [ "$(go env GOVERSION)" != %s ]; then echo this go is not %[2]s; exit 1; fi
`

// Repeat implements ecosystem.Executable.
func (p *program) Repeat(source ecosystem.ExecutableSource) (ecosystem.Repetition, error) {
	if err := p.check(); err != nil {
		return ecosystem.Repetition{}, err
	}
	folder, err := p.moduleFolder(source.Files)
	if err != nil {
		return ecosystem.Repetition{}, err
	}
	variables, flags := p.recorded()
	settings := slices.Concat([]string{p.toolchain()}, variables, flags)
	script := fmt.Sprintf(scriptStart, shellescape.QuoteCommand(variables), shellescape.Quote(p.toolchain()))
	if p.settings["vcs.revision"] != "" {
		script += p.stamping(folder)
	}
	unexplained := p.unexplainedTags(source.Files, folder)
	if !p.trimmed() {
		places, err := p.places(source.Files, folder)
		if err != nil {
			return ecosystem.Repetition{}, err
		}
		script += places.script()
		settings = append(settings, places.settings()...)
		// A program can read these back, and some start tools from their GOROOT.
		unexplained = append(unexplained, places.settings()...)
	}
	repetition := ecosystem.Repetition{Folder: folder}
	script += "cd " + shellescape.Quote("./"+folder) + "\n"
	for number, link := range p.links(source, folder) {
		attempt := ecosystem.Attempt{Settings: slices.Clone(settings), Unexplained: slices.Concat(link.unexplained, unexplained)}
		if link.flags != "" {
			attempt.Settings = append(attempt.Settings, "-ldflags="+link.flags)
		}
		script += p.command(append(slices.Clone(flags), "-ldflags="+link.flags), number)
		repetition.Attempts = append(repetition.Attempts, attempt)
	}
	repetition.Script = script
	return repetition, nil
}

// recorded returns the settings that are passed on as they are.
func (p *program) recorded() (variables, flags []string) {
	for _, name := range plainVariables {
		if value := p.settings[name]; value != "" {
			variables = append(variables, name+"="+value)
		}
	}
	if p.trimmed() {
		flags = append(flags, "-trimpath")
	}
	for _, name := range []string{"-tags", "-gcflags"} {
		if value := p.settings[name]; value != "" {
			flags = append(flags, name+"="+value)
		}
	}
	// "exe" is also what the default is recorded as, and on some systems the two differ.
	if p.settings["-buildmode"] == "pie" {
		flags = append(flags, "-buildmode=pie")
	}
	return variables, flags
}

func (p *program) command(flags []string, number int) string {
	if !p.installed() {
		flags = append(flags, fmt.Sprint("-buildvcs=", p.settings["vcs.revision"] != ""))
	}
	if slices.ContainsFunc(p.info.Deps, func(m *debug.Module) bool { return m.Sum != "" }) && !p.installed() {
		flags = append(flags, "-mod=readonly") // a module from vendor/ has no hash
	}
	words := shellescape.QuoteCommand(flags)
	if !p.trimmed() {
		words += ` -toolexec "$work/moving"`
	}
	if p.installed() {
		target := shellescape.Quote(p.info.Path + "@" + p.info.Main.Version)
		// A program for another system is put in a folder of its own.
		return fmt.Sprintf("go install %s %s\nmv \"$(find \"$GOPATH/bin\" -type f)\" \"$OUT/%d\"\n", words, target, number)
	}
	return fmt.Sprintf("go build %s -o \"$OUT/%d\" %s\n", words, number, shellescape.Quote("./"+p.packageFolder()))
}

// stamping returns the commands after which go finds in git what it found then.
// Tags may have been added since, so only the one that the version rests on is kept. None is made up.
func (p *program) stamping(folder string) string {
	version := semver.Canonical(p.info.Main.Version)
	if module.IsPseudoVersion(version) {
		version, _ = module.PseudoVersionBase(version) // without one, no tag came before
	}
	unversioned, _, _ := module.SplitPathVersion("/" + folder)
	kept := shellescape.Quote("delete " + path.Join("refs/tags", unversioned, version))
	script := "git for-each-ref --format='delete %(refname)' refs/tags | grep -vxF " + kept + " | git update-ref --stdin\n"
	if p.settings["vcs.modified"] == "true" {
		// Often the only change was a file that git does not track, such as an earlier build.
		script += "git add -f \"$(mktemp .untracked.XXXXXX)\"\n"
	}
	return script
}
