package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// publishServer publishes a program that prints its TOKEN and the files in the folders that it is given.
func (w *world) publishServer(name string) {
	testenv.Need(w.T, "node", "npm")
	w.public.Publish(pkg{Name: name, Fields: JSON{"bin": JSON{"server": "cli.js"}}, Files: map[string]string{
		"cli.js": "#!/usr/bin/env node\nconsole.log(process.env.TOKEN, process.argv.slice(2).map(dir => require('fs').readdirSync(dir)))",
	}})
}

func TestPluginImportRewritesOnlyItsEntries(t *testing.T) {
	w := newWorld(t)
	w.publishServer("@acme/server")
	w.write("notes/today", "")
	file := func(first, second string) string {
		return strings.ReplaceAll("\ufeff"+`{ // mine
	"servers": {
		"notes": { `+first+`, "env": { "TOKEN": "${input:token}" } },
		"bare": { `+second+` },
		"remote": { "url": "https://mcp.acme.test" },
		"script": { "command": "node", "args": ["server.js"] },
		"ranged": { "command": "npx", "args": ["@acme/server@^1"] },
		"missing": { "command": "npx", "args": ["missing"] },
	},
} // the end`, "\n", "\r\n")
	}
	w.write("saved.json", file(`"command": "npx", "args": ["-y", /* why */ "@acme/server@latest", /* where */ "${workspaceFolder}/notes"]`,
		"\"command\": \"npx\", \"args\": [\n  \"@acme/server@1.0.0\"\n]"))
	w.host("sh", "-c", "mkdir .vscode && ln -s ../saved.json .vscode/mcp.json && chmod 640 saved.json").ok()
	w.pg("plugin", "import", "--yes", ".vscode/mcp.json").fails().says(
		"notes runs pkg:npm/@acme/server@1.0.0 confined, and may reach: env:TOKEN, read:"+w.project+"/notes", "may reach: nothing",
		`left "remote"`, `left "script"`, "is not one release", `left "missing"`)
	self := `"command": "` + binDir + `/provgate", "args": [`
	wanted := file(self+`"plugin",  /* why */ "run", "notes", "--", /* where */ "`+w.project+`/notes"]`,
		self+"\n  \"plugin\",\n  \"run\",\n  \"bare\"\n]")
	if info, _ := os.Stat(w.path("saved.json")); w.read("saved.json") != wanted || info.Mode() != 0o640 {
		t.Fatalf("got %q with mode %v\nwant %q", w.read("saved.json"), info.Mode(), wanted)
	}
	w.env = append(w.env, "TOKEN=hunter2")
	w.plugin("notes", w.project+"/notes").ok().prints("hunter2", "today").never("cannot see")
	unseen := w.plugin("bare", w.project+"/notes").fails().says("cannot see").never("hunter2")
	unseen.followHint("to let it read that")
	w.plugin("bare", w.project+"/notes").ok().prints("today").never("cannot see")

	for content, complaint := range map[string]string{`{"servers": {`: "is not JSON", "[]": "lists no servers", strings.Repeat("[", 1<<20): "more than"} {
		w.write("broken.json", content)
		w.pg("plugin", "import", "broken.json").exits(125).says(complaint)
	}
}

func TestPluginImportGrantsNothingUnseen(t *testing.T) {
	w := newWorld(t)
	w.publishServer("server")
	w.publishServer("other")
	w.write(w.home+"/private/diary", "")
	w.check(os.Symlink(w.home+"/private", w.path("docs")))
	entry := func(variable string, args ...string) JSON {
		return JSON{"command": "npx", "args": args, "env": JSON{variable: "x"}}
	}
	list := func(servers JSON) string {
		w.write(".mcp.json", reg.Encode(JSON{"mcpServers": servers}))
		return w.read(".mcp.json")
	}
	original := list(JSON{"docs": entry("TOKEN", "server", "./docs", "~"), "all": entry("*", "server"), "own": entry("PROVGATE_HOME", "server")})
	w.pg("plugin", "import", ".mcp.json").refused("no terminal", "no grant is proposed", "is not a variable's name", "would steer provgate")
	if w.pg("policy", "show").ok().never("docs"); w.read(".mcp.json") != original {
		t.Fatal("the file has changed")
	}

	// Both succeed, if something is allowed while the question is open.
	s := w.screen()
	s.press("provgate plugin import .mcp.json; echo status=$?\r", "would add these grants: env:TOKEN, read:"+w.home+"/private\r", "Add docs? [y/N]")
	w.pg("allow", "env:MEANWHILE").ok()
	s.press("y\r", "status=0")
	w.pg("policy", "show").ok().prints("MEANWHILE", w.home+"/private")

	// A name that is taken gets neither other code, nor another grant unasked.
	list(JSON{"docs": entry("TOKEN", "other")})
	w.pg("plugin", "import", "--yes", ".mcp.json").refused("the block is for what comes from pkg:npm/server")
	list(JSON{"docs": entry("SECRET", "server")})
	w.pg("plugin", "import", ".mcp.json").refused("would add these grants: env:SECRET")
	w.pg("policy", "show").ok().never("SECRET")
}

func TestPackagesNameGetsItsPurlAsAHint(t *testing.T) {
	w := newWorld(t)
	w.pg("analyze", "esbuild").exits(2).says("pkg:npm/esbuild or pkg:pypi/esbuild")
	w.pg("plugin", "add", "server", "@acme/server").exits(2).says("write pkg:npm/@acme/server\n")
}

// mcpClient calls a tool of a server in .mcp.json, with the protocol's own client library.
const mcpClient = `
import { readFileSync } from "node:fs"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
const [server, name, given] = process.argv.slice(2)
const entry = JSON.parse(readFileSync(".mcp.json")).mcpServers[server]
const client = new Client({ name: "test", version: "1" })
await client.connect(new StdioClientTransport({ ...entry, env: { ...process.env, ...entry.env }, cwd: "/" }))
console.log(JSON.stringify(await client.callTool({ name, arguments: JSON.parse(given) })))
await client.close()`

func TestRealImportedServersAnswerAnMCPClient(t *testing.T) {
	w := realWorld(t, "node", "uv")
	w.preferSystemPython()
	w.write("package.json", "{}")
	w.host("npm", "install", "--ignore-scripts", "--before=2025-06-01", "@modelcontextprotocol/sdk@1.12.0").ok()
	w.write("client.mjs", mcpClient)
	w.write(w.home+"/notes/today", "buy milk")
	w.write(".mcp.json", reg.Encode(JSON{"mcpServers": JSON{
		"files": JSON{"command": "npx", "args": []string{"-y", "@modelcontextprotocol/server-filesystem@2025.3.28", "~/notes"}},
		"time":  JSON{"command": "uvx", "args": []string{"mcp-server-time", "--local-timezone=UTC"}},
	}}))
	w.pg("plugin", "import", "--yes", ".mcp.json").ok().says("files runs pkg:npm/", "time runs pkg:pypi/mcp-server-time@")
	call := func(server, tool string, given JSON) result {
		return w.host("node", "client.mjs", server, tool, reg.Encode(given)).ok()
	}
	call("files", "read_file", JSON{"path": w.home + "/notes/today"}).prints("buy milk")
	call("files", "write_file", JSON{"path": w.home + "/notes/today", "content": ""}).prints("EROFS")
	call("time", "convert_time", JSON{"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}).prints("T21:00:00")
}
