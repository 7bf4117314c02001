//go:build linux

package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// prepareProjects approves the web workload in the folder provgate, and copies it with its packages to the folder native.
const prepareProjects = `
if [ -d "$BENCH/provgate" ]; then exit; fi
cp -r bench/web-app "$BENCH/provgate" && cp bench/*.js "$BENCH/provgate"
cd "$BENCH/provgate" && provgate run --approve -- true && cp -r . ../native && provgate -C ../native materialize
`

func setUp(dir string) ([]row, error) {
	err := errors.Join(
		prependPath("bin", ".tools/newer/bin", ".tools/bin"),
		os.Setenv("BENCH", dir),
		os.Setenv("PROVGATE_HOME", dir+"/state"),
		os.Setenv("PROVGATE_BACKGROUND", "off"), // it would slow whoever comes next
	)
	if err != nil {
		return nil, err
	}
	native := contender{name: "native", dir: filepath.Join(dir, "native"), setUp: prepareProjects}
	sandboxed := contender{name: "provgate", dir: filepath.Join(dir, "provgate"), setUp: prepareProjects}
	// Natively too, without a variable that would only slow Node's start.
	const plainly = "env -u NODE_EXTRA_CA_CERTS "
	return slices.Concat(ecosystemRows(dir), installRows(dir), []row{
		shimRow(dir),
		secondTest("jest", 21, native, sandboxed, plainly+"node_modules/.bin/jest"),
		selfTimed("read", 31, native, sandboxed, strings.Fields(plainly+"node read.js")),
		selfTimed("exec", 31, native, sandboxed, strings.Fields(plainly+"node exec.js")),
		{"team-start", 101, []contender{member(dir, "1 manifest", 1), member(dir, "10,000 manifests", 10_000)}},
		coveredRow(dir),
	}), nil
}

// selfTimed runs a command that prints its own duration, natively and in a sandbox.
func selfTimed(name string, rounds int, native, sandboxed contender, command []string) row {
	native.name = "native"
	native.command = command
	native.reportsTime = true
	sandboxed.command = append(strings.Fields("provgate run --"), command...)
	sandboxed.reportsTime = true
	return row{name, rounds, []contender{native, sandboxed}}
}

// secondTest times a test command from inside. The round that warms up fills its caches.
func secondTest(name string, rounds int, native, sandboxed contender, test string) row {
	script := "start=$(date +%s%N); " + test + " >&2; echo $((($(date +%s%N) - start) / 1000000))"
	return selfTimed(name, rounds, native, sandboxed, []string{"sh", "-ec", script})
}

// discard moves a folder aside. Deleting it would slow whoever comes next,
// because ext4 searches past recently freed inodes whenever it creates a file.
func discard(path string) string {
	return "if [ -e " + path + " ]; then mv " + path + ` "$(mktemp -d "$BENCH/old-XXXXXX")"; fi`
}
