package npm

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"deps.dev/util/semver"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// A way is one guess at how a package was published.
type way struct {
	// runs are the scripts that come before packing. cleaner is the tool that then takes development's leftovers out.
	runs    []*scriptRun
	cleaner string
	// generated says that the package is a folder which the scripts write.
	generated bool
	packer    sourceManager
}

// buildScripts implements Rebuilding.Scripts.
func buildScripts(checkout ecosystem.Checkout) (scripts []ecosystem.BuildScript, err error) {
	s, err := readSourceTree(checkout)
	if err != nil {
		return nil, err
	}
	manager := s.manager()
	ways := s.ways(manager)
	for _, w := range ways {
		for _, packer := range s.packers(manager, w) {
			w.packer = packer
			scripts = append(scripts, ecosystem.BuildScript{
				What: s.describeWay(manager, w), Text: s.recipe(manager, w), Shortcut: !w.builds() && len(ways) > 1,
			})
		}
	}
	return scripts, nil
}

func (w way) builds() bool { return len(w.runs) > 0 || w.cleaner != "" }

// ways returns the guesses, cheapest first, without their packers.
func (s *sourceTree) ways(manager sourceManager) (ways []way) {
	events := planScripts(s.own, publishEvents...)
	build := planScripts(s.own, "build")
	if len(build)+len(events) == 0 && s.root != s.own && s.lacksEntryPoints() {
		build = planScripts(s.root, "build")
	}
	// Authors often run build by hand or in a workflow. It may also be for something else, such as a web site.
	choices := [][]*scriptRun{events}
	if len(build) > 0 && !build[0].isCoveredBy(events) {
		choices = [][]*scriptRun{slices.Concat(build, events), events}
	}
	for i, runs := range choices {
		w := way{runs: runs, cleaner: s.cleaner(runs)}
		if !w.builds() || (i > 0 && len(runs) == 0 && s.lacksEntryPoints()) {
			continue
		}
		// pnpm goes to publishConfig.directory by itself.
		leftToPnpm := manager.tool == "pnpm" && textIn(s.PublishConfig, "directory") != ""
		if len(runs) > 0 && s.mayBeGenerated() && !leftToPnpm {
			ways = append(ways, way{runs: runs, generated: true})
		}
		if !s.onlyGenerated() || leftToPnpm {
			ways = append(ways, w)
		}
	}
	if len(ways) == 0 || (!s.lacksEntryPoints() && !s.onlyGenerated()) {
		ways = slices.Insert(ways, 0, way{})
	}
	return ways
}

// cleaners has the commands of the tools that trim a package for publication. Each ends in the folder to pack.
var cleaners = map[string]string{
	"clean-publish":  "clean-publish --without-publish --temp-dir cleaned-package\ncd cleaned-package",
	"clean-pkg-json": "clean-pkg-json",
}

// cleaner returns the one that the source depends on, unless its scripts run it anyway.
func (s *sourceTree) cleaner(runs []*scriptRun) string {
	for tool := range ecosystem.InOrder(cleaners) {
		isRun := slices.ContainsFunc(runs, func(run *scriptRun) bool { return slices.Contains(ecosystem.Words(run.commands...), tool) })
		if s.dependsOn(tool) && !isRun {
			return tool
		}
	}
	return ""
}

var publishesWithNpm = text.Pattern(`\bnpm[ -]publish|semantic-release`)

// firstModernNpm chooses a package's files as today's npm does.
const firstModernNpm = "9.0.0"

// packers returns the managers that may have packed, the likeliest first. Each writes package.json and chooses files in its own way.
func (s *sourceTree) packers(manager sourceManager, w way) []sourceManager {
	npm := sourceManager{tool: "npm"}
	packers := []sourceManager{npm}
	if claimed := s.Tools["npm"]; isExact(claimed) && semver.NPM.Compare(claimed, firstModernNpm) < 0 && manager.release == "" {
		packers = append(packers, sourceManager{tool: "npm", release: claimed})
	}
	switch {
	case manager.tool == "npm" && manager.release != "" && !w.builds():
		return append(packers, manager)
	case manager.tool == "npm":
		return packers
	case usesLocalVersions(s.own.Dependencies, s.own.PeerDependencies, s.own.OptionalDependencies):
		return []sourceManager{manager}
	}
	isNamed := strings.Contains(s.releaseText, manager.tool+" publish") || strings.Contains(s.releaseText, "yarn npm publish")
	isUsual := (manager.tool == "pnpm" || manager.isBerry()) && !publishesWithNpm().MatchString(s.releaseText)
	if w.builds() && w.cleaner != "clean-publish" && (isNamed || isUsual) {
		return slices.Insert(packers, 0, manager)
	}
	return append(packers, manager)
}

func (s *sourceTree) describeWay(manager sourceManager, w way) string {
	var steps []string
	if s.setsVersion() {
		steps = append(steps, "set the version")
	}
	for _, run := range w.runs {
		steps = append(steps, manager.tool+" run "+run.name)
	}
	if w.cleaner != "" {
		steps = append(steps, w.cleaner)
	}
	pack := w.packer.tool + " pack"
	if w.packer.tool == "npm" && w.packer.release != "" {
		pack = "npm " + w.packer.release + " pack"
	}
	switch {
	case w.generated:
		pack += " of the output"
	case !w.builds():
		pack += " without building"
	}
	return strings.Join(append(steps, pack), ", ")
}

// setsVersion reports whether the release has a version that the commit does not, as with semantic-release.
func (s *sourceTree) setsVersion() bool {
	return s.own.Name == s.Name && cleanVersion(s.own.Version) != cleanVersion(s.Version)
}

// findGenerated prints the shallowest folder in which the build has written a package.json of the name that is its argument.
const findGenerated = `node -e 'const fs = require("fs"), path = require("path");
const named = (file) => { try { return JSON.parse(fs.readFileSync(file)).name === process.argv[1] } catch {} };
const files = fs.readFileSync(0, "utf8").split("\0").filter(named).sort((a, b) => a.split("/").length - b.split("/").length);
if (files.length === 0) { console.error("the build wrote no package.json of " + process.argv[1]); process.exit(1) }
console.log(path.dirname(files[0]))' --`

func (s *sourceTree) recipe(manager sourceManager, w way) string {
	lines := []string{"repository=$PWD"}
	enter := func(folder string) { lines = append(lines, `cd "$repository"/`+shellescape.Quote(folder)) }
	installs := w.builds() || w.packer.isBerry() || (w.packer.tool != "npm" && s.root != s.own)
	if installs {
		lines = append(lines, "export "+strings.Join(slices.Concat(withoutHooks, []string{"LEFTHOOK=0"}), " "))
		lines = append(lines, manager.bring()...)
		enter(s.root.folder)
		lines = append(lines, s.installLines(manager, w)...)
	}
	if s.setsVersion() {
		enter(s.own.folder)
		lines = append(lines, "npm version --force --no-git-tag-version --ignore-scripts --no-workspaces-update --loglevel=error "+
			shellescape.Quote(s.Version))
	}
	for _, run := range s.withNeededBuilds(w) {
		enter(run.of.folder)
		lines = append(lines, s.runLine(manager, run))
	}
	if w.generated {
		lines = append(lines, `cd "$repository"`,
			"output=$(git ls-files -z --others --exclude=node_modules -- '*/package.json' | "+findGenerated+" "+shellescape.Quote(s.Name)+")",
			`cd "./$output"`)
	} else {
		enter(s.own.folder)
	}
	if w.cleaner != "" {
		lines = append(lines, s.programsOf(s.own)+" "+cleaners[w.cleaner])
	}
	if !installs || w.packer.tool != manager.tool || w.packer.release != manager.release {
		lines = append(lines, w.packer.bring()...)
	}
	lines = append(lines, w.packer.pack(s.own.Scripts["prepare"] != ""))
	return strings.Join(slices.Compact(withoutRepeatedFolders(lines)), "\n") + "\n"
}

// withoutRepeatedFolders drops each cd to the folder that the script is in already.
func withoutRepeatedFolders(lines []string) (kept []string) {
	current := `cd "$repository"/.`
	for _, line := range lines {
		if line != current {
			kept = append(kept, line)
		}
		if strings.HasPrefix(line, "cd ") {
			current = line
		}
	}
	return kept
}

func (s *sourceTree) installLines(manager sourceManager, w way) []string {
	only := s.own
	if slices.ContainsFunc(w.runs, func(run *scriptRun) bool { return run.of != s.own }) ||
		(manager.tool == "npm" && len(s.neededWorkspaces()) > 0) {
		only = nil
	}
	lines := []string{manager.install(s.root, only)}
	if s.dependsOn("patch-package") {
		lines = append(lines, s.programsOf(s.root)+" patch-package")
	}
	return lines
}

// withNeededBuilds puts the builds of the workspaces that the package depends on before its own scripts.
func (s *sourceTree) withNeededBuilds(w way) (runs []*scriptRun) {
	if len(w.runs) > 0 && w.runs[0].of == s.own {
		for _, workspace := range s.neededWorkspaces() {
			if found := planScripts(workspace, "build", "prepare", "prepack"); len(found) > 0 {
				runs = append(runs, found[0])
			}
		}
	}
	for _, run := range w.runs {
		if run.name != "prepack" || !w.packer.isBerry() {
			runs = append(runs, run)
		}
	}
	return runs
}

// runLine leaves a script to its manager, unless some of its commands are to be left out.
func (s *sourceTree) runLine(manager sourceManager, run *scriptRun) string {
	if !run.trimmed {
		return manager.tool + " run " + run.name
	}
	version := run.of.Version
	if run.of == s.own {
		version = s.Version
	}
	var commands []string
	for _, command := range run.commands {
		commands = append(commands, "sh -c "+shellescape.Quote(command))
	}
	return fmt.Sprintf("# %s, without its checks\n(\n  export %s\n  export npm_package_name=%s npm_package_version=%s\n  %s\n)",
		run.name, s.programsOf(run.of), shellescape.Quote(run.of.Name), shellescape.Quote(version), strings.Join(commands, "\n  "))
}

// programsOf returns the assignment that puts a package's programs, and the monorepo's, on PATH.
func (s *sourceTree) programsOf(p *ownPackage) string {
	var folders []string
	for _, folder := range slices.Compact([]string{p.folder, s.root.folder}) {
		folders = append(folders, `"$repository"/`+shellescape.Quote(path.Join(folder, modules, ".bin")))
	}
	return "PATH=" + strings.Join(folders, ":") + `:"$PATH"`
}
