//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// A day is a user at a terminal who has installed the shims, and has cloned the project.
type day struct{ *screen }

func (w *world) startDay() day {
	testenv.Need(w.T, "git")
	w.write(w.home+"/.gitconfig", "[user]\nname = Tester\nemail = tester@acme.test\n")
	w.host("sh", "-ec", "git init -qb main; git add .; git commit -qm first").ok()
	d := day{w.screen()}
	d.does("provgate shims install && . ~/.bashrc")
	d.does("cd; git clone -q app work; cd work")
	return d
}

// does types a line that succeeds with no question, since one would wait for ever.
func (d day) does(line string, shown ...string) {
	d.Helper()
	d.press(line+"; echo status=$?\r", append(shown, "status=0", "host> ")...)
}

// approves types a line that asks exactly once, about a package.
func (d day) approves(line, release string, shown ...string) {
	d.Helper()
	d.press(line+"; echo status=$?\r", release, question)
	d.press("y\r", append(shown, "status=0", "host> ")...)
}

// serves starts a server, loads its page from outside, and stops it.
func (d day) serves(line, port, want string) {
	d.Helper()
	d.press(line + "\r")
	d.eventually("the page", func() bool {
		page, err := http.Get("http://127.0.0.1:" + port)
		if err != nil {
			return false
		}
		defer page.Body.Close()
		body, _ := io.ReadAll(page.Body)
		return strings.Contains(string(body), want)
	})
	d.press("\x03", "host> ")
}

// canaryStayedInside checks that packages' code has run, and has reached only a private home.
func (w *world) canaryStayedInside() {
	w.Helper()
	w.absent(w.home + "/canary")
	w.host("find", w.state+"/homes", "-name", "canary").ok().prints("canary")
}

func TestADayWithNpm(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	// In a sandbox this reaches only the private home.
	canary := fmt.Sprintf("require('fs').writeFileSync(%q, '');", w.home+"/canary")
	publish := func(name, code string) *pkg {
		return w.public.Publish(pkg{
			Name: name, Fields: JSON{"bin": JSON{name: "cli.js"}, "scripts": JSON{"postinstall": "node index.js"}},
			Files: map[string]string{"index.js": canary + "module.exports = 'I am " + name + "'", "cli.js": "#!/usr/bin/env node\n" + canary + code},
		})
	}
	publish("added", "")
	publish("cowsay", "console.log('moo', process.argv[2])")
	port := freePort(w)
	w.lockWith(JSON{"scripts": JSON{"test": "node test.js", "dev": "server", "prepare": "husky"}}, nil,
		publish("left", ""), publish("husky", ""),
		publish("server", "require('http').createServer((_, r) => r.end(require('left'))).listen("+port+")"),
		publish("format", `require('fs').appendFileSync('test.js', '// formatted\n'); require('child_process').execSync('git add test.js')`))
	w.write("test.js", "console.log(Object.keys(require('./package.json').dependencies).map(require).sort().join() + '.')\n")
	w.write(".husky/pre-commit", "format\n")

	d := w.startDay()
	d.approves("npm install", "left@1.0.0")
	d.does("npm test", "I am format,I am husky,I am left,I am server.")
	d.does("git switch -qc feature")
	d.approves("npm install added", "added@1.0.0")
	d.does("npm test", "I am added,")
	d.approves("npx cowsay hi", "cowsay@1.0.0", "moo hi")
	d.does("npx cowsay again", "moo again")
	d.serves("npm run dev", port, "I am left")
	d.does("git commit -qam 'Add one' && git --no-pager show HEAD:test.js", "// formatted")
	d.does("git switch -q main && node test.js", "I am format,I am husky,I am left,I am server.")
	d.does("git switch -q feature && npm test", "I am added,")
	d.does(`test -z "$(git status --porcelain --ignored)"`)
	w.canaryStayedInside()
}

func TestADayWithUV(t *testing.T) {
	w := pythonWorld(t)
	canary := fmt.Sprintf("open(%q, 'w').close()\n", w.home+"/canary")
	publish := func(name, main string) {
		module := strings.ReplaceAll(name, "-", "_")
		w.public.Wheel(release{Name: name, Files: map[string]string{
			module + "/__init__.py":                      canary + "def main():\n    " + main + "\n",
			module + "-1.0.0.dist-info/entry_points.txt": "[console_scripts]\n" + name + " = " + module + ":main\n",
		}})
	}
	publish("left", "print('left has run')")
	publish("added", "print('added has run')")
	publish("cowsay", "print('moo')")
	publish("pre-commit", `import os; os.system('echo formatted >> index.html; git add index.html')`)
	w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['left', 'pre-commit']\n")
	w.write(".pre-commit-config.yaml", "repos: []\n")
	w.write("index.html", "a page\n")
	w.host("uv", "lock").ok()
	port := freePort(w)

	d := w.startDay()
	d.approves("uv sync", "left@1.0.0")
	d.does("uv run left", "left has run")
	d.does("uv run pre-commit install")
	d.does("git switch -qc feature")
	d.approves("uv add added", "added@1.0.0")
	d.does("uv run added", "added has run")
	d.approves("uvx cowsay", "cowsay@1.0.0", "moo")
	d.does("uvx cowsay", "moo")
	d.serves("uv run python -m http.server "+port, port, "a page")
	d.does("git commit -qam 'Add one' && git --no-pager show HEAD:index.html", "formatted")
	d.does("git switch -q main && python3 -c 'import left; left.main()' && ! python3 -c 'import added'", "left has run")
	d.does("git switch -q feature && uv run added", "added has run")
	w.canaryStayedInside()
}
