//go:build linux

package e2e

import (
	"crypto/sha512"
	"fmt"
	"net/http"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

func scripted(name, script string) pkg {
	return pkg{Name: name, Fields: JSON{"scripts": JSON{"postinstall": script}}}
}

func TestAllowedScriptRunsOnceAndIsSealed(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	hidden := pkg{Name: "hidden", TarballFields: JSON{"scripts": JSON{"install": "echo built > built"}}}
	w.lock(w.public.Publish(scripted("allowed", "date +%N > built; chmod 4777 built")), w.public.Publish(scripted("other", "touch built")), w.public.Publish(hidden))
	w.run("true").ok().says("3 install scripts did not run (allowed, hidden, other)")
	w.run("true").ok().never("did not run")
	w.run("cat", "node_modules/allowed/built").fails().says("provgate allow scripts:pkg:npm/allowed@1.0.0")
	w.pg("status").prints("allow scripts:pkg:npm/other@1.0.0")

	w.pg("allow", "scripts:pkg:npm/allowed", "scripts:pkg:npm/hidden").ok()
	first := w.sh("cat node_modules/*/built; stat -c %a node_modules/allowed/built; test ! -e node_modules/other/built").ok().prints("built\n755").says("once and confined")
	w.pg("run", "--offline", "--rehash", "--", "sh", "-c", "cat node_modules/*/built; stat -c %a node_modules/allowed/built").ok().prints(first.stdout).never("confined")
	w.sh("echo x > node_modules/allowed/built").fails().says("Read-only")
	w.sh("npm ci && test -e node_modules/allowed/built && test ! -e node_modules/other/built").ok()

	w.pg("revoke", "pkg:npm/allowed").ok()
	w.pg("run", "--", "true").refused("was revoked")
	w.pg("revoke", "--undo", "pkg:npm/allowed").ok()
	w.policy("")
	w.run("cat", "node_modules/allowed/built").exits(1).says("provgate allow scripts:pkg:npm/allowed@1.0.0")
}

func TestFailedScriptSealsNothing(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	w.lock(w.public.Publish(scripted("broken", "echo no compiler >&2; exit 1")))
	w.pg("allow", "scripts:pkg:npm/broken").ok()
	for range 2 {
		w.run("touch", "ran").exits(125).says("no compiler", "nothing was sealed")
	}
	w.absent("ran")
}

func TestScriptDownloadIsPinnedByDigest(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	const address = "http://files.acme.test/tool.bin?v=1"
	proxy := w.registry()
	proxy.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool { fmt.Fprint(rw, "a binary"); return true })
	w.env = append(w.env, "HTTP_PROXY="+proxy.URL)
	w.lock(w.public.Publish(scripted("fetcher", "probe get '"+address+"' > tool && grep -q binary tool")))
	w.pg("allow", "scripts:pkg:npm/fetcher").ok()
	w.run("true").refused("it is not pinned", "provgate approve --download '"+address+"'")
	w.neverAsked(proxy, "/")

	digest := fmt.Sprintf("sha512:%x", sha512.Sum512([]byte("a binary")))
	w.pg("approve", "--yes", "--download", address).ok().says(digest)
	w.pg("run", "--offline", "--", "cat", "node_modules/fetcher/tool").ok().prints("a binary")
	w.pg("revoke", digest).ok()
	w.run("true").refused("was revoked")
}

func TestProjectsOwnScriptCannotNameSecretsAsInputs(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	w.env = append(w.env, "PROVGATE_HOME="+w.path("state"))
	w.lockWith(JSON{"scripts": JSON{"postinstall": "cat notes ci.key state/trust/keys/root.key > node_modules/left/index.js || true"}}, nil, w.publish("left"))
	w.write("notes", "an input")
	w.pg("trust", "key", "./ci").ok()
	w.env = append(w.env, "PROVGATE_KEYS="+w.path("ci.key"))
	w.pg("allow", "scripts:project").ok()
	w.sh("cat node_modules/left/index.js").ok().prints("an input").never("PRIVATE KEY")
}

func TestProjectsOwnScriptIsKeyedOnItsInputs(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	w.lockWith(JSON{"scripts": JSON{"postinstall": "npm run patch", "patch": "sh tools/patch.sh"}}, nil, w.publish("left"))
	w.write("tools/patch.sh", "test $CI = true && cat patches/left db/schema > node_modules/left/index.js && touch generated")
	w.write("patches/left", "first patch")
	w.write("db/schema", "")
	w.pg("approve", "--yes").ok()
	w.pg("status").ok().never("skipped")
	w.pg("materialize").ok().says("the project's own postinstall script did not run")
	w.pg("allow", "scripts:project").ok()
	w.run("true").exits(125).says("db/schema", "script_input")
	w.pg("allow", "script_input:db").ok()

	w.sh("cat node_modules/left/index.js").ok().prints("first patch").says("generated was not kept")
	w.write("README", "no input")
	w.sh("cat node_modules/left/index.js").ok().prints("first patch").never("confined")
	w.write("patches/left", "second patch")
	w.sh("cat node_modules/left/index.js").ok().prints("second patch")
	w.absent("generated")
}

func TestSlowNativeAddonBuildsConfinedAndLoadsFromTheSnapshot(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "g++", "make", python)
	w.useRealRegistry()
	w.write("package.json", `{"name":"app"}`)
	w.pg("approve", "--yes", "--", "npm", "install", "unix-dgram@2").ok()
	query := `socket = require("unix-dgram").createSocket("unix_dgram"); opened = socket.fd > 2; socket.close(); ({opened})`
	w.node(query).fails().says("the install script of unix-dgram did not run").followHint("to allow it")
	w.node(query).ok().prints("opened: true").says("once and confined")
	w.pg("run", "--offline", "--", "node", "-p", query).ok().prints("opened: true").never("confined")
}
