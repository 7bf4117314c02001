//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/provgate/provgate/internal/durable"
)

// goProject moves to a new project. It imports packages that import no others, so that the runtime is never compiled.
func (w *world) goProject(name string, imports ...string) {
	w.project = w.home + "/" + name
	w.write("go.mod", "module app.test/"+name+"\n\ngo 1.21\n")
	w.write("lib.go", "package lib\nimport _ \""+strings.Join(imports, "\"\nimport _ \"")+"\"\n")
}

// sealAfter runs a script, and does the work of the process that it leaves behind. At that one's priority it could take minutes here.
func (w *world) sealAfter(script string) result {
	w.Helper()
	w.pg("run", "--", "true").ok()
	ran, args := w.leaveBehind(script)
	w.pg(args...).ok()
	return ran
}

// leaveBehind runs a script, ends the process that it leaves behind before that has done anything, and returns its arguments.
func (w *world) leaveBehind(script string) (result, []string) {
	w.Helper()
	w.write(w.state+"/lookups/libraries/held", "")
	turn, err := durable.LockDir(w.state+"/lookups/libraries", durable.Exclusive)
	w.check(err)
	defer turn.Close()
	ran := w.host("env", "-u", "PROVGATE_BACKGROUND", "provgate", "run", "--", "sh", "-ec", script).ok()
	var args []string
	w.eventually("a process is left to seal what the run has not", func() bool {
		for _, file := range w.glob("/proc/[0-9]*/cmdline") {
			line, _ := os.ReadFile(file) // it may have ended
			if strings.Contains(string(line), w.project+"\x00store\x00precompile\x00") {
				args = strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
				pid, err := strconv.Atoi(filepath.Base(filepath.Dir(file)))
				w.check(err)
				w.check(syscall.Kill(pid, syscall.SIGKILL))
			}
		}
		return args != nil
	})
	return ran, args[1:]
}

func TestGoProjectsShareOnlyASealedStandardLibrary(t *testing.T) {
	w := goWorld(t)
	const spoil = "find ~/.cache/go-build -name '*-d' | while read f; do printf planted | dd of=$f conv=notrunc status=none; done"
	const compiledUTF8, compiledUTF16 = "-p unicode/utf8 ", "-p unicode/utf16 "

	// The first project has its own way with the compiler and with the results.
	w.goProject("first", "unicode/utf8")
	w.sealAfter("GOFLAGS=-gcflags=all=-D=planted go build -x; " + spoil).says(compiledUTF8)

	w.goProject("second", "unicode/utf8", "unicode/utf16")
	w.sh("go version; ls -A ~/.cache").never("go-build")
	w.sealAfter("go build -x; " + spoil).says(compiledUTF16).never(compiledUTF8)
	w.pg("store", "check").ok()
	w.host("grep", "-rl", "planted", w.state+"/store").exits(1)

	w.goProject("third", "unicode/utf8", "unicode/utf16")
	w.sh("go build -x").ok().says("-p app.test/third ").never(compiledUTF8, compiledUTF16)
	w.sh("go build -x -trimpath").ok().says(compiledUTF8)

	// The copy is made from outside the sandbox, where a link would lead elsewhere.
	w.goProject("linked", "unicode/utf8")
	w.write(w.root+"/outside/kept", "")
	w.sh("ln -s " + w.root + "/outside ~/.cache; mkdir -p " + w.root + "/outside; go build -x").ok().says(compiledUTF8)
	w.absent(w.root + "/outside/go-build")
}
