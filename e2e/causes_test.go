//go:build linux

package e2e

import (
	"strings"
	"testing"
	"time"
)

func scriptedPackage(w *world, name string) *pkg {
	return w.public.Publish(pkg{Name: name, Fields: JSON{"scripts": JSON{"postinstall": "echo 1 > made.js"}}})
}

// ownLines counts what provgate has added to a command's output.
func (r result) ownLines() int { return strings.Count(r.stderr, "provgate: ") }

func TestHintNamesTheCauseAndNoOther(t *testing.T) {
	w := newWorld(t)
	w.lock(scriptedPackage(w, "native"), scriptedPackage(w, "banner"))
	w.host("git", "init", "-q").ok()
	w.run("true").ok().says("2 install scripts did not run")
	const telemetry = "curl -so /dev/null https://stats.test; "

	w.sh(telemetry+`node -e "require('native/made')"`).exits(1).
		says("the install script of native did not run", "allow scripts:pkg:npm/native").never("banner", "stats.test", "read-only")
	w.sh(telemetry+"git add README").fails().never("did not run", "stats.test").says("allow git:branches")
	w.sh("echo > node_modules/native/index.js").fails().says("approved packages are read-only").never("did not run")
	w.sh("touch /usr/lib/x").fails().says("a read-only folder").never("did not run")
	w.sh(telemetry+"curl -fsS https://api.test || { echo 'api.test is down' >&2; exit 1; }").exits(1).
		says("allow net:https://api.test").never("did not run", "stats.test")
	w.sh("echo 'an assertion failed' >&2; exit 1").exits(1).never("provgate")

	const cache = `node -e "fs.mkdirSync('node_modules/.mine/a', {recursive: true})" || mkdir node_modules/.mine/a`
	w.sh("mkdir node_modules/.mine").exits(1).never("did not run").followHint("to allow it")
	w.sh(cache).ok()
}

func TestCauseIsFoundWhereverTheOutputGoes(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.run("true").ok()
	const failing, cause = "provgate run -- sh -c 'echo one; echo two >&2; echo three; mkdir node_modules/.x'", "allow scratch:.x"
	w.host("sh", "-c", failing+" > log 2>&1; cat log").prints("one\ntwo\nthree\n", cause)
	w.host("sh", "-c", failing+" 2>&1 | cat").prints("one\ntwo\nthree\n", cause)
	// What an earlier command has left in the file is no cause of this one's failure.
	w.host("sh", "-c", "provgate run -- sh -c 'echo no; exit 1' 2>&1 >> log").never(cause)
	// A reader that leaves still ends the command, and not provgate.
	w.host("sh", "-c", "{ provgate run -- yes 2>&1; echo status=$? >&3; } 3>&2 | head -1").says("status=141")
	w.screen().press(failing+"\r", cause)
}

func TestRunThatSucceedsEndsBriefly(t *testing.T) {
	w := newWorld(t)
	w.lock(scriptedPackage(w, "one"), scriptedPackage(w, "two"), scriptedPackage(w, "three"))
	w.pg("approve", "--yes").ok()
	if r := w.sh("for host in a b c; do curl -s https://$host.test; done; true").ok().says("and 2 more", "3 install scripts"); r.ownLines() > 4 {
		r.fail("want at most four lines")
	}
	w.run("true").ok().never("provgate")
}

func TestOnlyANameThatWasTypedIsCalledALookalike(t *testing.T) {
	w := newWorld(t)
	known := []*pkg{w.publish("get-proto"), w.publish("plugin-import"), w.publish("express")}
	w.lock(known...)
	w.pg("approve", "--yes").ok()
	const month = 30 * 24 * time.Hour
	inherited := w.public.Publish(pkg{Name: "set-proto", Age: month})
	parent := w.public.Publish(pkg{Name: "parent", Fields: JSON{"dependencies": JSON{"set-proto": "1"}}})
	fork := w.public.Publish(pkg{Name: "plugin-import-x", Age: month})
	slip := w.public.Publish(pkg{Name: "exprses", Age: month})
	w.lockWith(nil, JSON{"node_modules/set-proto": inherited.Locked()}, append(known, parent, fork, slip)...)
	w.pg("approve", "--yes").ok().says("! exprses@1.0.0 is a new name").never("! set-proto", "! plugin-import-x")
}
