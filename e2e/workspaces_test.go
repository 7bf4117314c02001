//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// manyWorkspaces locks a project with 40 of them. Only the first has a package of its own.
func manyWorkspaces(t *testing.T) *world {
	w := newWorld(t)
	entries := JSON{"packages/w0/node_modules/own": w.publish("own").Locked()}
	for i := range 40 {
		name := fmt.Sprint("w", i)
		described := JSON{"name": name, "version": "1.0.0"}
		if i == 0 {
			described["dependencies"] = JSON{"own": "1.0.0"}
		}
		w.write("packages/"+name+"/package.json", reg.Encode(described))
		entries["packages/"+name] = described
		entries["node_modules/"+name] = JSON{"resolved": "packages/" + name, "link": true}
	}
	w.lockWith(JSON{"workspaces": []string{"packages/*"}}, entries, w.publish("left"))
	return w
}

func (w *world) hasNoMountPoint() {
	w.Helper()
	if found := w.host("find", ".", "-name", "node_modules").ok().stdout; found != "" {
		w.Fatalf("the project has:\n%s", found)
	}
}

func TestWorkspaceWithoutPackagesIsMountedOnceItsFolderIsMade(t *testing.T) {
	w := manyWorkspaces(t)
	w.sh("ls -d packages/*/node_modules; cat packages/w0/node_modules/own/index.js").ok().prints("w0/node_modules", "own@1.0.0").never("w1/")
	w.sh("mkdir -p packages/w1/node_modules/planted").fails().says("Read-only file system")
	w.sh("cd packages/w2 && mkdir -p ./node_modules/.vite/deps && echo cached > node_modules/.vite/deps/a").ok()
	w.sh(`mkdir -p "$PWD/packages/w2/node_modules/" packages/w3/node_modules && grep -r cached packages/w[23]/node_modules`).
		ok().prints("w2/node_modules/.vite/deps/a").never("w3/")
	w.sh("cd packages/w7 && mkdir node_modules && ! mkdir node_modules && ! touch node_modules/planted").ok().says("Read-only file system")
	w.hasNoMountPoint()

	w.write("packages/w4/node_modules/hosts/index.js", "")
	w.sh("ls -A packages/w4/node_modules").ok().prints(".cache").never("hosts")
	w.check(os.RemoveAll(w.path("packages/w4/node_modules")))
	w.pg("run", "--untraced", "--", "mkdir", "-p", "packages/w1/node_modules/planted").fails().says("Read-only file system")
	w.hasNoMountPoint()

	w.write("packages/w5/.npmrc", "//registry.test/:_authToken=hunter2\n")
	w.sh("cat packages/w5/.npmrc").ok().never("hunter2")
	w.sh("mkdir -p made/planted && mv made packages/w6/node_modules").ok().says("packages/w6/node_modules")
	w.sh("cd packages/w8 && mkdir -p made/planted && mv made node_modules && mkdir -p node_modules").ok().says("packages/w8/node_modules")
}

func TestInstallerLeavesNothingInManyWorkspaces(t *testing.T) {
	w := manyWorkspaces(t)
	testenv.Need(t, "npm")
	w.sh("npm ci && mkdir -p packages/w1/node_modules/passing").ok()
	w.hasNoMountPoint()
}

func TestLockfileEditThatKeepsSizeAndTimeIsNoticed(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.publish("lift")
	for range 3 {
		w.run("true").ok()
	}
	for _, name := range []string{"package.json", "package-lock.json"} {
		before, err := os.Stat(w.path(name))
		w.check(err)
		w.write(name, strings.ReplaceAll(w.read(name), "left", "lift"))
		w.check(os.Chtimes(w.path(name), before.ModTime(), before.ModTime()))
	}
	w.pg("run", "--", "true").refused("it is not approved")
}
