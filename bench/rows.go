//go:build linux

package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Each peer gets the workload's own pins, in its own lockfile format, and a cache of its own.
const prepareProjects = `
if [ -d "$BENCH/provgate" ]; then exit; fi
for tool in provgate changed npm pnpm bun; do cp -r bench/web-app "$BENCH/$tool"; cp bench/*.js "$BENCH/$tool"; done
cd "$BENCH/provgate" && provgate run --approve -- true && cp -r . ../native && provgate -C ../native materialize
if command -v pnpm; then cd "$BENCH/pnpm" && pnpm import --config.store-dir=../pnpm-cache/store --config.cache-dir=../pnpm-cache/meta; fi
if command -v bun; then cd "$BENCH/bun" && bun install --lockfile-only --cache-dir ../bun-cache; fi
`

// changeOnePackage locks a release of a small package that no round before it had.
const changeOnePackage = `echo >> ../changes
npm install --package-lock-only --ignore-scripts --no-audit --cache ../npm-cache --save-exact "nanoid@5.0.$(wc -l < ../changes)"`

func setUp(dir string) ([]row, error) {
	if err := errors.Join(prependPath("bin", ".tools/bin"), os.Setenv("BENCH", dir), os.Setenv("PROVGATE_HOME", dir+"/state")); err != nil {
		return nil, err
	}
	words := strings.Fields
	provgate := func(name, prepare, command string) contender {
		return contender{
			name: name, dir: filepath.Join(dir, "provgate"), setUp: prepareProjects, prepare: prepare, command: words("provgate " + command),
		}
	}
	installs := func(cold bool) (peers []contender) {
		for _, command := range []string{
			"bun install --frozen-lockfile --ignore-scripts --cache-dir ../bun-cache",
			"pnpm install --frozen-lockfile --ignore-scripts --store-dir ../pnpm-cache/store --config.cache-dir=../pnpm-cache/meta",
			"npm ci --ignore-scripts --prefer-offline --no-audit --cache ../npm-cache",
		} {
			name := words(command)[0]
			prepare := discard("node_modules")
			if cold {
				prepare += "; " + discard("../"+name+"-cache")
			}
			peers = append(peers, contender{name: name, dir: filepath.Join(dir, name), prepare: prepare, command: words(command)})
		}
		return peers
	}
	inside := func(script string) []contender {
		// Natively too, without a variable that would only slow Node's start.
		command := "env -u NODE_EXTRA_CA_CERTS node " + script
		contenders := []contender{
			{name: "native", dir: filepath.Join(dir, "native"), command: words(command)},
			provgate("provgate", "", "run -- "+command),
			{name: "gVisor", dir: filepath.Join(dir, "native"), command: words(gVisor + command)},
		}
		for i := range contenders {
			contenders[i].reportsTime = true
		}
		return contenders
	}
	changed := provgate("provgate, approving", changeOnePackage, "run --approve -- true")
	changed.dir = filepath.Join(dir, "changed")
	return append(ecosystemRows(dir), []row{
		{"warm", 3, slices.Concat([]contender{provgate("provgate run", "true", "run -- true")}, installs(false))},
		shimRow(dir),
		{"cold", 3, slices.Concat([]contender{
			provgate("provgate, approving", discard("../state"), "run --approve -- true"),
			provgate("provgate, already approved", discard("../state/store"), "run -- true"),
		}, installs(true))},
		{"changed", 7, []contender{changed, installs(false)[0]}},
		secondTest("jest", 31, contender{dir: filepath.Join(dir, "native")}, provgate("provgate", "", ""),
			"env -u NODE_EXTRA_CA_CERTS node_modules/.bin/jest"),
		{"read", 21, inside("read.js")},
		{"exec", 21, inside("exec.js")},
		{"team-start", 101, []contender{member(dir, "1 manifest", 1), member(dir, "10,000 manifests", 10_000)}},
		coveredRow(dir),
	}...), nil
}

// discard moves a folder aside. Deleting it would slow whoever comes next,
// because ext4 searches past recently freed inodes whenever it creates a file.
func discard(path string) string {
	return "if [ -e " + path + " ]; then mv " + path + ` "$(mktemp -d "$BENCH/old-XXXXXX")"; fi`
}
