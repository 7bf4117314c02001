//go:build linux

package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

func TestDiffShowsTheFactsAndThenTheChanges(t *testing.T) {
	w, _ := cargoWorld(t, "")
	w.check(os.Remove(w.path("Cargo.toml")))
	w.env = append(w.env, "GOPROXY="+w.public.URL+reg.Proxy, "GONOSUMDB=lib.test", "PIP_INDEX_URL="+w.public.URL+reg.Simple)
	w.preferSystemPython()
	w.lock(w.publish("left"))
	w.public.Publish(pkg{Name: "left", Version: "1.0.1"})
	w.public.Publish(pkg{
		Name: "left", Version: "1.1.0", Fields: JSON{"scripts": JSON{"postinstall": "touch " + w.path("ran") + " \x1b[2K"}},
		Files: map[string]string{"index.js": "run()\u202e\n"},
	})
	w.pg("diff", "pkg:npm/left@1.0.0", "1.0.1").ok().prints("left 1.0.0 → 1.0.1: nothing flagged\n", "+++ b/index.js")
	w.pg("diff", "pkg:npm/left", "1.1.0").ok().never("\x1b", "\u202e").
		saysInOrder("left 1.0.0 → 1.1.0: 1 fact to look at", "! new install script: postinstall (touch", "--- a/index.js", `+run()\u202e`)
	w.pg("diff", "--facts", "pkg:npm/left", "1.1.0").ok().prints("new install script").never("index.js")
	var report struct {
		Diff struct {
			Flagged []struct{ Kind string }
			Files   []struct{ To, Hunks string }
		}
	}
	w.pg("diff", "--json", "pkg:npm/left", "1.1.0").ok().decode(&report)
	if d := report.Diff; len(d.Flagged) != 1 || d.Flagged[0].Kind != "install" || !strings.Contains(d.Files[0].Hunks, "+run()\u202e\n") {
		t.Errorf("the report is %v", d)
	}
	w.absent("ran")
	w.pg("trust", "status").ok().prints("no trust repository yet")
	w.pg("diff", "pkg:npm/left", "9.0.0").exits(125).says("does not have left@9.0.0")
	w.pg("diff", "pkg:npm/left", "^1").exits(125).says("is not a version")
	w.pg("diff", "pkg:npm/other", "1.0.0").exits(125).says("locks 0 versions of other")
	w.pg("diff", "pkg:maven/a/b@1", "2").exits(125).says("maven packages cannot be compared")

	for _, tag := range []string{"", "source"} {
		w.public.Wheel(release{Name: "snake", Tag: tag})
		w.public.Wheel(release{Name: "snake", Tag: tag, Version: "1.1.0", Files: map[string]string{"a.pth": "import os\n", "setup.py": ""}})
	}
	w.pg("diff", "pkg:pypi/snake@1.0.0", "1.1.0").ok().prints("new start-up code: a.pth", "--- a/snake.dist-info/METADATA").never("install script")
	w.pg("diff", "pkg:pypi/snake@1.0.0?file_name=snake-1.0.0.tar.gz", "1.1.0").ok().prints("new install script: setup.py", "with snake-1.1.0.tar.gz")
	w.public.Crate(release{Name: "red_crab"})
	w.public.Crate(release{Name: "red_crab", Version: "1.1.0", Files: map[string]string{"build.rs": "fn main() {}\n"}})
	w.pg("diff", "pkg:cargo/red_crab@1.0.0", "1.1.0").ok().prints("new build-time code: build script (build.rs)", "--- a/src/lib.rs")
	w.public.Module(release{Name: "lib.test/gopher"})
	w.public.Module(release{Name: "lib.test/gopher", Version: "v1.1.0", Files: map[string]string{"c.go": "// #cgo LDFLAGS: -lm\n"}})
	w.pg("diff", "pkg:golang/lib.test/gopher@v1.0.0", "v1.1.0").ok().prints("cgo directives in c.go", "--- a/who.go").never("whole")
}

func TestReviewCarriesTheFactsOfEachUpgrade(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("calm"), w.publish("wild"))
	w.pg("approve", "--yes").ok().never("flagged", "compared with the files")
	wild := w.public.Publish(pkg{Name: "wild", Version: "1.0.1", Files: map[string]string{
		"index.js": "1", "logo.png": "\x7fELF\x00", "b.js": strings.Repeat("a;", 1000),
	}})
	w.lock(w.public.Publish(pkg{Name: "calm", Version: "1.0.1"}), wild)
	const line = "differs from 1.0.0: new binary (logo.png); new blob (b.js)"
	w.public.Requests()
	w.pg("review").ok().saysInOrder("! wild@1.0.1 "+line+"\n", "~ wild 1.0.0 → 1.0.1", "~ calm 1.0.0 → 1.0.1", "nothing flagged in its files")
	if since := strings.Join(w.public.Requests(), " "); strings.Contains(since, "1.0.0.tgz") {
		t.Errorf("it fetched what the store has: %s", since)
	}
	w.pg("review", "--markdown").ok().prints("⚠ `" + line + "`")
	w.pg("review", "--json").ok().prints(`"compared": true`, `"kind": "binary"`, `"subject": "logo.png"`)

	w.check(os.Rename(w.state+"/store", w.root+"/lost-store"))
	w.public.Intercept(func(answer http.ResponseWriter, request *http.Request) bool {
		gone := strings.HasSuffix(request.URL.Path, "calm-1.0.0.tgz")
		if gone {
			http.NotFound(answer, request)
		}
		return gone
	})
	w.pg("approve", "--yes").ok().says(line, "! calm@1.0.1 could not be compared with the files of 1.0.0").never("nothing flagged")
}

func TestReviewContactsNoEarlierAddress(t *testing.T) {
	w := newWorld(t)
	stranger := w.registry()
	remote := stranger.Publish(pkg{Name: "left"})
	stranger.Put("/left.tgz", remote.Tarball)
	remote.URL = stranger.URL + "/left.tgz"
	w.lockWith(JSON{"dependencies": JSON{"left": remote.URL}}, JSON{"node_modules/left": remote.Locked()})
	w.pg("approve", "--yes").ok()
	w.lock(w.public.Publish(pkg{Name: "left", Version: "1.0.1"}))
	w.pg("review").ok().prints("nothing flagged in its files")
	w.check(os.Rename(w.state+"/store", w.root+"/lost-store"))
	stranger.Requests()
	w.pg("review").ok().prints("could not be compared with the files of 1.0.0")
	w.neverAsked(stranger, "left")
}
