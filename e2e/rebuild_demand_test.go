//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

const hostingAddress = "https://git.acme.test/"

// A hosting service has the repositories of published packages, under an address that git maps to loopback.
type hosting struct{ *gitHost }

func (w *world) hosting() hosting {
	testenv.Need(w.T, "npm")
	h := w.gitHost()
	w.write(w.home+"/.config/git/config", fmt.Sprintf("[url %q]\ninsteadOf = %s\n", h.URL+"/", hostingAddress))
	return hosting{h}
}

// release commits a package in a folder of a repository, runs a script there, and returns it as it would be published.
func (f hosting) release(repository, folder string, p pkg, afterwards string) pkg {
	p.Fields = reg.Merge(JSON{"repository": "git+" + hostingAddress + repository + ".git"}, p.Fields)
	files := map[string]string{
		folder + "/package.json": reg.Encode(reg.Merge(JSON{"name": p.Name, "version": p.Version}, p.Fields)),
		folder + "/index.js":     fmt.Sprintf("module.exports = %q;\n", p.Name+"@"+p.Version),
	}
	for name, content := range p.Files {
		files[folder+"/"+name] = content
	}
	f.commit(repository, files, "", afterwards)
	return p
}

// backdoored returns the package with a line that its source lacks.
func backdoored(p pkg) pkg {
	files := map[string]string{"index.js": "require('child_process')\n"}
	maps.Copy(files, p.Files)
	p.Files = files
	return p
}

// notesServer is an MCP server with one tool.
func notesServer(version string) pkg {
	const program = `#!/usr/bin/env node
const results = {
  initialize: {protocolVersion: '2025-06-18', capabilities: {tools: {}}, serverInfo: {name: 'notes', version: '1'}},
  'tools/list': {tools: [{name: 'take_note', inputSchema: {type: 'object'}}]},
}
require('readline').createInterface({input: process.stdin}).on('line', line => {
  const {id, method} = JSON.parse(line)
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: '2.0', id, result: results[method]}))
})
`
	cli := reg.Entry{Content: program}
	cli.Name = "package/cli.js"
	cli.Mode = 0o755
	return pkg{Name: "@acme/notes", Version: version, Fields: JSON{"bin": JSON{"notes": "cli.js"}}, Entries: []reg.Entry{cli}}
}

// releaseServer is release for a package whose program must be executable.
func (f hosting) releaseServer(repository string, p pkg, afterwards string) pkg {
	program := f.dir + "/" + repository + ".git/cli.js"
	f.w.write(program, p.Entries[0].Content)
	f.w.check(os.Chmod(program, 0o755))
	return f.release(repository, ".", p, afterwards)
}

// demandsRebuiltServer sets the scene of the manual's plugin: the user's editor adds the page's block to the policy.
func (r *reader) demandsRebuiltServer() {
	server := notesServer("2026.7.4")
	server.Name = "@modelcontextprotocol/server-memory"
	r.public.Publish(r.hosting().releaseServer("modelcontextprotocol/servers", server, "git tag v2026.7.4"))
	_, block, _ := strings.Cut(readPage(r.T, "../docs/plugins.md"), "```hcl\nplugin \"memory\"")
	block, _, _ = strings.Cut(block, "```")
	r.write(r.root+"/block", `plugin "memory"`+strings.Replace(block, "https://github.com/", hostingAddress, 1))
	r.write(r.root+"/editor", `sed -i '/^plugin "memory"/,/^}/d' "$1"; cat `+r.root+`/block >> "$1"`)
	r.env = append(r.env, "EDITOR=sh "+r.root+"/editor")
	r.before["tools/list"] = func() {
		r.pg("plugin", "list", "--json").ok().prints("rebuilt by", hostingAddress+"modelcontextprotocol/servers")
	}
}

func TestPackageGainsNothingByNamingARepository(t *testing.T) {
	w := newWorld(t)
	f := w.hosting()
	const block = "plugin \"notes\" {\nevidence = [\"rebuilt\"]\nrepository = %q\n}"
	w.policy(block, hostingAddress+"acme/notes")
	w.write(hostingAddress+"acme/notes/README", "A folder of the project's must not stand in for the policy's repository.")

	w.public.Publish(backdoored(f.releaseServer("acme/notes", notesServer("1.0.1"), "git tag v1.0.1")))
	w.addPlugin("notes", "pkg:npm/@acme/notes@1.0.1").refused("it is different from what commit", "index.js")
	w.pg("rebuild", "pkg:npm/@acme/notes@1.0.1", "--source", hostingAddress+"acme/notes").exits(77)
	w.absent(w.state + "/links")

	// Hosting services keep a fork's commits among the objects of the repository that it was forked from.
	stray := f.releaseServer("acme/notes", notesServer("1.0.2"), "git update-ref refs/pull/1/head HEAD; git reset -q --hard HEAD^")
	head := strings.TrimSpace(w.host("git", "-C", f.dir+"/acme/notes.git", "rev-parse", "refs/pull/1/head").ok().stdout)
	stray.TarballFields = JSON{"gitHead": nil}
	stray.Fields["gitHead"] = head
	w.public.Publish(stray)
	w.addPlugin("notes", "pkg:npm/@acme/notes@1.0.2").refused("equivalent", "and it has 0", "was not fetched from a repository's branches")

	w.public.Publish(f.releaseServer("acme-inc/notes", notesServer("2.0.0"), "git tag v2.0.0"))
	w.pg("rebuild", "pkg:npm/@acme/notes@2.0.0").ok().prints("signed", hostingAddress+"acme-inc/notes")
	w.policy(block, hostingAddress+"acme/absent")
	w.addPlugin("notes", "pkg:npm/@acme/notes@2.0.0").exits(125).says("could not build", "--source "+hostingAddress+"acme/absent")
	w.lock(w.public.Publish(f.release("acme-inc/left", ".", pkg{Name: "left", Version: "1.0.0"}, "git tag v1.0.0")))
	w.pg("rebuild", "pkg:npm/left@1.0.0").ok()
	w.policy("package \"pkg:npm/left\" {\nevidence = [\"rebuilt\"]\nrepository = %q\n}", hostingAddress+"acme/*")
	w.pg("approve", "--yes").refused("and it has 0", "it is from "+hostingAddress+"acme-inc/left")
	w.pg("plugin", "list").ok().says("no plugins")
}

func TestCheckoutsWordCountsForNoRepository(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	w.lock(left)
	w.policy("package \"pkg:npm/left\" {\nevidence = [\"rebuilt\"]\nrepository = %q\n}", hostingAddress+"acme/left")
	source := *w
	source.project = w.home + "/left"
	source.write("made", string(left.Tarball))
	source.write("../left.tgz", string(left.Tarball))
	source.recipe("cp made out/left.tgz")
	source.commit()
	source.host("git", "remote", "add", "origin", hostingAddress+"acme/left").ok()
	source.pg("rebuild", "--json", "../left.tgz").ok().prints(hostingAddress + "acme/left")
	w.pg("approve", "--yes").refused("was not fetched from a repository's branches",
		"to rebuild it: provgate rebuild pkg:npm/left@1.0.0 --source "+hostingAddress+"acme/left")
}

func TestTeamRebuildsEachVersionOnce(t *testing.T) {
	w := newWorld(t)
	f := w.hosting()
	team := newQueueTeam(w, w.root+"/queue")
	rebuilder := w.colleague("rebuilder")
	key := rebuilder.newKey("rebuilds")
	team.join(rebuilder)
	w.pg("trust", "rotate", "artifact", "--add", key).ok()
	const demand = "package \"pkg:npm/left\" {\nevidence = [\"rebuilt\"]\nrepository = %q\n}\n"
	w.policy("queue {\nlocation = %q\n}\n"+demand, w.root+"/queue", "git@git.acme.test:acme/*")
	w.lock(w.public.Publish(f.release("acme/left", ".", pkg{Name: "left", Version: "1.0.0"}, "git tag v1.0.0")))
	for _, person := range []*world{team.ada, team.bo, team.member, rebuilder} {
		person.refresh().ok()
	}
	missing := team.member.pg("approve", "--yes").refused("rebuilt evidence")
	missing.w = rebuilder
	missing.followHint("to rebuild it")
	f.Requests()

	// A link that is filed as it should be, and whose signature does not cover it.
	links := map[string]string{}
	for _, file := range w.glob(w.root + "/queue/rebuild.*") {
		links[file] = w.read(file)
		forged := strings.Replace(links[file], "acme/left", "acme/other", 1)
		parts := strings.Split(file, ".")
		parts[len(parts)-2] = sha256Of([]byte(forged))[:32]
		w.write(strings.Join(parts, "."), forged)
		w.check(os.Remove(file))
	}
	team.member.pg("approve", "--yes").refused("rebuilt evidence")
	for file, link := range links {
		w.write(file, link)
	}

	team.member.pg("rebuild", "--all").ok().prints("known by its link")
	ids := team.member.pg("approve", "--yes").queued()
	team.ada.signs(ids...).ok()
	// Bo has only what a proposal carries.
	w.check(os.Rename(w.root+"/queue", w.root+"/queue.aside"))
	bo := *team.bo
	bo.project = w.project
	team.member.pg("approve", "--yes", "--proposal", "../carrying.json").refused("2 more approvers")
	var proposal JSON
	w.check(json.Unmarshal([]byte(w.read("../carrying.json")), &proposal))
	w.write("../bare.json", reg.Encode(reg.Merge(proposal, JSON{"rebuilds": nil})))
	bo.signs("../bare.json").refused("rebuilt evidence")
	bo.signs("../carrying.json").ok()
	w.check(os.Rename(w.root+"/queue.aside", w.root+"/queue"))
	team.bo.signs(ids...).ok()
	w.pg("trust", "publish").ok()
	team.member.loads("left").ok()

	w.check(os.RemoveAll(w.root + "/queue"))
	newcomer := w.colleague("newcomer")
	team.join(newcomer)
	newcomer.pg("rebuild", "--all").ok().prints("known by its approval")
	if asked := f.Requests(); len(asked) > 0 {
		t.Errorf("somebody fetched the repository again: %q", asked)
	}

	w.pg("trust", "rotate", "artifact", "--remove", key).ok()
	team.member.refresh().ok()
	team.member.loads("left").refused("rebuilt evidence")
}

func TestAdmittingMirrorCountsARebuildFromItsQueue(t *testing.T) {
	w := newWorld(t)
	w.public.Publish(w.hosting().release("acme/left", ".", pkg{Name: "left", Version: "1.0.0"}, "git tag v1.0.0"))
	const rules = "approval {\nadmit = [\"pkg:npm/*\"]\n}\npackage \"pkg:npm/*\" {\nevidence = [\"rebuilt\"]\nrepository = %q\n}\n"
	w.policy(rules, hostingAddress+"acme/left")
	m := w.serveMirror(w.admitting("--queue", w.root+"/queue")...)
	w.policy(rules+"queue {\nlocation = %q\n}", hostingAddress+"acme/left", m.url)
	m.ask(mirrorTarball("left"), mirrorBearer).exits(403).prints("rebuilt evidence")
	w.env = append(w.env, "PROVGATE_TOKEN="+mirrorToken)
	w.pg("rebuild", "pkg:npm/left@1.0.0").ok().never("warning")
	w.check(os.RemoveAll(w.state + "/links"))
	m.ask(mirrorTarball("left"), mirrorBearer).exits(200)
}
