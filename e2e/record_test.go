//go:build linux

package e2e

import (
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
)

// sameFilesAsNpm records a command, and compares what comes back with what it writes outside.
func (w *world) sameFilesAsNpm(args ...string) result {
	w.Helper()
	w.host("sh", "-c", "rm -rf ../outside; mkdir ../outside; cp -r ../app ../outside/").ok()
	w.host("sh", append([]string{"-c", `cd ../outside/app && "$@" --ignore-scripts && rm -rf node_modules`, "sh"}, args...)...).ok()
	recorded := w.pg(append([]string{"approve", "--yes", "--"}, args...)...).ok()
	w.host("diff", "-r", ".", "../outside/app").ok()
	return recorded
}

func TestRecordingLeavesNpmsOwnFilesAndNothingElse(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	w.publish("deep")
	w.public.Publish(pkg{Name: "left", Fields: JSON{"dependencies": JSON{"deep": "1"}, "license": "MIT", "scripts": JSON{"postinstall": "echo script-ran"}}})
	w.publish("right")
	w.write("package.json", `{"name":"app"}`)
	w.sameFilesAsNpm("npm", "install", "left").says("2 new", `package.json gains`, `"left":"^1.0.0"`).never("script-ran\n")
	w.pg("run", "--offline", "--", "cat", "node_modules/deep/index.js").ok()

	w.public.Requests()
	w.pg("approve", "--yes", "--", "sh", "-c", "npm install right && echo x > README && touch planted").ok().says("1 new")
	w.neverAsked(w.public, "left")
	w.absent("planted")
	w.publish("loose")
	w.pg("approve", "--yes", "--", "npm", "install", "--no-save", "loose").ok().says("not approved: loose")
	w.sameFilesAsNpm("npm", "uninstall", "left").says(needsNoSignature)
	if w.read("README") != "a project\n" {
		t.Fatal("a file that declares nothing came back")
	}
}

func TestRecordingHasNoGrantsAndNeedsSuccessAndConsent(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	w.publish("left")
	w.write("package.json", "{}")
	w.env = append(w.env, "ACME=host-secret")
	w.pg("allow", "env:ACME", "net:https://api.acme.test").ok()
	w.pg("approve", "--yes", "--", "sh", "-c", "npm install left; env; probe get https://api.acme.test; exit 4").exits(4).
		prints("nothing is granted").says("nothing was approved").never("host-secret")
	w.pg("approve", "--", "npm", "install", "left").refused("add --yes")
	w.absent("package-lock.json")

	// An edit made meanwhile is not overwritten.
	recording := w.start("approve", "--yes", "--", "sh", "-c", "npm install left >&2; echo ready; read line; true")
	w.write("package.json", `{"name":"edited"}`)
	recording.resume().exits(125).says("package.json was changed while the command ran")
	w.absent("package-lock.json")
}

func TestRecordingShowsOnlyVersionsThatPolicyAccepts(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	w.publish("left")
	w.public.Publish(pkg{Name: "left", Version: "1.1.0"})
	w.public.Publish(pkg{Name: "left", Version: "1.2.0", Age: time.Hour})
	w.pg("revoke", "pkg:npm/left@1.1.0").ok()
	w.write("package.json", "{}")
	w.pg("approve", "--yes", "--", "npm", "install", "left").ok().says("+ left@1.0.0", "held back left@1.2.0")
	w.pg("approve", "--yes", "--", "npm", "install", "left@1.1.0").refused("was revoked")
	w.pg("approve", "--yes", "--", "npm", "install", "left@1.2.0").refused("min_age").followHint("to allow it")
	w.pg("approve", "--yes", "--", "npm", "install", "left@1.2.0").ok()
}

func TestNamedManifestServesARecordedTool(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	w.publish("deep")
	w.public.Publish(pkg{Name: "aix", Fields: JSON{"os": []string{"aix"}}})
	w.public.Publish(pkg{
		Name: "tool", Fields: JSON{"bin": JSON{"tool": "cli.js"}, "dependencies": JSON{"deep": "1"}, "optionalDependencies": JSON{"aix": "1"}},
		Files: map[string]string{"cli.js": "#!/usr/bin/env node\nconsole.log(require('deep'))"},
	})
	npx := []string{"--manifest", "tool", "--", "npx", "--yes", "tool"}
	w.pg(append([]string{"run"}, npx...)...).refused("none is approved under that name")
	w.pg(append([]string{"approve", "--yes"}, npx...)...).ok().says("2 new")
	w.pg(append([]string{"run", "--offline"}, npx...)...).ok().prints("deep@1.0.0")
	w.sh("npx --yes tool").refused("refused the tool tool", "provgate approve --tool -- npx --yes tool")
	w.pg("revoke", "manifest:tool").ok()
	w.pg(append([]string{"run"}, npx...)...).refused("was revoked")
}

func TestRecordingAgainstTheRealRegistry(t *testing.T) {
	w := newWorld(t)
	w.useRealRegistry()
	w.policy(`approval { min_age = "0s" }`) // plain npm takes the newest version, however young
	w.write("package.json", `{"name":"app"}`)
	w.sameFilesAsNpm("npm", "install", "zod")
	w.node(`require("zod").string().parse("parsed")`).ok().prints("parsed")
}
