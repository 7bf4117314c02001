//go:build linux

package e2e

import (
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

func TestSeveralLanguagesInOneRunFromAnyFolder(t *testing.T) {
	w := pythonWorld(t)
	w.env = append(w.env, "GOPROXY="+w.public.URL+reg.Proxy, "GOFLAGS=-buildvcs=false")
	w.lock(w.publish("left"))
	w.host("sh", "-ec", "git init -q; mkdir -p web docs examples/broken; mv package* web; echo '{' > examples/broken/package-lock.json").ok()
	w.write("services/api/requirements.txt", hashed(w.public.Wheel(release{Name: "left"})))
	w.goModule("services/one", w.public.Module(release{Name: "lib.test/one"}), "lib.test/one")
	w.goModule("services/two", w.public.Module(release{Name: "lib.test/two"}), "lib.test/two")
	all := "cd " + w.project + `; (cd web; node -p "require('left')"); python -c 'import left; left.main()'; go -C services/one list -deps; go -C services/two list -deps`
	w.sh(all).ok().prints("left@1.0.0\nleft@1.0.0\nlib.test/one", "lib.test/two")
	for _, dir := range []string{"web", "docs", "services/two"} {
		w.pg("-C", dir, "run", "--offline", "--", "sh", "-ec", all).ok().never("provgate:")
	}
	w.pg("status").ok().prints("web/package-lock.json: approved", "services/one/go.sum: approved").never("examples")
	w.pg("sbom").ok().prints("pkg:pypi/left@1.0.0", "pkg:golang/lib.test/two@v1.0.0", "pkg:npm/left@1.0.0")
	w.pg("-C", "examples/broken", "run", "--", "true").exits(125).says("package-lock.json")
}

func TestLockfilesAreNotSearchedForAtEveryStart(t *testing.T) {
	w := newWorld(t)
	w.write("deep/er/README", "")
	w.host("git", "init", "-q").ok()
	w.run("true").ok()
	w.lock(w.publish("left"))
	w.host("sh", "-c", "mv package* deep/er").ok()
	w.run("true").ok().never("left")
	w.host("git", "add", ".").ok()
	w.run("true").ok().says("+ left@1.0.0")
	w.write("deep/Cargo.lock", "version = 9\n")
	w.run("false").fails().says("deep has a new lockfile")
	w.run("true").ok().says("left out deep/Cargo.lock: cannot use Cargo.lock: its version is 9")
}
