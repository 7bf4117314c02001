//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// A lock is a workload as one tool locks it.
type lock struct {
	tool, workload string
	// convert writes the tool's lockfile, with the workload's own pins.
	convert string
	// add locks the package that follows it, and installs nothing.
	add string
}

var (
	npmLock  = lock{"npm", "web-app", "true", "npm install --package-lock-only --ignore-scripts --no-audit --save-exact"}
	pnpmLock = lock{"pnpm", "web-app", "pnpm import && rm package-lock.json", "pnpm add --lockfile-only --ignore-scripts --save-exact"}
	bunLock  = lock{"bun", "web-app", "bun install --lockfile-only && rm package-lock.json", "bun add --lockfile-only --exact"}
	uvLock   = lock{tool: "uv", workload: "python-app", convert: "uv lock"}
	webLocks = []lock{npmLock, pnpmLock, bunLock}
)

// A peer is one mode of a package manager.
type peer struct {
	name    string
	lock    lock
	install string
}

const (
	bunInstall  = "bun install --frozen-lockfile --ignore-scripts"
	pnpmInstall = "pnpm install --frozen-lockfile --trust-lockfile --ignore-scripts"
)

var (
	fastPeers = []peer{
		{"bun", bunLock, bunInstall},
		{"bun, global store", bunLock, "env BUN_INSTALL_GLOBAL_STORE=1 " + bunInstall + " --linker isolated"},
		{"pnpm", pnpmLock, pnpmInstall},
		{"pnpm, global store", pnpmLock, pnpmInstall + " --config.enable-global-virtual-store=true"},
	}
	webPeers = append(slices.Clone(fastPeers), peer{"npm", npmLock, "npm ci --ignore-scripts --prefer-offline --no-audit"})
	uvPeer   = peer{"uv sync", uvLock, "uv sync --frozen"}
)

// cachesIn returns the variables that keep every tool's cache in one folder.
func cachesIn(dir string) []string {
	return []string{
		"BUN_INSTALL_CACHE_DIR=" + dir + "/bun", "npm_config_cache=" + dir + "/npm", "UV_CACHE_DIR=" + dir + "/uv",
		"pnpm_config_store_dir=" + dir + "/pnpm-store", "pnpm_config_cache_dir=" + dir + "/pnpm",
	}
}

// lockingCaches keeps what is fetched for a lockfile from warming a contender's cache.
var lockingCaches = "export " + strings.Join(cachesIn(`"$BENCH"/locking`), " ")

// contender has a folder of its own, with the link project to its checkout, its caches, and provgate's state.
func (l lock) contender(dir, row, name, command string) contender {
	own := filepath.Join(dir, row, strings.NewReplacer(" ", "", ",", "-", "'", "").Replace(name))
	locked := filepath.Join(dir, "locked-"+l.tool)
	setUp := fmt.Sprintf(`if [ ! -d "$LOCKED" ]; then cp -r bench/%s "$LOCKED"; (cd "$LOCKED"; %s; %s); fi; mkdir -p "$OWN"; %s`,
		l.workload, lockingCaches, l.convert, checkOut)
	return contender{
		name: name, dir: own + "/project", setUp: setUp, command: strings.Fields(command),
		env: append(cachesIn(own+"/cache"), "OWN="+own, "LOCKED="+locked, "PROVGATE_HOME="+own+"/state"),
	}
}

// checkOut puts the locked workload at a path that no tool has seen.
const checkOut = `new=$(mktemp -d "$OWN/checkout-XXXXXX"); cp -r "$LOCKED/." "$new"; ln -sfn "$new" "$OWN/project"`

// provgate returns a contender whose lockfile is approved.
func (l lock) provgate(dir, row, name, arguments string) contender {
	c := l.contender(dir, row, name, "provgate "+arguments)
	c.setUp += `; provgate -C "$OWN/project" run --approve -- true`
	return c
}

func installRows(dir string) []row {
	return []row{
		{"warm", 7, warmContenders(dir, "warm", webLocks, webPeers)},
		{"cold", 3, coldContenders(dir, "cold", webLocks, webPeers)},
		changedRow(dir),
		{"python-warm", 5, warmContenders(dir, "python-warm", []lock{uvLock}, []peer{uvPeer})},
		pythonColdRow(dir),
	}
}

// pythonColdRow lets provgate leave the bytecode to a background process, as it does outside CI. uv compiles none.
// That process is ended at once, since it would slow whoever comes next.
func pythonColdRow(dir string) row {
	contenders := coldContenders(dir, "python-cold", []lock{uvLock}, []peer{uvPeer})
	for i, c := range contenders {
		if c.command[0] == "provgate" {
			contenders[i].command = slices.Concat(strings.Fields("env -u CI -u PROVGATE_BACKGROUND"), c.command)
			contenders[i].cleanUp = `pkill -KILL -f "^provgate .*$OWN/.* store precompile"`
		}
	}
	return row{"python-cold", 5, contenders}
}

func warmContenders(dir, row string, locks []lock, peers []peer) (all []contender) {
	for _, l := range locks {
		all = append(all, l.provgate(dir, row, "provgate, "+l.tool, "run -- true").after(checkOut))
	}
	for _, p := range peers {
		all = append(all, p.lock.contender(dir, row, p.name, p.install).after(checkOut))
	}
	return all
}

func coldContenders(dir, row string, locks []lock, peers []peer) (all []contender) {
	for _, l := range locks {
		approving := l.contender(dir, row, "provgate approving, "+l.tool, "provgate run --approve -- true")
		all = append(all, approving.after(checkOut, discard(`"$OWN/state"`)))
	}
	for _, l := range locks {
		approved := l.provgate(dir, row, "provgate approved, "+l.tool, "run -- true")
		all = append(all, approved.after(checkOut, discard(`"$OWN/state/store"`), discard(`"$OWN/state/lookups"`)))
	}
	for _, p := range peers {
		all = append(all, p.lock.contender(dir, row, p.name, p.install).after(checkOut, discard(`"$OWN/cache"`)))
	}
	return all
}

// changedRow keeps each checkout as the last round left it, and locks a release of a small package that no round before had.
func changedRow(dir string) row {
	change := func(l lock) string {
		return lockingCaches + `; echo >> "$OWN/changes"; ` + l.add + ` "nanoid@5.0.$(wc -l < "$OWN/changes")"`
	}
	changed := row{name: "changed", rounds: 7}
	for _, l := range webLocks {
		changed.contenders = append(changed.contenders, l.provgate(dir, "changed", "provgate, "+l.tool, "run --approve -- true").after(change(l)))
	}
	for _, p := range fastPeers {
		changed.contenders = append(changed.contenders, p.lock.contender(dir, "changed", p.name, p.install).after(change(p.lock)))
	}
	return changed
}

// after returns the contender with shell commands that come before each round.
func (c contender) after(commands ...string) contender {
	c.prepare = strings.Join(commands, "; ")
	return c
}
