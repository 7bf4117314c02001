//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// These are the habits of real projects' tools, each in small.

func TestAChildCanBeReapedOnceItsPidfdIsReady(t *testing.T) {
	w := pythonWorld(t)
	w.run("python3", "-c", `
import os, select
late = 0
for _ in range(300):
    child = os.fork()
    if child == 0:
        os._exit(3)
    handle = os.pidfd_open(child)
    select.select([handle], [], [])
    late += os.waitpid(child, os.WNOHANG) != (child, 3 << 8)
    os.close(handle)
print("late:", late)`).ok().prints("late: 0\n")
}

func TestAThreadCanExecAfterItsLeaderHasEnded(t *testing.T) {
	w := pythonWorld(t)
	w.run("python3", "-c", `
import ctypes, os, threading
threading.Timer(0.2, os.execv, ["/bin/sh", ["sh", "-c", "exit 7"]]).start()
ctypes.CDLL(None).pthread_exit(None)`).exits(7)
}

// pyenvShim does what pyenv does for pip: it picks a wrapper, and then lets the system's hooks choose again.
const pyenvShim = `#!/bin/bash
root=${0%/shims/pip}
pyenv-which() { echo "$root/versions/3/bin/$1"; }
PYENV_COMMAND=pip PYENV_BIN_PATH=$root/pip-rehash PYENV_COMMAND_PATH=$root/pip-rehash/pip
shopt -s nullglob
for hook in /etc/pyenv.d/exec/*.bash; do source "$hook"; done
exec "$PYENV_COMMAND_PATH" "$@"
`

func TestPipUnderPyenvLeavesTheShimsAlone(t *testing.T) {
	w := newWorld(t)
	root := w.home + "/.pyenv"
	for name, script := range map[string]string{
		"shims/pip": pyenvShim, "versions/3/bin/pip": "#!/bin/sh\necho pip did $1\n", "pip-rehash/pip": "#!/bin/sh\ntouch ~/.pyenv/shims/new\n",
	} {
		w.write(root+"/"+name, script)
		w.check(os.Chmod(root+"/"+name, 0o755))
	}
	w.env[0] = strings.Replace(w.env[0], ":", ":"+root+"/shims:", 1)
	w.run("pip", "install", "left").ok().prints("pip did install")
	w.run(root + "/pip-rehash/pip").fails().says("Read-only")
}

func TestCachesOutsideTheScratchFoldersAreWritable(t *testing.T) {
	t.Parallel()
	check := func(w *world) {
		const state = "node_modules/vitest/dist/vendor/tsconfig.tmp.tsbuildinfo"
		w.sh("mkdir -p node_modules/.vitest/deps && echo kept > " + state).ok()
		w.sh("cat " + state).ok().prints("kept")
		w.pg("run", "--fresh", "--", "cat", state).exits(1).says("tsbuildinfo: No such file")
		w.sh("touch node_modules/vitest/dist/vendor/new").fails().says("Read-only")
		w.sh("mkdir -p node_modules/.astro").fails().says("Read-only")
		w.pg("store", "check").ok()
	}
	vitest := pkg{Name: "vitest", Files: map[string]string{"dist/vendor/index.js": ""}}
	t.Run("npm", func(t *testing.T) {
		w := newWorld(t)
		w.lock(w.public.Publish(vitest))
		check(w)
	})
	t.Run("pnpm", func(t *testing.T) {
		testenv.Need(t, "pnpm")
		w := newWorld(t)
		w.public.Publish(vitest)
		w.write("package.json", `{"dependencies":{"vitest":"1"}}`)
		w.pg("approve", "--yes", "--", "pnpm", "install").ok()
		check(w)
	})
}

func TestFrameworksSendNoTelemetryWithoutANetwork(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.run("env").ok().prints("NEXT_TELEMETRY_DISABLED=1")
	w.pg("allow", "net:"+w.registry().URL).ok()
	w.run("env").ok().never("NEXT_TELEMETRY")
}

func TestAScriptThatLacksItsProgramLeadsToApproval(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.public.Publish(pkg{Name: "linter", Fields: JSON{"bin": "index.js"}, Files: map[string]string{"index.js": "#!/bin/sh\necho linted\n"}})
	w.write("package.json", `{"scripts":{"test":"linter"},"devDependencies":{"linter":"1"}}`)
	w.pg("run", "--", "npm", "test").exits(127).says("which has no lockfile", "run with --approve")
	w.run("npm", "test").ok().prints("linted")
}
