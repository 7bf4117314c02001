package npm

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"deps.dev/util/semver"
	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A sourceManager is a package manager as a recipe uses it.
type sourceManager struct {
	tool string
	// release is the version or range to fetch. If it is empty, the tool on PATH will do.
	release string
	// flavour is a key of flavours, or empty for npm.
	flavour string
	locked  bool
}

// pnpmWriters has the releases that wrote each version of the lockfile. They are ranges, since only the older ones may have existed.
var pnpmWriters = map[string]string{"": "<=10", "5": "6 - 7", "6": "8", "9": "9 - 10"}

// manager returns the one that package.json pins, or else one that suits the lockfile.
func (s *sourceTree) manager() sourceManager {
	var lock ecosystem.Lockfile
	for _, name := range lockfileNames {
		if file := path.Join(s.root.folder, name); lock.File == "" && s.has(file) {
			lock = ecosystem.Lockfile{File: name, Data: readSource(s.Files, file)}
		}
	}
	lockTool := "npm"
	if other := managers[lock.File]; other != nil {
		lockTool = other.tool
	}
	var fields managerFields
	_ = json.Unmarshal(s.root.raw, &fields, ecosystem.Lenient) // then it pins none
	pin := fields.pin(lockTool)
	m := sourceManager{tool: cmp.Or(pin.tool, lockTool)}
	if pin.tool == "" && lock.File == "" && s.has(path.Join(s.root.folder, pnpmWorkspace)) {
		m.tool = "pnpm"
	}
	m.locked = lock.File != "" && lockTool == m.tool
	if _, err := semver.NPM.ParseConstraint(pin.release()); err == nil && !isAddress(pin.version) {
		m.release = pin.release()
	}
	if m.tool == "npm" {
		return m
	}
	m.release = cmp.Or(m.release, writerOf(lock, m.tool))
	m.flavour = m.tool
	if m.tool == "yarn" && !isClassicRange(m.release) {
		m.flavour = "yarn4"
		if major := strings.TrimLeft(m.release, "^~=v"); strings.HasPrefix(major, "2") || strings.HasPrefix(major, "3") {
			m.flavour = "yarn3"
		}
		if yarnPathSetting().Match(readSource(s.Files, path.Join(s.root.folder, ".yarnrc.yml"))) {
			m.release = "1" // it hands over to the repository's own yarn
		}
	}
	return m
}

func writerOf(lock ecosystem.Lockfile, tool string) string {
	version := ""
	if found := pnpmVersionLine().FindSubmatch(head(lock.Data)); found != nil {
		version = string(found[1])
	}
	if tool == "pnpm" && pnpmWriters[version] != "" {
		return pnpmWriters[version]
	}
	return suitable(lock, tool, "")
}

func (m sourceManager) isBerry() bool { return m.tool == "yarn" && m.flavour != "yarn" }

// bring returns the lines that put the manager first on PATH.
func (m sourceManager) bring() (lines []string) {
	if m.release == "" {
		return nil
	}
	wanted := shellescape.Quote(managerPackage(m.tool, m.release) + "@" + m.release)
	lines = append(lines,
		`tools=$(mktemp -d)`,
		`(cd "$tools" && npm install --prefix . --ignore-scripts --loglevel=error --no-fund `+wanted+")",
		`PATH=$tools/node_modules/.bin:$PATH`)
	if m.flavour == "" {
		return lines
	}
	if m.tool != "yarn" {
		// Where the manager is a binary, this script of its package puts that in place.
		lines = append(lines, `(cd "$tools"/node_modules/`+m.tool+` && if [ -f install.js ]; then node install.js; fi)`)
	}
	for _, variable := range flavours[m.flavour].env("$tools") {
		name, value, _ := strings.Cut(variable, "=")
		lines = append(lines, fmt.Sprintf(`export %s="%s"`, name, value))
	}
	return lines
}

// install returns the command that installs the root's dependencies and one workspace's, or those of all if that is nil.
//
// A lockfile is often out of date by the package's own version, so the manager may fall back on amending it.
// No dependency's install script runs.
func (m sourceManager) install(root, only *ownPackage) string {
	frozen, amending := m.installCommands()
	var narrowing []string
	if only != nil && only != root {
		folder := "./" + strings.TrimPrefix(only.folder, root.folder+"/")
		narrowing = map[string][]string{
			"npm":  {"--include-workspace-root", "--workspace", folder},
			"pnpm": {"--filter", "{.}", "--filter", "{" + folder + "}..."},
		}[m.tool]
	}
	command := shellescape.QuoteCommand(slices.Concat(amending, narrowing))
	if !m.locked {
		return command
	}
	return shellescape.QuoteCommand(slices.Concat(frozen, narrowing)) + " ||\n  " + command
}

func (m sourceManager) installCommands() (frozen, amending []string) {
	if m.tool == "npm" {
		const flags = " --force --ignore-scripts --include=dev --loglevel=error --no-fund"
		return strings.Fields("npm ci" + flags), strings.Fields("npm install --no-save" + flags)
	}
	frozen = flavours[m.flavour].install
	amending = slices.DeleteFunc(slices.Clone(frozen), func(word string) bool { return word == "--frozen-lockfile" || word == "--immutable" })
	switch {
	case m.tool == "pnpm":
		amending = append(amending, "--no-frozen-lockfile")
	case m.isBerry():
		amending = append(amending, "--no-immutable")
	}
	return frozen, amending
}

// packWithoutShell keeps npm 10 and older from running prepare, which they do whatever they are told.
const packWithoutShell = `idle=$(mktemp -d); echo '#!/bin/sh' >"$idle/sh"; chmod +x "$idle/sh"; PATH=$idle:$PATH `

// pack returns the command that packs the current folder into $OUT. It runs no script, except that berry always runs prepack.
func (m sourceManager) pack(hasPrepare bool) string {
	switch {
	case m.tool == "pnpm":
		return `pnpm pack --config.ignore-scripts=true --pack-destination "$OUT" >/dev/null`
	case m.tool == "bun":
		return `bun pm pack --ignore-scripts --destination "$OUT"`
	case m.isBerry():
		return `yarn pack --out "$OUT/package.tgz"`
	case m.tool == "yarn":
		return `yarn pack --ignore-scripts --filename "$OUT/package.tgz"`
	}
	// From another folder, npm takes a workspace for a package like any other. Its older releases know no other destination.
	command := `npm pack --ignore-scripts --loglevel=warn "$package"`
	if hasPrepare {
		command = packWithoutShell + command
	}
	return `package=$PWD; cd "$OUT"` + "\n" + command
}
