//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

func TestAGlobalInstallLeavesAConfinedCommandAndShadowsNone(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	shims := strings.TrimSpace(w.pg("shims", "path").ok().stdout)
	programs := JSON{"say": "cli.js", "ls": "cli.js", "npm": "cli.js", "poetry": "cli.js", "../out": "cli.js", "a b": "cli.js"}
	w.publishTool("say", "1.0.0", JSON{"bin": programs, "scripts": JSON{"postinstall": "node setup.js"}})
	w.publishTool("rival", "1.0.0", JSON{"bin": JSON{"say": "cli.js"}})
	w.pg("allow", "scripts:pkg:npm/say").ok()
	w.host(shims+"/npm", "install", "-g", "say").refused("it is not approved").followHint("to approve it unasked")
	w.host(shims+"/npm", "install", "-g", "say").ok().says("installed say, to run confined", "left out the program ls")
	if written := w.host("find", shims, "-type", "f", "-printf", "%f ").ok(); written.stdout != "say " {
		written.fail("want only say")
	}
	w.absent(w.state + "/out")
	w.host(shims+"/say", "a b", "$HOME").ok().prints("say 1.0.0 a b|$HOME", "built")

	w.pg("approve", "--tool", "--yes", "--", "npx", "rival").ok()
	w.host(shims+"/npm", "i", "-g", "rival").fails().says("another command has that name")

	w.publishTool("say", "1.1.0", nil)
	w.host(shims + "/say").ok().prints("say 1.0.0")
	s := w.screen()
	s.press(shims+"/npm update -g say; echo status=$?\r", "1.1.0", "Approve? [y/N]")
	s.press("y\r", "status=0")
	w.host(shims + "/say").ok().prints("say 1.1.0")

	w.host(shims+"/npm", "uninstall", "-g", "say").ok().says("removed say")
	w.absent(shims + "/say")
	w.host(shims+"/npm", "uninstall", "-g", "npm").fails().says("was not installed through provgate")
	w.absent(w.home + "/canary")
}

func TestUVToolInstallLeavesAConfinedCommand(t *testing.T) {
	w := pythonWorld(t)
	shims := strings.TrimSpace(w.pg("shims", "path").ok().stdout)
	w.public.Wheel(release{Name: "lint", Files: map[string]string{"lint-1.0.0.dist-info/entry_points.txt": "[console_scripts]\ntidy-up = lint:main\n"}})
	w.host(shims+"/uv", "tool", "install", "lint>=1").refused("it is not approved").followHint("to approve it unasked")
	w.host(shims+"/uv", "tool", "install", "lint>=1").ok().says("installed tidy-up")
	w.host(shims + "/tidy-up").ok().prints("lint@1.0.0")
	w.host(shims+"/uv", "tool", "uninstall", "lint").ok()
	w.absent(shims + "/tidy-up")
}
