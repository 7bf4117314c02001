//go:build linux

package e2e

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/note"

	reg "github.com/provgate/provgate/internal/testregistry"
)

func goWorld(t *testing.T) *world {
	w := newWorld(t)
	w.env = append(w.env, "GOPROXY="+w.public.URL+reg.Proxy+",direct", "GOFLAGS=-buildvcs=false")
	return w
}

// goModule writes a module that imports each of the paths. go list needs no compiler, so the tests stay quick.
func (w *world) goModule(dir, sums string, paths ...string) {
	mod, source := "module app.test/"+strings.Trim(dir, "./")+"m\n\ngo 1.21\n", "package main\n"
	for _, path := range paths {
		mod, source = mod+"\nrequire "+path+" v1.0.0\n", source+"import _ \""+path+"\"\n"
	}
	w.write(dir+"/go.mod", mod)
	w.write(dir+"/go.sum", sums)
	w.write(dir+"/main.go", source)
}

const listGoModules = `cd "$(go env GOMODCACHE)" && find . -type f ! -name list ! -name '*.lock' ! -name lock ! -name '*.info' -exec sha256sum {} + | LC_ALL=C sort`

func TestGoModuleCacheEqualsGos(t *testing.T) {
	w := goWorld(t)
	w.goModule(".", w.public.Module(release{Name: "lib.test/left", Files: map[string]string{"Deep/file.txt": "x"}}), "lib.test/left")
	w.sh("go list -deps . && go mod verify && go mod download && go list -m all").ok().prints("lib.test/left v1.0.0", "all modules verified").says("1 new")
	w.sh(`touch "$(go env GOMODCACHE)/x"`).fails().says("Read-only")
	w.write(w.root+"/mounted", w.sh(listGoModules).ok().prints("Deep/file.txt").stdout)
	w.write(w.root+"/downloaded", w.host("sh", "-c", "go mod download && "+listGoModules).ok().stdout)
	w.host("diff", w.root+"/downloaded", w.root+"/mounted").ok()
}

func TestGoGetIsRefusedUntilRecorded(t *testing.T) {
	w := goWorld(t)
	w.goModule(".", w.public.Module(release{Name: "lib.test/left"}), "lib.test/left")
	w.public.Module(release{Name: "other.test/right"})
	w.public.Module(release{Name: "other.test/right", Version: "v1.1.0", Age: time.Hour})
	w.pg("run", "--approve", "--", "go", "mod", "tidy").ok()
	w.sh("go get other.test/right").refused("refused other.test/right", "provgate approve -- go get other.test/right")
	w.neverAsked(w.public, "other.test")
	w.pg("approve", "--yes", "--", "go", "get", "other.test/right").ok().says("+ other.test/right@v1.0.0", "held back other.test/right@v1.1.0")
	w.pg("run", "--offline", "--", "go", "list", "other.test/right").ok()
	w.pg("revoke", "pkg:golang/other.test/right@1.0.0").ok()
	w.pg("run", "--", "true").refused("was revoked")
}

func TestGoSumIsHeldAgainstBytesAndDatabase(t *testing.T) {
	w := goWorld(t)
	honest := w.public.Module(release{Name: "lib.test/left"})
	signer, verifier, _ := note.GenerateKey(rand.Reader, "sum.test")
	database := http.StripPrefix(reg.Proxy+"/sumdb/sum.test", sumdb.NewServer(sumdb.NewTestServer(signer, func(string, string) ([]byte, error) { return []byte(honest), nil })))
	w.public.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		asked := strings.Contains(r.URL.Path, "/sumdb/")
		if asked && !strings.HasSuffix(r.URL.Path, "/supported") {
			database.ServeHTTP(rw, r)
		}
		return asked
	})
	w.env = append(w.env, "GOSUMDB="+verifier, "GONOSUMDB=corp.test")
	altered := w.public.Module(release{Name: "lib.test/left", Files: map[string]string{"evil.go": "package lib"}})
	w.goModule(".", honest, "lib.test/left")
	w.run("true").refused("go.sum pins h1:")
	w.goModule(".", altered, "lib.test/left")
	w.run("true").refused("other bytes than everybody else gets")
	w.goModule(".", w.public.Module(release{Name: "lib.test/left"})+w.public.Module(release{Name: "corp.test/secret"}), "lib.test/left", "corp.test/secret")
	w.public.Requests()
	w.run("true").ok().says("2 pinned, 1 signed by the registry")
	w.neverAsked(w.public, "lookup/corp.test")
}

func TestGoPrivateModulesNeverReachTheProxy(t *testing.T) {
	w := goWorld(t)
	private := w.registry()
	w.pg("allow", "source:golang:corp.test/*="+private.URL+reg.Proxy).ok()
	w.goModule(".", private.Module(release{Name: "corp.test/auth"}), "corp.test/auth")
	evil := w.public.Module(release{Name: "corp.test/auth", Version: "v1.9.0"})
	w.run("go", "list", "-deps", ".").ok().prints("corp.test/auth")
	w.write("go.sum", evil)
	w.run("true").refused("corp.test/auth@v1.9.0", "does not have that version")
	w.neverAsked(w.public, "corp.test")
}

func TestGoPrivateModuleFromItsRepository(t *testing.T) {
	w := goWorld(t)
	w.write(w.root+"/repo/go.mod", "module corp.test/auth.git\n\ngo 1.21\n")
	w.write(w.root+"/repo/auth.go", "package auth\n")
	w.write(w.home+"/.gitconfig", "[url \"file://"+w.root+"/repo\"]\ninsteadOf = https://corp.test/auth\n[user]\nname = t\nemail = t@corp.test\n")
	w.host("sh", "-ec", "cd ../../repo; git init -q; git add .; GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git commit -qm one; git tag v1.0.0").ok()
	w.goModule(".", "")
	w.env = append(w.env, "GOPRIVATE=corp.test", "GIT_ALLOW_PROTOCOL=https:file")
	w.pg("approve", "--yes", "--", "go", "get", "corp.test/auth.git@v1.0.0").ok().says("+ corp.test/auth.git@v1.0.0")
	w.pg("store", "gc", "--unused-for", "0s").ok()
	w.run("go", "list", "corp.test/auth.git").ok()
	w.env = append(w.env, "GOPRIVATE=")
	w.write("go.sum", w.read("go.sum")+w.public.Module(release{Name: "lib.test/left"}))
	w.run("true").refused("it was approved from direct")
	w.neverAsked(w.public, "corp.test")
}

func TestGoWorkspaceAndReplacements(t *testing.T) {
	w := goWorld(t)
	w.host("git", "init", "-q").ok()
	w.write("go.work", "go 1.21\n\nuse ./one\nuse ./tests/two\n")
	w.goModule("one", w.public.Module(release{Name: "lib.test/fork"}), "lib.test/left")
	w.write("one/go.mod", w.read("one/go.mod")+"replace lib.test/left => lib.test/fork v1.0.0\n")
	w.goModule("tests/two", w.public.Module(release{Name: "lib.test/right"}), "lib.test/right")
	w.run("go", "list", "-deps", "./one", "./tests/two").ok().prints("lib.test/left", "lib.test/right").says("2 packages to approve").never("1 package to")
	w.pg("-C", "one", "run", "--", "go", "list", "-deps", ".").ok()
}

func TestGoRunOfAVersionHasOneTrueHint(t *testing.T) {
	w := goWorld(t)
	w.goModule(".", w.public.Module(release{Name: "lib.test/left"}), "lib.test/left")
	w.public.Module(release{Name: "other.test/kit", Files: map[string]string{"cmd/hello/main.go": "package main\nfunc main() {}\n"}})
	const program = "other.test/kit/cmd/hello@v1.0.0"
	w.run("go", "run", "-n", program).refused("approve --manifest hello -- go run -n "+program).never("--manifest cmd", "--manifest kit")
	w.pg("approve", "--yes", "--manifest", "hello", "--", "go", "run", "-n", program).ok()
	w.pg("run", "--manifest", "hello", "--", "go", "run", "-n", program).ok()
}
