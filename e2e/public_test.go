//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// publicExample builds examples/materialize, which is a module of its own and so can import nothing internal.
var publicExample = sync.OnceValues(func() ([]byte, error) {
	root, err := filepath.Abs("..")
	if err != nil {
		return nil, err
	}
	build := exec.Command("sh", "-ec", `go work init . "$1"; go build -o "$2/materialize" .`, "sh", root, binDir)
	build.Dir = root + "/examples/materialize"
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=", "GOWORK="+binDir+"/go.work")
	return build.CombinedOutput()
})

func (w *world) otherProgram(args ...string) result {
	w.Helper()
	if output, err := publicExample(); err != nil {
		w.Fatalf("%v: %s", err, output)
	}
	return w.host(binDir+"/materialize", args...)
}

func TestAnotherModuleMaterializesAnApprovedProject(t *testing.T) {
	testenv.Need(t, "node")
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.pg("approve", "--yes").ok()
	w.pg("store", "gc", "--unused-for", "0s").ok()
	mounts := w.otherProgram().ok().prints("package-lock.json node_modules ")
	w.absent("node_modules")
	mounts.prints(w.pg("store", "path").ok().stdout)
	w.otherProgram("-copy").ok()
	w.host("node", "-p", `require("left")`).ok().prints("left@1.0.0")

	w.pg("revoke", "pkg:npm/left").ok()
	w.otherProgram().exits(1).says("was revoked")
	w.lock(w.publish("right"))
	w.otherProgram().exits(1).says("not found")
}

func TestAnotherModuleGetsAManagersRealTreeOrAnError(t *testing.T) {
	testenv.Need(t, "node", "bun")
	w := newWorld(t)
	w.publish("left")
	w.write("package.json", `{"name": "app", "dependencies": {"left": "1.0.0"}}`)
	w.write("bunfig.toml", "[install]\nlinker = \"isolated\"\n") // which only bun itself lays out
	w.pg("approve", "--yes", "--", "bun", "install").ok()
	w.write("node_modules/own/index.js", "the user's")
	w.otherProgram("-copy").exits(1).says("only a sandbox can install its packages")
	w.read("node_modules/own/index.js")

	w.pg("store", "path").ok()
	w.otherProgram("-copy").ok()
	w.host("node", "-p", `require("left")`).ok().prints("left@1.0.0")
}
