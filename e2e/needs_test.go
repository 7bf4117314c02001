//go:build linux

package e2e

import (
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

// mixedWorld has a Go module and an npm project at its root, a nested module, and examples that nobody could approve.
func mixedWorld(t *testing.T) *world {
	w := goWorld(t)
	w.goModule(".", w.public.Module(release{Name: "lib.test/left"}), "lib.test/left")
	w.goModule("tools", w.public.Module(release{Name: "lib.test/linter"}), "lib.test/linter")
	w.goModule("_examples/x", "gone.test/x v1.0.0 h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n", "gone.test/x")
	w.lock(w.publish("widget"))
	return w
}

func TestRunApprovesWhatItsCommandNeeds(t *testing.T) {
	w := mixedWorld(t)
	w.public.Requests()
	w.run("go", "list", "-deps", ".").ok().prints("lib.test/left").never("widget", "linter", "gone.test", "left out")
	w.neverAsked(w.public, "widget")

	// The command starts Node after all, in a way that its words do not show.
	w.sh(`go version && "$(echo edon | rev)" -v`).ok().says("left out package-lock.json", "provgate approve")
	w.sh("cd tools && go list -deps .").ok().prints("lib.test/linter").never("widget")
	w.sh("ls node_modules").ok().prints("widget").never("gone.test")

	// What is approved is mounted whether or not it is named.
	w.pg("run", "--", "sh", "-c", "go version; ls node_modules").ok().prints("widget")
}

func TestTroubleStopsOnlyTheCommandsThatMeetIt(t *testing.T) {
	w := mixedWorld(t)
	w.pg("approve", "--yes").ok()
	w.pg("revoke", "pkg:npm/widget").ok()
	w.sh("go list -deps . && ! ls node_modules/widget").ok().says("left out package-lock.json", "revoked")
	w.node("1").refused("revoked")
	w.run("true").refused("revoked")

	w.write("package-lock.json", "{")
	w.run("go", "list", "-deps", ".").ok().says("left out package-lock.json")
	w.node("1").exits(125).says("cannot use package-lock.json")
}

func TestFirstRunAsksOneQuestion(t *testing.T) {
	w := mixedWorld(t)
	w.lock(w.public.Publish(pkg{Name: "native", Fields: JSON{"scripts": JSON{"postinstall": "echo bu''ilt > made"}}}))
	s := w.screen()
	const command = "provgate run -- cat node_modules/native/made; echo status=$?\r"
	s.press(command, "lib.test/linter", "native@1.0.0 has an install script", "Approve? [y/N, or s")
	s.press("n\r", "you did not approve it", "status=77")
	w.pg("policy", "show").ok().never("native")

	s.press(command, "Approve? [y/N, or s")
	s.press("s\r", "built", "status=0")
	w.pg("status").ok().prints("tools/go.sum", "package-lock.json")
}

func TestRecordingSaysFirstThatItCannotAsk(t *testing.T) {
	w := newWorld(t)
	w.publish("left")
	w.write("package.json", reg.Encode(JSON{"name": "app"}))
	w.pg("approve", "--", "npm", "install", "left").refused("no terminal", "--yes")
	w.neverAsked(w.public, "left")
}
