//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// shimsFirst puts the shims first on PATH, as a CI job does, and returns their folder.
func (w *world) shimsFirst() string {
	folder := strings.TrimSpace(w.pg("shims", "path").ok().stdout)
	w.env[0] = strings.Replace(w.env[0], "PATH=", "PATH="+folder+":", 1)
	return folder
}

// typed runs a line as the user's shell does.
func (w *world) typed(line string) result { w.Helper(); return w.host("sh", "-ec", line) }

func (w *world) writeProgram(name, content string) {
	w.write(name, content)
	w.check(os.Chmod(w.path(name), 0o755))
}

// whereAmI is JavaScript that says on which side of the sandbox it runs.
const whereAmI = `console.log(process.env.PROVGATE ? "confined" : "on the host")`

func TestShimIsARun(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	w.lockWith(JSON{"scripts": JSON{"test": "node where.js; exit 3"}}, nil, w.publish("left"))
	w.write("where.js", `require("left");`+whereAmI)
	w.pg("doctor").prints("without shims first on PATH", "provgate shims install")
	w.shimsFirst()
	w.pg("doctor").prints("ok       shims first on PATH")
	w.typed("npm test").refused("not approved")
	w.pg("approve", "--yes").ok()
	w.typed("npm test --json").exits(3).prints("confined")
	w.typed("node where.js").ok().prints("confined")

	// A stray lockfile does not make the home a project.
	w.write(w.home+"/package-lock.json", "{")
	w.typed("cd; npm --version; cd /; npm --version").ok().never("provgate")
	w.typed("cd; npm init -y").ok().says("is no project folder")
	w.absent(w.home + "/package.json")

	// Asking for a version does not make a folder a known project.
	w.write(w.home+"/src/where.js", whereAmI)
	w.typed("cd ~/src; npm --version; node where.js").ok().prints("on the host")
}

func TestShimConfinesAnInterpreterOnlyForAKnownProject(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "node")
	folder := w.shimsFirst()
	w.write("where.js", whereAmI)
	w.writeProgram(w.home+"/tool", "#!/usr/bin/env node\n"+whereAmI)
	w.typed("node where.js; node -p process.env.PATH").ok().prints("on the host", "\n"+folder+":")
	w.run("ln", "-s", w.home+"/tool", "planted.js").ok()
	w.typed("node where.js").ok().prints("confined")
	w.typed("../tool; node --no-warnings ../tool").ok().prints("on the host\non the host")
	w.typed("node -r ./where.js ../tool").never("on the host")
	w.write("sub/package-lock.json", `{"lockfileVersion": 3, "packages": {}}`)
	w.typed("cd sub; node ../where.js").never("on the host")
	w.typed("node planted.js").fails().never("on the host")

	// Elsewhere, a program that a run could have written is passed over.
	w.writeProgram("bin/node", "#!/bin/sh\necho planted")
	w.typed("cd; PATH=" + folder + ":$HOME/app/bin:$PATH node tool").ok().prints("on the host")

	// A version manager that is set to the system's release starts the first other program on PATH.
	w.writeProgram(w.root+"/manager/shims/node", "#!/bin/sh\n[ -z \"$SEEN\" ] || exit 9\nSEEN=1 exec "+folder+"/node \"$@\"")
	w.typed("cd; PATH=" + folder + ":" + w.root + "/manager/shims:$PATH node tool").ok().prints("on the host")
	w.typed("cd; PATH=" + folder + " python3").exits(127).says("python3: command not found")
}

func TestShimOpensTheGrantedPortsOfAServer(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "node")
	// Ports below the kernel's own range, which differ between two runs of the suite.
	var ports []int
	var taken net.Listener
	for port := 20000 + os.Getpid()%10000; len(ports) < 4; port++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			if ports = append(ports, port); len(ports) == 4 {
				taken = listener
			} else {
				listener.Close()
			}
		}
	}
	defer taken.Close()
	served, ungranted, gates, busy := ports[0], ports[1], ports[2], ports[3]
	w.policy(`profile "default" {
		capabilities = ["command: *", "listen: %d", "listen: %d", "listen: %d", "host_port: %d"]
		filesystem = ["write: ${project}"]
	}`, served, gates, busy, gates)
	w.write("server.js", fmt.Sprintf(`const serve = (port, host) => require("http").createServer((request, response) => {
		response.setHeader("Connection", "close").end("the page")
		if (request.url == "/stop") first.close()
	}).listen(port, host)
	serve(%d); serve(%d); const first = serve(%d, "127.0.0.1")
	first.on("listening", () => console.log("ready")); process.stdin.on("end", process.exit).resume()`, ungranted, busy, served))
	w.run("true").ok()
	folder := w.shimsFirst()
	isOpen := func(port int) bool {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		return err == nil && conn.Close() == nil
	}

	server := w.startProgram(folder+"/node", "server.js")
	w.eventually("the port to open", func() bool { return isOpen(served) })
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/stop", served))
	w.check(err)
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); string(page) != "the page" {
		t.Errorf("got %q", page)
	}
	w.eventually("the port to close", func() bool { return !isOpen(served) })
	if isOpen(ungranted) || isOpen(gates) {
		t.Errorf("open: the port with no grant %v, the gate's own %v", isOpen(ungranted), isOpen(gates))
	}
	if ended := server.resume().ok(); strings.Count(ended.stderr, fmt.Sprint("cannot publish port ", busy)) != 1 {
		ended.fail("want one notice")
	}
}

func TestShimPassesOnlyItsListToTheUsersOwnTool(t *testing.T) {
	w := newWorld(t)
	w.lock()
	w.writeProgram(w.root+"/bin/npm", "#!/bin/sh\necho \"${PROVGATE:-outside} [$(ls -A)] $*\"")
	w.writeProgram("bin/npm", "#!/bin/sh\necho \"${PROVGATE:-planted}\"")
	w.env[0] = strings.Replace(w.env[0], "PATH=", "PATH="+w.project+"/bin:"+w.root+"/bin:", 1)
	w.run("true").ok()
	w.shimsFirst()
	w.typed("npm --registry http://a.test view @acme/lib@^1 dist.tarball").ok().
		prints("outside [] view --registry=http://a.test @acme/lib@^1 dist.tarball")
	for _, args := range []string{
		"view .", "view ../app", "view lib@..", "view acme/lib", "view git+file:///lib", "view lib@file:lib", "view", "owner ls ./lib",
		"--prefix view test", "--json=test view lib", "view lib --prefix=.", "config edit --editor=./x", "run view",
	} {
		w.typed("npm "+args).ok().never("outside", "planted")
	}
	w.typed("PROVGATE_HOME=$PWD/state npm whoami").refused("keep provgate's state outside")
}

func TestShimPublishesWithNoScriptOnTheHost(t *testing.T) {
	w := newWorld(t)
	address, token := w.verdaccio()
	w.npmrc("registry="+address, strings.TrimPrefix(address, "http:")+"/:_authToken="+token)
	scripts := JSON{}
	for _, name := range []string{"prepublishOnly", "prepack", "postpublish"} {
		scripts[name] = "echo " + name + " ${PROVGATE:-outside} >> ran; cat ~/.npmrc $npm_config_userconfig || true"
	}
	own := JSON{"name": "lib", "version": "1.0.0", "scripts": scripts, "publishConfig": JSON{"tag": "next"}}
	w.write("package.json", reg.Encode(own))
	w.shimsFirst()
	w.typed("npm publish").ok().prints("+ lib@1.0.0").never(token)
	if ran := w.read("ran"); ran != "prepublishOnly 1\nprepack 1\npostpublish 1\n" {
		t.Errorf("the scripts ran as %q", ran)
	}
	w.typed("npm whoami; npm view lib@next version").ok().prints("me\n1.0.0")
	w.typed("npm publish --workspaces").exits(125).says("--workspaces", "from its own folder")

	w.write("package.json", reg.Encode(JSON{"name": "lib", "version": "2.0.0", "scripts": JSON{"prepublishOnly": "sed -i s/lib/other/ package.json"}}))
	w.typed("npm publish").refused("renamed it to other")

	packed := func(config JSON) result {
		w.write("package/package.json", reg.Encode(JSON{"name": "lib", "version": "2.0.0", "publishConfig": config}))
		return w.typed("tar czf lib.tgz package; npm publish lib.tgz")
	}
	packed(JSON{"proxy": w.public.URL}).refused(`publishConfig sets "proxy"`)
	packed(JSON{"registry": "http://registry.test"}).refused("not HTTPS")
	w.write(".npmrc", "registry="+w.public.URL+"\r\n")
	packed(JSON{}).refused(".npmrc sets registry", "--registry")
	packed(JSON{"registry": address}).ok().prints("+ lib@2.0.0")
}

func TestShimsStayFirstInEachShell(t *testing.T) {
	t.Parallel()
	for shell, ahead := range map[string]string{"bash": `PATH=$HOME/nvm:$PATH`, "zsh": `PATH=$HOME/nvm:$PATH`, "fish": `set PATH $HOME/nvm $PATH`} {
		t.Run(shell, func(t *testing.T) {
			w := newWorld(t)
			testenv.Need(t, shell, "script")
			state := w.root + `/it's a $tate\ [1]`
			w.env = append(w.env, "PROVGATE_HOME="+state, "TERM=dumb")
			w.writeProgram(w.home+"/nvm/npm", "#!/bin/sh\n")
			w.write(w.home+"/.bashrc", "alias l=ls")
			w.write(w.home+"/.local/share/fish/generated_completions/none", "") // else fish reads every manual page
			w.pg("shims", "install").ok()
			w.pg("shims", "status").exits(125).prints("start a new shell", ".bashrc")
			w.host(shell, "-lc", binDir+"/provgate shims status").ok()
			w.write(w.root+"/keys", ahead+"; provgate shims status > before\nprovgate shims status > after; printenv PATH > PATH\nexit\n")
			w.typed("script -qec '" + shell + " -i' /dev/null < " + w.root + "/keys").ok()
			if before, after := w.read("before"), w.read("after"); !strings.Contains(before, "nvm/npm") || !strings.HasPrefix(after, "ok") {
				t.Errorf("before the prompt: %s\nafter it: %s", before, after)
			}
			if path := w.read("PATH"); strings.Count(path, state) != 1 || !strings.Contains(path, "shims:"+w.home+"/nvm:"+binDir) {
				t.Errorf("PATH is %s", path)
			}
		})
	}
}

func TestShimsRemoveLeavesTheFilesAsTheyWere(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "zsh", "fish")
	w.write(w.home+"/.bashrc", "no final newline")
	w.write(w.home+"/.bash_profile", "")
	w.write(w.home+"/dotfiles/zshrc", "\ufeff# one\r\n# two\r\n")
	w.typed("cd; ln -s dotfiles/zshrc .zshrc; chmod 640 .bashrc").ok()
	const listing = `cd; find . -printf '%p %y %m %l\n' -type f -exec sha256sum {} + | sort`
	before := w.typed(listing).ok().stdout
	folder := w.state + "/provgate-shims"
	w.writeProgram(folder+"/cowsay", "#!/bin/sh\n")
	w.writeProgram(folder+"/yarn", "mine")

	w.pg("shims", "install").ok().says(".bashrc", ".bash_profile", ".zshrc", ".zprofile", "config.fish").never("/.profile")
	w.pg("shims", "install").ok().never("edited")
	w.pg("shims", "status").exits(125).prints("no shim: yarn")
	w.pg("shims", "remove").ok().prints("cowsay, yarn")
	if after := w.typed(listing).ok().stdout; after != before || w.read(folder+"/yarn") != "mine" {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	w.absent(folder + "/npm")

	// Lines that the user has added stay, and a block with no end is not guessed at.
	w.pg("shims", "install").ok()
	w.write(w.home+"/.bashrc", strings.ReplaceAll(w.read(w.home+"/.bashrc"), "shims <<<\n", "shims <<<\r\n")+"later\n")
	damaged := strings.Replace(w.read(w.home+"/.zprofile"), "# <<<", "mine", 1)
	w.write(w.home+"/.zprofile", damaged)
	w.pg("shims", "remove").exits(125).says(".zprofile is left as it was")
	if bashrc := w.read(w.home + "/.bashrc"); bashrc != "no final newline\nlater\n" || w.read(w.home+"/.zprofile") != damaged {
		t.Errorf(".bashrc is %q", bashrc)
	}
}
