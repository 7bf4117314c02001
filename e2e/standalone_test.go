//go:build linux

package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// publishTool publishes a package whose program and install script each try to write a file in the user's home.
func (w *world) publishTool(name, version string, fields JSON) *pkg {
	leave := fmt.Sprintf("const fs = require('fs'); try { fs.writeFileSync(%q, '') } catch {}\n", w.home+"/canary")
	own := JSON{"bin": JSON{name: "cli.js"}}
	for key, value := range fields {
		own[key] = value
	}
	return w.public.Publish(pkg{Name: name, Version: version, Fields: own, Files: map[string]string{
		"setup.js": leave + "fs.writeFileSync('built', '')",
		"cli.js": "#!/usr/bin/env node\n" + leave + fmt.Sprintf(`try { fs.writeFileSync(__dirname + '/changed', '') } catch {}
console.log('%s %s', process.argv.slice(2).join('|'), fs.readdirSync(__dirname).join())
if (process.argv[2] == 'scaffold') fs.writeFileSync('made', '')`, name, version),
	}})
}

func TestAToolIsPinnedOnceAndThenStartsOffline(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.publishTool("say", "1.0.0", JSON{"scripts": JSON{"postinstall": "node setup.js"}})
	w.pg("run", "--", "npx", "-y", "say@latest", "hi").refused("the tool say@latest: it is not approved").followHint("to approve it unasked")
	w.publishTool("say", "1.1.0", nil)
	for _, runner := range []string{"npx", "npm exec --", "pnpm dlx", "yarn dlx", "bunx", "bun x"} {
		w.host("sh", "-c", "provgate run --offline -- "+runner+" say@latest 'a b' --c").ok().prints("say 1.0.0 a b|--c").never("built", "changed")
	}
	// The real runner finds it at the gate.
	w.pg("run", "--offline", "--", "npx", "-p", "say@latest", "sh", "-c", "npx -y say@latest").ok().prints("say 1.0.0")
	w.pg("allow", "scripts:pkg:npm/say").ok()
	w.pg("-C", w.home, "run", "--", "npx", "say@latest").ok().prints("say 1.0.0", "built").says("no project folder")
	w.pg("-C", "/", "run", "--", "npx", "-p", "say@latest", "say").ok().prints("say 1.0.0")
	w.pg("run", "--", "npx", "-p", "say@latest", "shout").fails().says("no program called shout", "npx --package=say@latest say")
	w.pg("approve", "--tool", "--yes", "--", "npx", "say@latest").ok().says("1.1.0")
	w.pg("run", "--", "npx", "say@latest").ok().prints("say 1.1.0")
	w.pg("revoke", "pkg:npm/say@1.1.0").ok()
	w.pg("run", "--", "npx", "say@latest").refused("revoked")
	w.absent(w.home + "/canary")
}

func TestAProjectHasNoSayInAToolsPin(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.publish("deep")
	w.public.Publish(pkg{Name: "deep", Version: "1.1.0"})
	w.publishTool("say", "1.0.0", JSON{"dependencies": JSON{"deep": "1"}})
	other := w.registry()
	w.write(".npmrc", "registry="+other.URL+"\n")
	w.write("package.json", `{"overrides":{"deep":"1.0.0"}}`)
	w.run("npx", "say").ok().says("+ deep@1.1.0").prints("say 1.0.0")
	w.neverAsked(other, "/")
}

func TestAMistypedToolIsCalledALookalike(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.lock(w.publish("prettier"))
	w.pg("approve", "--yes").ok()
	w.publishTool("pretteir", "1.0.0", nil)
	w.pg("approve", "--tool", "--yes", "--", "npx", "pretteir").ok().says("! pretteir@1.0.0 is a new name")
}

func TestAProjectsOwnProgramComesBeforeATool(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.publishTool("check", "9.0.0", nil)
	w.publishTool("say", "1.0.0", nil)
	w.lock(w.publishTool("checker", "1.0.0", JSON{"bin": JSON{"check": "cli.js"}}))
	s := w.screen()
	s.press("provgate run -- npx say hi; echo status=$?\r", "+ checker@1.0.0", "+ say@1.0.0", "Approve? [y/N]")
	s.press("y\r", "say 1.0.0 hi", "status=0")
	w.run("npx", "check").ok().prints("checker 1.0.0").never("9.0.0")
	w.pg("run", "--", "npx", "checker@latest").ok().prints("checker 1.0.0")
}

func TestAStarterKitFillsAnEmptyFolder(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.check(os.Remove(w.path("README")))
	w.publishTool("create-kit", "1.0.0", nil)
	w.run("npm", "create", "kit@latest", "scaffold", "--", "--template", "x").ok().prints("create-kit 1.0.0 scaffold|--template|x")
	w.host("ls", "-A").ok().prints("made").never("node_modules", "package")
}

func TestAPythonToolIsPinned(t *testing.T) {
	w := pythonWorld(t)
	w.public.Wheel(release{Name: "extra"})
	w.public.Wheel(release{Name: "lint", Files: map[string]string{"lint-1.0.0.dist-info/entry_points.txt": "[console_scripts]\nlint = lint:main\n"}})
	w.pg("run", "--", "uvx", "lint").refused("the tool lint: it is not approved")
	w.run("uvx", "--with", "extra", "lint@1.0.0").ok().prints("lint@1.0.0")
	w.pg("run", "--offline", "--", "uv", "tool", "run", "--from", "lint@1.0.0", "--with=extra", "python", "-c", "import extra; extra.main()").
		ok().prints("extra@1.0.0")
	w.pg("run", "--offline", "--", "uvx", "--from", "lint@1.0.0", "--with", "extra", "sh", "-c", "uvx lint@latest").ok().prints("lint@1.0.0")
}

func TestGoRunOfAVersionIsPinned(t *testing.T) {
	w := goWorld(t)
	w.env = append(w.env, "GOFLAGS=-n") // or it would compile the runtime
	source := "package main\nfunc main() {}\n"
	w.public.Module(release{Name: "other.test/kit", Files: map[string]string{"cmd/hello/main.go": source}})
	command := []string{"go", "run", "other.test/kit/cmd/hello@latest"}
	w.pg(append([]string{"run", "--"}, command...)...).refused("it is not approved").followHint("to approve it unasked")
	w.pg(append([]string{"run", "--offline", "--"}, command...)...).ok().says("other.test/kit@v1.0.0/cmd/hello")
}

func TestAColleagueSignsAToolWithNoProject(t *testing.T) {
	testenv.Need(t, "npm")
	team := newTeam(newWorld(t), overHTTP)
	team.admin.publishTool("say", "1.0.0", nil)
	proposal := team.member.pg("approve", "--tool", "--yes", "--", "npx", "say@1").proposals()[0]
	team.ada.pg("trust", "sign", "--yes", proposal).says("the tool say@1", "+ say@1.0.0").never("no lockfile here")
}
