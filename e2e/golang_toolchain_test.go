//go:build linux

package e2e

import (
	"crypto/rand"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/note"

	reg "github.com/provgate/provgate/internal/testregistry"
)

// goToolchainWorld has a checksum database. publish adds a stand-in toolchain, which leaves a mark if it ever runs on the host.
func goToolchainWorld(t *testing.T) (w *world, publish func(name string, age time.Duration, honest bool)) {
	w = goWorld(t)
	var sums sync.Map
	signer, verifier, _ := note.GenerateKey(rand.Reader, "sum.test")
	database := sumdb.NewServer(sumdb.NewTestServer(signer, func(_, version string) ([]byte, error) {
		lines, _ := sums.Load(version)
		return []byte(lines.(string)), nil
	}))
	w.public.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		asked := strings.Contains(r.URL.Path, "/sumdb/")
		if asked && !strings.HasSuffix(r.URL.Path, "/supported") {
			http.StripPrefix(reg.Proxy+"/sumdb/sum.test", database).ServeHTTP(rw, r)
		}
		return asked
	})
	w.env = append(w.env, "GOSUMDB="+verifier, "GONOSUMDB=*", "GOTOOLCHAIN=auto")
	return w, func(name string, age time.Duration, honest bool) {
		version := "v0.0.1-" + name + ".linux-" + runtime.GOARCH
		toolchain := release{Name: "golang.org/toolchain", Version: version, Age: age, Files: map[string]string{
			"bin/go":               "#!/bin/sh\ntouch " + w.home + "/ran\nexec \"$(dirname \"$0\")/../pkg/tool/any/compile\"\n",
			"pkg/tool/any/compile": "#!/bin/sh\necho stand-in " + name + "\n",
			"src/_go.mod":          "module std\n",
		}}
		sums.Store(version, w.public.Module(toolchain))
		if !honest {
			toolchain.Files["bin/extra"] = ""
			w.public.Module(toolchain)
		}
	}
}

func TestGoToolchainIsAPackage(t *testing.T) {
	w, publish := goToolchainWorld(t)
	publish("go1.98.1", 0, true)
	publish("go1.99.0", 0, true)
	w.write("go.mod", "module app.test/m\n\ngo 1.21\n\ntoolchain go1.98.1\n")
	w.pg("run", "--", "go", "version").ok().prints("go version go1.").says("go.mod asks for go1.98.1, which is not approved")
	w.neverAsked(w.public, "toolchain")
	w.run("go", "version").ok().prints("stand-in go1.98.1").says("1 signed by the registry")
	w.sh(`go; cat "$GOROOT/src/go.mod"; touch "$GOROOT/bin/go"`).fails().prints("module std").says("Read-only")

	w.write("go.sum", "")
	w.write("go.work", "go 1.99\n\nuse .\n")
	w.pg("approve", "--yes", "--", "go", "version").ok().prints("stand-in go1.99.0")
	w.absent(w.home + "/ran")
	w.pg("revoke", "pkg:golang/golang.org/toolchain").ok()
	w.run("go", "version").refused("was revoked")
	w.env = append(w.env, "GOTOOLCHAIN=local")
	w.run("go", "version").ok().prints("go version go1.").never("go1.99")
}

func TestGoToolchainPassesEveryCheck(t *testing.T) {
	w, publish := goToolchainWorld(t)
	publish("go1.97.0", 0, true)
	publish("go1.98.0", time.Hour, true)
	publish("go1.99.0", 0, false)
	for name, reason := range map[string]string{
		"go1.98.0": "min_age", "go1.99.0": "other bytes than everybody else gets", "go1.99.0-x/../../bin": "no version of Go",
	} {
		w.write("go.mod", "module app.test/m\n\ntoolchain "+name+"\n")
		w.run("go", "version").refused(reason)
	}
	w.write("go.mod", "module app.test/m\n\ntoolchain go1.97.0\n")
	w.env = append(w.env, "GOSUMDB=off")
	w.run("go", "version").ok().says("left out go1.97.0", "only the checksum database can vouch").never("stand-in")
}

func TestGoNestedModuleCountsFromInside(t *testing.T) {
	w, publish := goToolchainWorld(t)
	publish("go1.99.0", 0, true)
	w.host("git", "init", "-q").ok()
	w.goModule(".", w.public.Module(release{Name: "lib.test/left"}), "lib.test/left")
	w.goModule("plugin", w.public.Module(release{Name: "lib.test/right"}), "lib.test/right")
	w.goModule("newer", "")
	w.write("newer/go.mod", w.read("newer/go.mod")+"toolchain go1.99.0\n")
	w.run("go", "list", "-deps", "./...").ok().prints("lib.test/left").never("right", "go1.99", "left out")
	w.pg("run", "--", "go", "list", "./...").ok()
	w.pg("-C", "plugin", "run", "--approve", "--", "go", "list", "-deps", ".").ok().prints("lib.test/right")
	w.pg("-C", "newer", "run", "--approve", "--", "go", "version").ok().prints("stand-in go1.99.0")
	w.pg("run", "--", "go", "version").ok().prints("go version go1.")
	w.pg("run", "--", "sh", "-c", "cd newer && go version").ok().prints("stand-in go1.99.0")

	w.write("go.mod", w.read("go.mod")+"toolchain go1.99.0\n")
	w.pg("-C", "plugin", "run", "--", "go", "version").ok().prints("go version go1.")
}
