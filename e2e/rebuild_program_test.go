//go:build linux

package e2e

import (
	"archive/zip"
	"bytes"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// Each rebuild here compiles Go's runtime. So there are few, each shows several things, and none optimises.

// authorsGo runs a script as a program's author would, outside provgate.
func (w *world) authorsGo(script string) {
	w.Helper()
	testenv.Need(w.T, "go")
	w.host("sh", "-ec", "export CGO_ENABLED=0 GOFLAGS=-modcacherw GOSUMDB=off GOTOOLCHAIN=local; "+script).ok()
}

// zipUp writes files of the project into an archive.
func (w *world) zipUp(archive string, names ...string) {
	var packed bytes.Buffer
	files := zip.NewWriter(&packed)
	for _, name := range names {
		file, err := files.Create(name)
		w.check(err)
		file.Write([]byte(w.read(name)))
	}
	w.check(files.Close())
	w.write(archive, packed.String())
}

func TestRebuildOfAReleasedGoProgram(t *testing.T) {
	w := goWorld(t)
	h := w.gitHost()
	const main = "package main\nimport lib \"left.test/left\"\nvar version, date string\nfunc main() { println(lib.Who, version, date) }\n"
	sums := w.public.Module(release{Name: "left.test/left"})
	commit := h.commit("tool", map[string]string{
		"go.mod": "module git.test/acme/tool\n\ngo 1.22\n\nrequire left.test/left v1.0.0\n", "go.sum": sums, "main.go": main,
		"README.md": "read me\n", ".goreleaser.yml": "builds:\n- flags: [-trimpath]\n",
	}, "", "git tag -am release v1.2.0")
	flags := "-s -w -X main.version=1.2.0 -X main.commit=" + commit + " -X main.date=2099-01-02T03:04:05Z -X main.builtBy=goreleaser"
	w.authorsGo(`here=$PWD; git clone -q ` + h.dir + `/tool.git ../author; cd ../author; cp README.md "$here"
		go build -trimpath -gcflags 'all=-N -l' -ldflags '` + flags + `' -o "$here/tool"
		printf 'package main\nfunc init() { println("planted") }\n' >planted.go; echo planted.go >.git/info/exclude
		go build -trimpath -gcflags 'all=-N -l' -ldflags '` + flags + `' -o "$here/planted"`)
	source := h.URL + "/tool.git"

	w.zipUp("tool.zip", "tool", "README.md")
	var report struct {
		Rebuilt struct{ Verdict, Link string }
	}
	w.pg("rebuild", "--json", "tool.zip", "--source", source).ok().prints(flags, `"identical"`, "README.md").decode(&report)
	if link := w.read(report.Rebuilt.Link); report.Rebuilt.Verdict != "equivalent" || !strings.Contains(link, h.URL+"/tool") {
		t.Errorf("%+v: %s", report, link)
	}

	w.write("install.sh", "true\n")
	w.write("README.md", "run install.sh\n")
	w.zipUp("planted.zip", "planted", "README.md", "install.sh")
	w.pg("rebuild", "planted.zip", "--source", source+"@"+commit).exits(77).never("signed").
		prints("different: planted.zip", "+file git.test/acme/tool/planted.go", "+function main.init", ".text", "changed    README.md", "added      install.sh")

	// A source with a recipe of its own is built by that.
	w.recipe("echo by the recipe >out/tool")
	w.pg("rebuild", "tool").exits(77).prints("compared with what", "by the recipe")
}

func TestRebuildOfAnInstalledGoProgram(t *testing.T) {
	w := goWorld(t)
	w.public.Module(release{Name: "tool.test/tool", Files: map[string]string{
		"cmd/say/main.go": "package main\nimport lib \"tool.test/tool\"\nvar server string\nfunc main() { println(lib.Who, server) }\n",
	}})
	w.authorsGo(`GOBIN=$PWD go install -gcflags 'all=-N -l' -ldflags '-X main.server=other.test' tool.test/tool/cmd/say@v1.0.0`)
	w.pg("rebuild", "say").ok().never("  signed ").
		prints("equivalent: say", "tool.test/tool/cmd/say v1.0.0", "build ID", "GOMODCACHE=", "not signed", "not its source: -X main.server=other.test")

	// None of these gets as far as a build.
	program := w.read("say")
	_, sum, _ := strings.Cut(program, "v1.0.0\th1:")
	w.write("other", strings.ReplaceAll(program, sum[:43], strings.Repeat("A", 43)))
	w.pg("rebuild", "other").exits(77).prints("different: other", "+h1:AAAA", "other files than its source has")
	w.write("hostile", strings.ReplaceAll(program, "-X main.server=", "-extld=/bin/sh "))
	w.pg("rebuild", "hostile").exits(125).prints("could not build", `"-extld=/bin/sh" is not known to be harmless`)
}
