//go:build linux

package e2e

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// shellPlugin runs its first argument.
const shellPlugin = "#!/bin/sh\neval \"$1\"\n"

// download saves a file outside the project, and returns its path.
func (w *world) download(name string, content []byte) string {
	w.write(w.root+"/downloads/"+name, string(content))
	return w.root + "/downloads/" + name
}

// shellArchive is a tar archive with shellPlugin and the files, given as name and content in turn.
func (w *world) shellArchive(name string, files ...string) string {
	entries := []reg.Entry{imageFile("tool/run", shellPlugin)}
	for i := 0; i < len(files); i += 2 {
		entries = append(entries, imageFile("tool/"+files[i], files[i+1]))
	}
	return w.download(name, reg.Pack(entries...))
}

func (w *world) addPlugin(name, source string) result {
	w.Helper()
	return w.pg("plugin", "add", "--yes", name, source)
}

func (w *world) plugin(name string, args ...string) result {
	w.Helper()
	return w.pg(append([]string{"plugin", "run", name, "--"}, args...)...)
}

func TestPluginUsesJustItsGrants(t *testing.T) {
	testenv.Need(t, "curl")
	w := newWorld(t)
	granted, other := w.api(), w.api()
	w.write(w.home+"/rules.yaml", "the rules\n")
	w.write(w.home+"/diary", "a secret\n")
	w.env = append(w.env, "TOKEN=hunter2")
	w.policy(`host "localhost" { ca = file(%q) }
		plugin "scanner" {
			capabilities = ["net: %s"]
			filesystem   = ["read:~/rules.yaml"]
		}`, granted.ca, granted.URL)
	archive := w.shellArchive("scanner.tgz")
	w.pg("plugin", "add", "scanner", archive).refused("it would keep its grants", "it is granted: net:"+granted.URL, "--yes")
	w.plugin("scanner").exits(125).says("no plugin has been added")
	w.addPlugin("scanner", archive).ok()

	w.plugin("scanner", "cat ~/rules.yaml").exits(126).says(`plugin "scanner" does not grant it`).followHint("to allow it")
	w.pg("allow", "--plugin", "scanner", "command:curl").ok()
	w.plugin("scanner", "cat ~/rules.yaml; curl -sS "+granted.URL).ok().prints("the rules", "api answered")
	w.plugin("scanner", "curl -sS "+other.URL).fails().says("provgate allow --plugin scanner").never("api answered")
	w.plugin("scanner", "echo $TOKEN; cat ~/diary "+w.project+"/README "+w.state+"/trust/keys/*").exits(1).says("diary: No such file", "README: No such file", "keys/*': No such file").never("hunter2", "a secret", "a project", "PRIVATE")
	w.plugin("scanner", "echo x > ~/rules.yaml || echo x > /run/provgate/plugin/tool/run").fails().says("rules.yaml: Read-only", "run: Read-only")
	w.sh("cat ~/rules.yaml").exits(1).says("rules.yaml: No such file")
}

func TestPluginAddAsksOnATerminal(t *testing.T) {
	w := newWorld(t)
	add := "provgate plugin add tool " + w.shellArchive("tool.tgz") + "; echo status=$?\r"
	s := w.screen()
	s.press(add, "this one would be signed", "it is granted: nothing", "Add tool? [y/N]")
	s.press("\r", "you did not agree to it", "status=77")
	w.pg("policy", "show").ok().never(`plugin "tool"`)
	w.plugin("tool").exits(125).says("no plugin has been added")

	s.press(add, "Add tool? [y/N]")
	s.press("y\r", "status=0")
	w.plugin("tool", "echo started").ok().prints("started")
	// With nothing to sign or change, it does not ask.
	s.press(add, "its block is bound to: digest", "status=0")
}

func TestPluginSeesAProjectOnlyIfGranted(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("unapproved"))
	w.write("bin/helper", "#!/bin/sh\n")
	w.env[0] += ":" + w.project + "/bin"
	w.addPlugin("tool", w.shellArchive("tool.tgz")).ok().says("it is granted: nothing", "provgate allow --plugin tool")
	show := "read line < " + w.project + "/README && echo $line in $PWD"
	w.plugin("tool", "test -e "+w.project).exits(1).never("unapproved")
	for _, dir := range []string{"/", w.home} {
		w.pg("-C", dir, "plugin", "run", "tool", "echo started").ok().prints("started")
	}

	w.pg("allow", "--plugin", "tool", "read:bin").ok().says("read:" + w.project + "/bin").never("${project}")
	w.pg("allow", "--plugin", "tool", "read:${project}").ok()
	w.plugin("tool", show).ok().prints("a project in " + w.project).never("unapproved")
	w.write(w.home+"/other/README", "")
	w.pg("-C", w.home+"/other", "plugin", "run", "tool", show).exits(2).says("README: No such file")
	w.pg("-C", w.home, "plugin", "run", "tool", show).exits(125).says("would open your whole home")
	w.neverAsked(w.public, "unapproved")
}

func TestPluginStreamsPassByteForByte(t *testing.T) {
	w := newWorld(t)
	w.addPlugin("cat", w.download("cat", []byte(w.read("/bin/cat")))).ok()
	sent := make([]byte, 1<<20)
	rand.Read(sent)
	cmd := w.command("provgate", "--json", "plugin", "run", "cat")
	cmd.Stdin = bytes.NewReader(sent)
	if got, err := cmd.Output(); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %d bytes that differ: %v", len(got), err)
	}
}

func TestPluginFromNpm(t *testing.T) {
	testenv.Need(t, "node", "npm")
	w := newWorld(t)
	w.publish("helper")
	release := func(version, wish string) *pkg {
		return w.public.Publish(pkg{
			Name: "@acme/scan", Version: version,
			Fields: JSON{"bin": JSON{"scan": "cli.js", "other": "index.js"}, "dependencies": JSON{"helper": "^1.0.0"}, "scripts": JSON{"postinstall": "echo > ran"}},
			Files: map[string]string{
				"cli.js":      "#!/usr/bin/env node\nconsole.log(require('.'), require('helper'), require('fs').existsSync(__dirname + '/ran'), process.argv[2])",
				"sandbox.hcl": fmt.Sprintf(`plugin "scan" { capabilities = [%q] }`, wish),
			},
		})
	}
	first := release("1.0.0", "env: HOME")
	w.addPlugin("scan", "pkg:npm/@acme/scan").ok().says(`plugin "scan" { source = "pkg:npm/@acme/scan" }`, "env: HOME")
	w.pg("--offline", "plugin", "run", "scan", "--", "--flag").ok().prints("@acme/scan@1.0.0 helper@1.0.0 false --flag")

	release("1.1.0", "command: *")
	w.addPlugin("scan", "pkg:npm/@acme/scan@1.1.0").ok().says("@acme/scan 1.0.0 → 1.1.0", `+ "command: *"`, `- "env: HOME"`)
	w.plugin("scan").ok().prints("@acme/scan@1.1.0")

	// The tarball calls itself @acme/scan, but it does not come from there.
	tarball := w.download("scan.tgz", first.Tarball)
	w.addPlugin("scan", tarball).refused("the block is for what comes from pkg:npm/@acme/scan")
	w.addPlugin("local", tarball).ok()
	w.pg("store", "gc", "--unused-for", "0s").ok()
	w.check(os.Remove(tarball))
	w.plugin("local").ok().prints("@acme/scan@1.0.0 helper@1.0.0")

	w.pg("revoke", "pkg:npm/helper@1.0.0").ok()
	w.plugin("scan").refused("helper@1.0.0", "was revoked")
	w.plugin("local").refused("was revoked")
	w.pg("plugin", "list").ok().prints("scan  pkg:npm/@acme/scan@1.1.0", "will not run")
}

func TestPluginFromPyPI(t *testing.T) {
	w := pythonWorld(t)
	script := func(name, module string) map[string]string {
		return map[string]string{module + "-1.0.0.dist-info/entry_points.txt": "[console_scripts]\n" + name + " = " + module + ":main\n"}
	}
	w.public.Wheel(release{Name: "helper", Files: script("helper", "helper")})
	files := script("scan", "acme_scan")
	files["acme_scan/__init__.py"] = "import helper, os\ndef main(): print('scan with', helper.WHO, os.system('true') != 0)\n"
	wheel := w.public.Wheel(release{Name: "acme-scan", Needs: []string{"helper"}, Files: files})
	w.addPlugin("indexed", "pkg:pypi/Acme_Scan").ok()
	w.plugin("indexed").ok().prints("scan with helper@1.0.0 True").says("to start /bin/sh")
	w.addPlugin("local", w.download(wheel.File, w.public.Get("/files/"+wheel.File))).ok()
	w.plugin("local").ok().prints("scan with helper@1.0.0")
	w.policy("plugin \"indexed\" {\nsource = \"pkg:pypi/acme-scan\"\ncommand = [\"python\", \"-c\"]\n}")
	w.plugin("indexed", "import helper; helper.main()").ok().prints("helper@1.0.0")
}

func TestPluginFromImage(t *testing.T) {
	s := newShipyard(t)
	image := func(release string) *reg.Image {
		return reg.NewImage(JSON{"Env": []string{"PATH=/bin"}, "WorkingDir": "/app", "Entrypoint": []string{"start"}, "Cmd": []string{"echo default"}},
			hostLayer(s.world, "sh", "cat"), reg.Layer(
				reg.Entry{Header: tar.Header{Name: "app/start", Mode: 0o755}, Content: shellPlugin}, imageLink(tar.TypeSymlink, "usr/bin/start", "/app/start"),
				imageFile("app/release", release+"\n"), imageFile("app/sandbox.hcl", `plugin "x" { capabilities = ["command: *"] }`),
			))
	}
	first := s.signed("acme/tool:1", image("first"))
	s.addPlugin("tool", first.ref).refused("no image block")
	s.demand(s.keyLine("ci"))
	s.addPlugin("tool", first.ref).ok().says(first.pinned, "signed by key", "command: *")
	s.plugin("tool").ok().prints("default")
	s.plugin("tool", "cat release").exits(126).says("allow --plugin tool command:")

	s.approveImage(s.signed("acme/tool:1", image("second")).ref).ok()
	s.plugin("tool", "read line < release; echo $line").ok().prints("first")
	s.addPlugin("tool", s.signed("acme/other:1", image("other")).ref).refused("the block is for what comes from " + first.name)
	s.pg("revoke", first.pinned).ok()
	s.plugin("tool").refused("was revoked")
}

func TestPluginCommandChoosesItsProgram(t *testing.T) {
	w := newWorld(t)
	archive := w.download("tools.zip", reg.Zip("", map[string]string{"bin/a": "#!/bin/sh\necho a $*", "bin/b": "#!/bin/sh\necho b $*"}))
	w.addPlugin("tools", archive).exits(125).says("several programs: bin/a, bin/b", "command = ")
	w.policy(`plugin "tools" { command = ["bin/b", "serve"] }`)
	w.addPlugin("tools", archive).ok()
	w.plugin("tools", "now").ok().prints("b serve now")
}

func TestPluginRefusalsHintAtItsOwnBlock(t *testing.T) {
	w := newWorld(t)
	w.policy(`plugin "cat" { syscalls = [] }`)
	w.addPlugin("cat", "/bin/cat").ok()
	w.plugin("cat").fails().says(`the syscalls of plugin "cat"`).followHint("to allow it")
	w.pg("policy", "show").ok().never("syscalls = []")
}

func TestPluginHomeFollowsItsBinding(t *testing.T) {
	w := newWorld(t)
	first := w.shellArchive("first.tgz")
	w.addPlugin("tool", first).ok()
	w.addPlugin("twin", first).ok()
	const remembers = "test -e ~/note"
	w.plugin("tool", "echo > ~/note").ok()
	w.plugin("tool", remembers).ok()
	w.plugin("twin", remembers).exits(1)

	w.pg("plugin", "remove", "tool").ok()
	w.plugin("tool").exits(125).says("no plugin has been added")
	w.addPlugin("tool", first).ok()
	w.plugin("tool", remembers+" || ! echo > ~/note").exits(1)

	second := w.shellArchive("second.tgz", "README", "")
	w.addPlugin("tool", second).refused("the block is for the digest").followHint("to hand it the block and its grants")
	w.plugin("tool", "true").refused("the block is for the digest")
	w.addPlugin("tool", second).ok()
	w.plugin("tool", remembers).exits(1)
	var listed struct {
		Plugins []struct{ Name, Reason string }
	}
	if w.pg("plugin", "list", "--json").ok().decode(&listed); fmt.Sprint(listed) != "{[{tool } {twin }]}" {
		t.Fatal(listed)
	}
}

func TestPluginUsage(t *testing.T) {
	w := newWorld(t)
	w.staysOnLoopback()
	for _, source := range []string{"missing.tgz", "left-pad", "pkg:cargo/x", "pkg:npm/a/b", "pkg:npm/--global", "pkg:npm/x@1.*", "pkg:pypi/x%0A-e"} {
		w.addPlugin("tool", source).exits(2)
	}
	w.pg("plugin", "remove", "../trust").exits(2).says("cannot be a plugin's name")
	w.pg("plugin", "remove", "tool").exits(125).says("no plugin has been added")
	w.pg("plugin", "list").ok().says("no plugins")
	w.addPlugin("tool", "README").exits(125).says("no archive or program")
	w.pg("allow", "--plugin", "tool", "env:CI").exits(125).says(`no plugin "tool"`)
	w.pg("allow", "--plugin", "tool", "--global", "env:CI").exits(2)
	w.policy(`limits { artifact = "1KiB" }`)
	w.addPlugin("tool", "/bin/cat").refused("which is the limit")
}

func TestRealPluginServesMCP(t *testing.T) {
	w := newWorld(t)
	w.useRealRegistry()
	w.addPlugin("memory", "pkg:npm/@modelcontextprotocol/server-memory@2025.4.25").ok()
	cmd := w.command("provgate", "plugin", "run", "memory")
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = "/", &stderr
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	w.check(cmd.Start())
	answers := bufio.NewReader(stdout)
	ask := func(request, wanted string) {
		fmt.Fprintln(stdin, request)
		if answer, _ := answers.ReadString('\n'); !strings.Contains(answer, wanted) {
			stdin.Close()
			t.Fatalf("want %s, got %q (%v): %s", wanted, answer, cmd.Wait(), &stderr)
		}
	}
	ask(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2024-11-05","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`, `"serverInfo"`)
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	ask(`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`, `"create_entities"`)
	stdin.Close()
	w.check(cmd.Wait())
}
