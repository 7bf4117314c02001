//go:build linux

package e2e

import (
	"testing"
)

// These fetch real packages from the registry that npm is configured with.

func TestWorkloadLoadsAndEqualsNpm(t *testing.T) {
	w := newWorld(t)
	w.useRealRegistry()
	w.copyIn("../bench/web-app")
	w.run("node", "load.js").ok().prints("loaded").says("esbuild@", "has an install script")
	w.sameTreeAsNpm()
}

func TestExamplesBuildAndTest(t *testing.T) {
	t.Parallel()
	for _, example := range []string{"vite", "jest", "workspaces"} {
		t.Run(example, func(t *testing.T) {
			w := newWorld(t)
			w.useRealRegistry()
			w.copyIn("../examples/" + example)
			locked := w.read("package-lock.json")
			w.sh("npm run build && npm test").ok()
			w.pg("run", "--offline", "--", "sh", "-c", "npm ci && npm test").ok()
			w.pg("run", "--offline", "--", "npm", "test").ok()
			if w.read("package-lock.json") != locked {
				t.Fatal("the lockfile changed")
			}
			w.absent("node_modules")
			if example == "workspaces" {
				w.pg("why", "ms@2.0.0").ok().prints("needed by  @example/clock")
			}
		})
	}
}
