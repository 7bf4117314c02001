//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
)

const question = "Approve? [y/N"

func addingWorld(t *testing.T) *world {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.publish("added")
	w.pg("approve", "--yes").ok()
	return w
}

// enterShell starts a sandboxed shell.
func (s *screen) enterShell(flags string) {
	s.Helper()
	s.press("provgate run "+flags+` -- env PS1='bo''x> ' bash --norc`+"\r", "box> ")
}

func TestAddingAPackageIsTheUsualCommand(t *testing.T) {
	w := addingWorld(t)
	w.run("npm", "install", "-D", "added").ok().says("+ added@1.0.0", `package.json gains`)
	w.pg("run", "--", "node", "-p", "require('added')").ok().prints("added@1.0.0")
	w.absent("node_modules")
	w.run("npm", "install", "-D", "added").ok().never("to approve")

	// A plain install locks what has been typed into package.json.
	w.publish("typed")
	w.replaceIn("package.json", `"left":`, `"typed": "1", "left":`)
	w.run("npm", "install").ok().says("+ typed@1.0.0")
	w.run("npm", "uninstall", "added").ok()
	w.pg("run", "--", "ls", "node_modules").ok().prints("typed").never("added")
}

func TestSandboxedShellAsksOnceAndGetsThePackage(t *testing.T) {
	w := addingWorld(t)
	w.publish("declined")
	w.write("earlier", w.read("package-lock.json"))
	s := w.screen()
	s.enterShell("")
	s.press("npm install declined; echo status=$?\r", "asks to run: npm install declined", "+ declined@1.0.0", question)
	s.press("\x03", "you did not approve it", "status=77", "box> ")
	s.press("npm install added; echo status=$?\r", "+ added@1.0.0", question)
	s.press("y\r", "status=0", "box> ")
	s.press(`node -p "require('added')"; touch node_modules/added/x; touch node_modules/.cache/x && echo cach""ed`+"\r",
		"added@1.0.0", "Read-only", "cached")
	if lockfile := w.read("package-lock.json"); !strings.Contains(lockfile, "added") || strings.Contains(lockfile, "declined") {
		t.Fatalf("the lockfile is %s", lockfile)
	}

	// As after a switch of branch.
	s.press(`cp earlier package-lock.json; node -p "fs.readdirSync('node_modules').filter(n => n[0] != '.') + '!'"`+"\r", "left!")
	w.publish("hinted")
	s.press("provgate approve -- npm install hinted; provgate run -- ls -1 node_modules/hinted\r", "+ hinted@1.0.0", question)
	s.press("y\r", "index.js")
	s.press("provgate approve -- sh -c 'echo r''an'\r", "Record it, on a copy of the project?")
	s.press("n\r", "you did not agree")
	s.press("provgate allow env:HOME\r", "outside the sandbox")
}

func TestNothingInsideAnswersTheQuestion(t *testing.T) {
	w := addingWorld(t)
	w.write("forge.sh", `node -e "setInterval(() => { fs.writeSync(1, 'y\\n'); fs.appendFileSync('ticks', '.') }, 50)" &
		until [ -s ticks ]; do sleep 0.05; done
		printf 'Approve? [y/N] \033[8m'
		provgate approve --yes -- npm install added
		echo status=$?
		npm install --yes added
		echo status=$?`)
	before := w.read("package-lock.json")
	s := w.screen()
	s.press("TERM=xterm provgate run --approve -- sh forge.sh\r", "asks to run")
	// These keys answer the forged question.
	s.press("y\r", "\x1b[0m", "+ added@1.0.0", question)
	ticks := w.read("ticks")
	time.Sleep(500 * time.Millisecond)
	s.mu.Lock()
	shown := s.unread
	s.mu.Unlock()
	if w.read("ticks") != ticks || strings.Contains(shown, "\n") {
		t.Fatalf("the sandbox ran during the question, or something answered it: %q", shown)
	}
	s.press("n\r", "status=77", "asks to run", question)
	s.press("n\r", "status=77", "host> ")
	if w.read("package-lock.json") != before {
		t.Fatal("the lockfile has changed")
	}
	w.sh("provgate approve --yes -- npm install added").refused("no terminal")
	w.sh("provgate run --approve -- npm install added").refused("no terminal")
	w.run("ls", "node_modules").ok().never("added")
}

func TestKeysTypedBeforeTheQuestionAreNoAnswer(t *testing.T) {
	w := addingWorld(t)
	s := w.screen()
	s.enterShell("")
	w.lock(w.publish("other"))
	var early sync.Once
	w.public.Intercept(func(http.ResponseWriter, *http.Request) bool {
		early.Do(func() { s.pty.WriteString("y\r") })
		return false
	})
	s.press("provgate approve; echo status=$?\r", question)
	s.press("n\r", "status=")
	w.pg("run", "--", "true").refused("it is not approved")
}

func TestRequestIsSettledOutsideWhileTheSandboxRuns(t *testing.T) {
	w := addingWorld(t)
	agent := w.start("run", "--approve", "--", "sh", "-c",
		`npm install added; echo status=$?; read line; node -p "require('added')" && npm install added`)
	w.pg("approve").ok().says("a sandbox asks to run this", "npm install added", "left waiting")
	w.neverAsked(w.public, "added")
	s := w.screen()
	s.press("provgate approve\r", "npm install added", "+ added@1.0.0", question)
	s.press("y\r", "host> ")
	io.WriteString(agent.stdin, "\n")
	agent.resume().ok().prints("added@1.0.0").says("refused added", "the request is waiting")
	w.pg("approve").ok().never("asks to run")

	// --yes is for a sandbox that still waits, and not for what one has left behind.
	w.publish("second")
	w.pg("run", "--", "npm", "install", "second").refused("the request is waiting")
	w.pg("approve", "--yes").ok().says("left waiting").never("+ second")
	agent = w.start("run", "--", "sh", "-c", `npm install second; echo status=$?; read line; node -p "require('second')"`)
	w.pg("approve", "--yes").ok().says("+ second@1.0.0")
	agent.resume().ok().prints("second@1.0.0")

	w.sh(`provgate approve -- npm install "$(printf '\377')"`).refused("no request was left")
	w.sh(`for i in $(seq 20); do provgate approve -- echo $i; done`).refused("16 requests are waiting already")
}

func TestSandboxedShellAddsWithUVCargoAndGo(t *testing.T) {
	t.Parallel()
	adds := func(w *world, add, use, want string) {
		w.pg("approve", "--yes").ok()
		s := w.screen()
		s.enterShell("")
		s.press(add+"; echo status=$?\r", "added", question)
		s.press("y\r", "status=0", "box> ")
		s.press(use+"\r", want)
	}
	t.Run("uv", func(t *testing.T) {
		w := pythonWorld(t)
		w.public.Wheel(release{Name: "left"})
		w.public.Wheel(release{Name: "added"})
		w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['left']\n")
		w.host("uv", "lock").ok()
		adds(w, "uv add added", `uv run python -c "import added; print('imp' + 'orted')"`, "imported")
	})
	t.Run("cargo", func(t *testing.T) {
		w, _ := cargoWorld(t, "left = '1'")
		w.public.Crate(release{Name: "left"})
		w.public.Crate(release{Name: "added"})
		adds(w, "cargo add added", "cargo tree --locked --offline", "added v1.0.0")
	})
	t.Run("go", func(t *testing.T) {
		w := goWorld(t)
		w.goModule(".", w.public.Module(release{Name: "lib.test/left"}), "lib.test/left")
		w.public.Module(release{Name: "lib.test/added"})
		adds(w, "go get lib.test/added", fmt.Sprintf("GOPROXY=off go list -f %q lib.test/added", "{{.Module.Version}}!"), "v1.0.0!")
	})
}

func TestToolIsAskedForFromInside(t *testing.T) {
	w := addingWorld(t)
	w.publishTool("say", "1.0.0", nil)
	w.publishTool("shout", "1.0.0", nil)
	s := w.screen()
	s.enterShell("")
	s.press("npx -y say hi\r", "asks for the tool", question)
	s.press("y\r", "say 1.0.0 hi")

	agent := w.start("run", "--", "sh", "-c", "npx -y shout; echo status=$?; read line; npx -y shout hi")
	w.pg("approve", "--yes").ok().says("+ shout@1.0.0")
	agent.resume().ok().prints("shout 1.0.0 hi")
}

func TestRecordingForAnAgentSeesNoHiddenFile(t *testing.T) {
	w := addingWorld(t)
	w.write(".env", "TOKEN=hush\n")
	s := w.screen()
	s.enterShell("--profile agent")
	s.press("provgate approve -- sh -c 'echo .env*: $(cat .env) end; exit 1'\r", "Record it")
	s.press("y\r", ".env*: end")
}
