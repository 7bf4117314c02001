//go:build linux

package main

import (
	"path/filepath"
	"strings"
)

// shimRow shows what a shim adds to a warm run. It takes node, whose shim does the most: it asks whether the project is known.
// Both go through env, since the shim does not exist before the row is set up.
func shimRow(dir string) row {
	project := filepath.Join(dir, "provgate")
	shim := filepath.Join(dir, "state", "provgate-shims", "node")
	return row{"shim", 101, []contender{
		{name: "provgate run", dir: project, setUp: prepareProjects, command: strings.Fields("env provgate run -- node --version")},
		// A new state does not know the project, and the shim would then start node outside.
		{
			name: "by shim", dir: project, setUp: `provgate shims path; provgate -C "$BENCH/provgate" run --approve -- true`,
			command: []string{"env", shim, "--version"},
		},
	}}
}
