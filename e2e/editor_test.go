package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tailscale/hujson"
	"golang.org/x/net/websocket"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// A conversation is in the framing that language servers and debug adapters share.
type conversation struct {
	*world
	in     *bufio.Reader
	out    io.WriteCloser
	cmd    *exec.Cmd
	stderr bytes.Buffer
	asked  int
}

func (c *conversation) send(message JSON) {
	encoded, _ := json.Marshal(message)
	fmt.Fprintf(c.out, "Content-Length: %d\r\n\r\n%s", len(encoded), encoded)
}

// await returns the first message in which a field has a value, and that is no request of the other side's.
func (c *conversation) await(field string, value any) JSON {
	c.Helper()
	for {
		header, err := textproto.NewReader(c.in).ReadMIMEHeader()
		if err != nil {
			c.Fatalf("waiting for %s %v: %v\n%s", field, value, err, &c.stderr)
		}
		length, _ := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
		raw, _ := io.ReadAll(io.LimitReader(c.in, length))
		var message JSON
		c.check(json.Unmarshal(raw, &message))
		if fmt.Sprint(message[field]) == fmt.Sprint(value) && message["method"] == nil {
			return message
		}
	}
}

func (c *conversation) ask(method string, params any) string {
	c.Helper()
	c.asked++
	c.send(JSON{"jsonrpc": "2.0", "id": c.asked, "method": method, "params": params})
	answer, _ := json.Marshal(c.await("id", c.asked)["result"])
	return string(answer)
}

func (c *conversation) tell(method string, params JSON) {
	c.send(JSON{"jsonrpc": "2.0", "method": method, "params": params})
}

func fileURI(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// languageServer starts one as an editor does. The editor's process is one that no sandbox has.
func (w *world) languageServer(command ...string) *conversation {
	w.Helper()
	c := &conversation{world: w, cmd: w.command("provgate", append([]string{"run", "--lsp", "--"}, command...)...)}
	c.out, _ = c.cmd.StdinPipe()
	stdout, _ := c.cmd.StdoutPipe()
	c.in = bufio.NewReader(stdout)
	c.cmd.Stderr = &c.stderr
	w.check(c.cmd.Start())
	folder := JSON{"uri": fileURI(w.project), "name": "app"}
	c.ask("initialize", JSON{"processId": 4000000, "rootUri": folder["uri"], "workspaceFolders": []JSON{folder}, "capabilities": JSON{}})
	c.tell("initialized", JSON{})
	c.tell("workspace/didChangeConfiguration", JSON{"settings": JSON{}})
	return c
}

// definition opens a file of the host, and returns the one that defines the name at the end of the first phrase in it.
func (c *conversation) definition(file, language, phrase string) string {
	c.Helper()
	content := c.read(file)
	before, _, found := strings.Cut(content, phrase)
	if !found {
		c.Fatalf("%s lacks %q", file, phrase)
	}
	lines := strings.Split(before+phrase, "\n")
	uri := fileURI(c.path(file))
	c.tell("textDocument/didOpen", JSON{"textDocument": JSON{"uri": uri, "languageId": language, "version": 1, "text": content}})
	position := JSON{"line": len(lines) - 1, "character": len(lines[len(lines)-1]) - 1}
	var places []struct{ URI string }
	// tsserver answers from the open file alone until it has loaded the project.
	c.eventually("a definition in another file", func() bool {
		answer := c.ask("textDocument/definition", JSON{"textDocument": JSON{"uri": uri}, "position": position})
		c.check(json.Unmarshal([]byte(answer), &places))
		return len(places) > 0 && places[0].URI != uri
	})
	parsed, err := url.Parse(places[0].URI)
	c.check(err)
	if !strings.HasPrefix(parsed.Path, c.state+"/store/") {
		c.Fatalf("%s is not in the store", parsed.Path)
	}
	return parsed.Path
}

func (c *conversation) end() {
	c.Helper()
	c.ask("shutdown", nil)
	c.tell("exit", nil)
	if err := c.cmd.Wait(); err != nil {
		c.Fatalf("%v\n%s", err, &c.stderr)
	}
}

// dependOn makes real packages the project's dependencies.
func (w *world) dependOn(releases ...string) {
	w.write("package.json", "{}")
	w.host("npm", append([]string{"install", "--package-lock-only", "--before=2025-06-01"}, releases...)...).ok()
}

// vscodeSettings returns what provgate editor prints.
func (w *world) vscodeSettings() (settings JSON) {
	plain, err := hujson.Standardize([]byte(w.pg("editor", "vscode").ok().stdout))
	w.check(err)
	w.check(json.Unmarshal(plain, &settings))
	return settings
}

func TestRealTypeScriptServerAndPrettier(t *testing.T) {
	w := realWorld(t, "node")
	w.project = w.home + "/my app é"
	w.dependOn("typescript@5.8.3", "typescript-language-server@4.3.4", "@sindresorhus/is@7.0.1", "prettier@3.5.3")
	w.write("tsconfig.json", `{"compilerOptions": {"module": "nodenext", "lib": ["es5"]}}`)
	w.write("app.mts", "import { isString } from '@sindresorhus/is';\nisString(1);\n")
	w.pg("approve", "--yes").ok()

	c := w.languageServer("npx", "typescript-language-server", "--stdio", "--clientProcessId=4000000")
	declared := c.definition("app.mts", "typescript", "\nisString")
	time.Sleep(3500 * time.Millisecond) // a server looks for its editor's process every three seconds
	if next := c.definition(declared, "typescript", "value is Primitive"); !strings.Contains(w.read(next), "type Primitive") {
		t.Fatalf("%s does not define it", next)
	}
	c.end()

	formatter := w.vscodeSettings()["customLocalFormatters.formatters"].([]any)[1].(JSON)["command"]
	w.host("sh", "-c", fmt.Sprintf("echo 'let  a:number=1' | %s", formatter)).ok().prints("let a: number = 1;\n")
}

func TestRealPyrightAndDebugpy(t *testing.T) {
	w := realWorld(t, "node", "uv")
	w.preferSystemPython()
	w.dependOn("pyright@1.1.400")
	w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['idna==3.10', 'debugpy==1.8.14']\n")
	w.host("uv", "lock").ok()
	w.write("app.py", "import idna\nprint(idna.encode('a'))\n")
	w.pg("approve", "--yes").ok()

	c := w.languageServer("npx", "--package", "pyright", "pyright-langserver", "--stdio")
	core := c.definition("app.py", "python", "idna.encode")
	if next := c.definition(core, "python", "import intranges_contain"); !strings.Contains(w.read(next), "def intranges_contain") {
		t.Fatalf("%s does not define it", next)
	}
	c.end()

	port := freePort(w)
	program := w.start("run", "--port", port, "--", "sh", "-c", "echo; exec python -m debugpy --listen "+port+" --wait-for-client app.py")
	defer program.cmd.Process.Kill()
	debugger := &conversation{world: w}
	request := func(command string, arguments JSON) {
		debugger.asked++
		debugger.send(JSON{"seq": debugger.asked, "type": "request", "command": command, "arguments": arguments})
	}
	// The host's port is open before the sandbox's is.
	w.eventually("the debugger's greeting", func() bool {
		connection, err := net.Dial("tcp", "127.0.0.1:"+port)
		w.check(err)
		connection.SetDeadline(time.Now().Add(2 * time.Minute))
		debugger.in = bufio.NewReader(connection)
		debugger.out = connection
		if _, err = debugger.in.Peek(1); err != nil {
			connection.Close()
		}
		return err == nil
	})
	defer debugger.out.Close()
	request("initialize", JSON{"adapterID": "debugpy"})
	request("attach", JSON{"justMyCode": true})
	debugger.await("event", "initialized")
	request("setBreakpoints", JSON{"source": JSON{"path": w.path("app.py")}, "breakpoints": []JSON{{"line": 2}}})
	request("configurationDone", JSON{})
	request("continue", JSON{"threadId": debugger.await("event", "stopped")["body"].(JSON)["threadId"]})
	program.wait().ok().prints("b'a'")
}

// vscodeESLint starts a server as VS Code's client does for eslint.runtime, and prints what it finds in app.js.
const vscodeESLint = `
const [runtime, ...args] = JSON.parse(process.argv[1])
const server = child_process.spawn(runtime, [...args, "--node-ipc", "--clientProcessId=" + process.pid], { stdio: ["pipe", 2, 2, "ipc"] })
const send = message => server.send({ jsonrpc: "2.0", ...message })
const textDocument = { uri: url.pathToFileURL("app.js").href, languageId: "javascript", version: 1, text: "debugger\n" }
const settings = { validate: "on", nodePath: null, experimental: {}, problems: {}, rulesCustomizations: [], workingDirectory: { mode: "location" } }
server.on("exit", status => console.log("ended")).on("message", message => {
	if (message.method) {
		if ("id" in message) send({ id: message.id, result: message.method == "workspace/configuration" ? [settings] : null })
	} else if (message.id == 1) {
		send({ method: "initialized", params: {} })
		send({ method: "textDocument/didOpen", params: { textDocument } })
		send({ id: 2, method: "textDocument/diagnostic", params: { textDocument } })
	} else {
		console.log(JSON.stringify(message))
		server.disconnect()
	}
})
send({ id: 1, method: "initialize", params: { processId: process.pid, rootUri: null, capabilities: {} } })`

func TestRealESLintOverNodesChannel(t *testing.T) {
	w := realWorld(t, "node")
	w.dependOn("eslint@9.27.0", "vscode-langservers-extracted@4.10.0")
	w.write("eslint.config.js", `module.exports = [{ rules: { "no-debugger": process.env.PROVGATE ? "error" : "off" } }]`)
	w.write("app.js", "")
	w.pg("approve", "--yes").ok()
	settings := w.vscodeSettings()
	command := append([]any{settings["eslint.runtime"]}, settings["eslint.execArgv"].([]any)...)
	command = append(command, "node_modules/vscode-langservers-extracted/lib/eslint-language-server/eslintServer.js")
	w.host("node", "-e", vscodeESLint, reg.Encode(command)).ok().prints("no-debugger", "ended")
}

func TestNodesInspectorAnswersOverAPort(t *testing.T) {
	testenv.Need(t, "node")
	w := newWorld(t)
	w.lock(w.publish("left"))
	port := freePort(w)
	program := w.start("run", "--approve", "--port", port, "--", "node", "--inspect="+port, "-e",
		`globalThis.found = require("left"); console.log("ready"); process.stdin.resume()`)
	defer program.cmd.Process.Kill()
	response, err := http.Get("http://127.0.0.1:" + port + "/json/list")
	w.check(err)
	defer response.Body.Close()
	var targets []struct{ WebSocketDebuggerURL string }
	w.check(json.NewDecoder(response.Body).Decode(&targets))
	socket, err := websocket.Dial(targets[0].WebSocketDebuggerURL, "", "http://127.0.0.1")
	w.check(err)
	w.check(websocket.JSON.Send(socket, JSON{"id": 1, "method": "Runtime.evaluate", "params": JSON{"expression": "found + process.env.PROVGATE"}}))
	var answer string
	w.check(websocket.Message.Receive(socket, &answer))
	if socket.Close(); !strings.Contains(answer, "left@1.0.01") {
		t.Fatalf("got %s", answer)
	}
	program.resume().ok()
}

func TestRelayEndsWithItsServer(t *testing.T) {
	w := newWorld(t)
	w.pg("run", "--lsp", "--", "sh", "-c", `cat; printf 'Content-Length: 2\r\n\r\n{}'; exit 3`).exits(3).prints("Content-Length: 2\r\n\r\n{}")
	w.pg("run", "--lsp", "--", "echo", "Welcome").exits(125).says(`the language server broke the protocol: "Welcome"`)
	w.pg("run", "--lsp", "--", "cat", "--node-ipc").exits(125).says("names no channel")
	w.pg("run", "--lsp").exits(125).says("needs the command")
}

func TestEditorsLauncherConfinesItsServer(t *testing.T) {
	w := newWorld(t)
	w.write(w.root+"/tools/bin/gopls", "#!/bin/sh\necho \"$1 in $PWD, confined: $PROVGATE.\" >&2\n")
	w.host("chmod", "+x", w.root+"/tools/bin/gopls").ok()
	w.env[0] = strings.Replace(w.env[0], "=", "="+w.root+"/tools/bin:", 1)
	launcher := w.vscodeSettings()["go.alternateTools"].(JSON)["gopls"].(string)
	w.host(launcher, "serve").ok().says("serve in " + w.project + ", confined: 1.")
	w.host(launcher, "version").ok().says("version in /, confined: .")
	w.sh("echo > " + launcher).fails()
	w.pg("editor").ok().prints("eslint.runtime", "vim.lsp.config", `"`+w.state+`/store/**": true`)
	w.pg("editor", "ed").exits(2)
}
