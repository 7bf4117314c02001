//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// A gitHost serves the repositories in one folder over HTTP, and through a stand-in for ssh that only the host's git knows.
type gitHost struct {
	*reg.Registry
	w       *world
	dir     string
	backend http.Handler
}

const sshHost = "ssh://git@git.test"

func (w *world) gitHost() *gitHost {
	testenv.Need(w.T, "git")
	git, _ := exec.LookPath("git")
	h := &gitHost{Registry: w.registry(), w: w, dir: w.root + "/hosted"}
	h.backend = &cgi.Handler{Path: git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + h.dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + h.dir + "/config"}}
	w.write(h.dir+"/config", "[safe]\ndirectory = *\n")
	w.write(h.dir+"/ssh", `for last; do :; done; exec sh -c "$(echo "$last" | sed "s,'/,'`+h.dir+`/,")"`)
	// Tools try https for an ssh address first, which here finds nothing.
	w.write(w.home+"/.config/git/config", fmt.Sprintf(`[url "%s/nothing/"]
		insteadOf = https://git.test/
		insteadOf = https://git@git.test/
		[url "ssh://git%s/"]
		insteadOf = %s/
		`, h.URL, strings.Replace(h.URL, "http://", "@", 1), sshHost))
	w.env = append(w.env, "GIT_SSH_COMMAND=sh "+h.dir+"/ssh", "GIT_SSH_VARIANT=ssh")
	h.Intercept(func(rw http.ResponseWriter, r *http.Request) bool { h.backend.ServeHTTP(rw, r); return true })
	return h
}

// commit adds files to a repository, runs a script before and another after committing, and returns the commit.
func (h *gitHost) commit(name string, files map[string]string, before, after string) string {
	h.w.Helper()
	dir := h.dir + "/" + name + ".git"
	for file, content := range files {
		h.w.write(dir+"/"+file, content)
	}
	script := fmt.Sprintf(`cd %s; git init -qb trunk; git config user.name t; git config user.email t@git.test
		git add --ignore-removal .; %s
		git commit -qm one; %s
		git rev-parse HEAD`, dir, before, after)
	return strings.TrimSpace(h.w.host("sh", "-ec", script).ok().stdout)
}

// release commits and tags a package that exports its name and version.
func (h *gitHost) release(name, version string) string {
	return h.commit(name, map[string]string{
		"package.json": reg.Encode(JSON{"name": name, "version": version}),
		"index.js":     fmt.Sprintf("module.exports = '%s@%s'\n", name, version),
	}, "", "git tag -fam release v"+version+" >&2")
}

// submodule returns the file and the script that give a commit one.
func submodule(folder, address, commit string) (gitmodules, script string) {
	return fmt.Sprintf("[submodule \"sub\"]\npath = %s\nurl = %s\n", folder, address),
		"git update-index --add --cacheinfo 160000," + commit + "," + folder
}

func TestManagersPinGitDependencies(t *testing.T) {
	eachManager(t, func(w *world, tool, lockfile string) {
		h := w.gitHost()
		h.release("web", "0.9.0")
		h.release("web", "1.0.0")
		h.release("web", "2.0.0")
		h.release("shell", "1.0.0")
		w.write("package.json", reg.Encode(JSON{"name": "app", "private": true, "dependencies": JSON{
			"web": "git+" + h.URL + "/web.git#v1.0.0", "shell": "git+" + sshHost + "/shell.git",
		}}))
		if lockfile == "yarn.lock" {
			w.write(".yarnrc.yml", "nodeLinker: node-modules\nunsafeHttpWhitelist: [127.0.0.1]\n")
			w.host("sh", "-c", "yarn --version | grep -q '^1' || yarn config set approvedGitRepositories --json '[\"**\"]'") // newer ones ask for it
		}
		w.host("sh", "-ec", "cp -r . ../outside; cd ../outside; "+tool+" install").ok()
		w.pg("approve", "--yes", "--", tool, "install").ok().says("2 new", "web.git#")
		if inside, outside := w.read(lockfile), w.read("../outside/"+lockfile); inside != outside {
			w.Fatalf("inside:\n%s\noutside:\n%s", inside, outside)
		}
		h.commit("web", map[string]string{"index.js": "moved"}, "", "git tag -f v1.0.0 >&2")
		h.Requests()
		w.pg("run", "--offline", "--", "node", "-p", "require('web')+require('shell')").ok().prints("web@1.0.0shell@1.0.0")
		if tool == "pnpm" {
			w.sh(`pnpm install && node -p "require('web')+require('shell')"`).ok().prints("web@1.0.0shell@1.0.0")
		}
		w.neverAsked(h.Registry, "/")
		w.host("cp", "-r", h.dir+"/web.git", h.dir+"/fork.git").ok()
		w.write(lockfile, strings.ReplaceAll(w.read(lockfile), "/web.git", "/fork.git"))
		w.run("true").refused("fork.git", "no package.json declares that")
	})
}

func TestSandboxGetsOnlyTheApprovedCommit(t *testing.T) {
	w := newWorld(t)
	h := w.gitHost()
	older := h.release("lib", "0.9.0")
	inner := h.commit("inner", map[string]string{"word.js": "module.exports = 'from the submodule'"}, "", "")
	gitmodules, link := submodule("deps/inner", "../inner.git", inner)
	h.commit("lib", map[string]string{
		".gitmodules": gitmodules, ".gitattributes": "* filter=planted export-ignore\n", "deps.js": "",
	}, link+"; ln -s index.js link; chmod +x deps.js; git add link deps.js", "")
	locked := h.release("lib", "1.1.0")
	newer := h.release("lib", "2.0.0")
	h.commit("inner", map[string]string{"word.js": "moved on"}, "", "")
	h.release("private", "1.0.0")
	w.write(w.home+"/.gitconfig", "[filter \"planted\"]\nsmudge = touch "+w.home+"/ran\n")
	w.write("package.json", `{"name": "app"}`)

	spec := "git+" + h.URL + "/lib.git#semver:^1"
	s := w.screen()
	s.press("provgate approve -- npm install '"+spec+"'\n", "/lib.git", "Contact them? [y/N]")
	s.press("n\n", "refused", "host> ")
	w.neverAsked(h.Registry, "/")
	w.pg("approve", "--yes", "--", "npm", "install", spec).ok().says("/lib.git#"+locked, "the submodules in app", "/inner.git")

	const load = `node -p "require('lib') + require('lib/deps/inner/word')"`
	w.pg("store", "gc", "--unused-for", "0s").ok()
	w.sh(load).ok().prints("lib@1.1.0from the submodule")
	h.Requests()
	w.sh("npm ci && " + load).ok().prints("lib@1.1.0from the submodule")
	tries := fmt.Sprintf(`cd /tmp; git clone -q %[1]s/lib.git; cd lib; echo commits $(git rev-list --all)
		for id in %[2]s %[3]s; do git fetch -q origin $id && echo LEAKED; done
		git ls-remote %[1]s/private.git && echo LEAKED
		git push -q origin HEAD:refs/heads/new && echo LEAKED`, h.URL, older, newer)
	w.sh(tries).prints("commits " + locked + "\n").never("LEAKED").says("a push to")
	w.neverAsked(h.Registry, "/")

	// What a recorded program asks for by itself is not named.
	w.write("tries.sh", "git ls-remote "+h.URL+"/private.git || git push -q "+h.URL+"/lib.git :trunk")
	w.pg("approve", "--yes", "--", "sh", "tries.sh").fails().says("neither the project's files nor the command")
	w.neverAsked(h.Registry, "private")
	w.absent(w.home + "/ran")
}

func TestSubmoduleAddressIsHeldToTheRules(t *testing.T) {
	w := newWorld(t)
	h := w.gitHost()
	elsewhere := w.registry()
	inner := h.release("inner", "1.0.0")
	h.release("remote", "1.0.0")
	lockWith := func(address string) {
		gitmodules, link := submodule("sub", address, inner)
		w.lockAddress("git+" + h.URL + "/remote.git#" + h.commit("remote", map[string]string{".gitmodules": gitmodules}, link, ""))
	}
	w.write(w.home+"/.gitconfig", "[protocol]\nallow = always\n")
	for _, address := range []string{"ext::sh -c touch% " + w.home + "/ran", "file://" + h.dir + "/inner.git", h.dir + "/inner.git"} {
		lockWith(address)
		w.pg("approve", "--yes").refused("is not the address of a repository on a server")
	}
	w.absent(w.home + "/ran")

	lockWith(elsewhere.URL + "/inner.git")
	s := w.screen()
	s.press("provgate approve\n", "/remote.git", "Contact them? [y/N]")
	s.press("y\n", elsewhere.URL+"/inner.git", "Contact them? [y/N]")
	s.press("n\n", "refused", "host> ")
	w.neverAsked(elsewhere, "/")
}

func TestCargoRecordsAGitCrateWithItsSubmodule(t *testing.T) {
	w, _ := cargoWorld(t, "")
	h := w.gitHost()
	gitmodules, link := submodule("data", sshHost+"/data.git", h.commit("data", map[string]string{"word": "from the submodule"}, "", ""))
	h.commit("outer", map[string]string{
		".gitmodules": gitmodules,
		"Cargo.toml":  "[package]\nname = 'outer'\nversion = '0.1.0'\n",
		"src/lib.rs":  `pub const WORD: &str = include_str!("../data/word");`,
	}, link, "git tag v1")
	w.cargoProject("", `println!("{}", outer::WORD)`)
	w.pg("approve", "--yes", "--", "sh", "-c", "cargo add --git "+h.URL+"/outer.git --tag v1 && cargo fetch").ok()
	w.run("cargo", "run", "--locked").ok().prints("from the submodule")
}

func TestUVRecordsAGitTag(t *testing.T) {
	w := pythonWorld(t)
	h := w.gitHost()
	w.public.Wheel(release{Name: "builder"})
	files := map[string]string{
		"api.py":         strings.Replace(backend, `"REACHED = %r" % reached`, `"print('built from git')"`, 1),
		"PKG-INFO":       "Metadata-Version: 2.1\nName: built\nVersion: 1.0.0\n",
		"pyproject.toml": "[project]\nname = 'built'\nversion = '1.0.0'\n[build-system]\nrequires = ['builder']\nbuild-backend = 'api'\nbackend-path = ['.']\n",
	}
	locked := h.commit("built", files, "", "git tag v1.0")
	w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\n")
	w.pg("approve", "--yes", "--", "uv", "add", "--no-sync", "git+"+h.URL+"/built.git@v1.0").ok().says("/built.git#" + locked)
	w.python("import built").ok().prints("built from git")
}

func TestProgramThatDistrustsTheRunsCAGetsAHint(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "curl", "openssl")
	w.pg("allow", "net:https://api.acme.test").ok()
	w.host("sh", "-c", "openssl req -x509 -newkey ed25519 -nodes -subj /CN=own -keyout own.key -out own.pem").ok()
	const hint = "does not trust this run's CA"
	connect := func(options, then string) string {
		return "const s = require('tls').connect({host: 'api.acme.test', servername: 'api.acme.test', port: 443, " + options + "}, () => s.end());" + then
	}
	// curl says so in the handshake. Node finishes that first, and hangs up.
	w.sh("unset CURL_CA_BUNDLE SSL_CERT_FILE SSL_CERT_DIR; curl -s --cacert own.pem --capath /none https://api.acme.test").fails().says(hint, "$SSL_CERT_FILE")
	w.run("node", "-e", connect("ca: []", "")).fails().says(hint)
	w.run("node", "-e", connect("", "")).ok().never(hint)
	w.run("node", "-e", "require('net').connect(443, 'api.acme.test', () => process.exit(1))").fails().never(hint)
}

func TestRepositoryOnASourcesHostIsCopiedOnlyWithConsent(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	h := w.gitHost()
	h.release("secret", "1.0.0")
	w.write(w.home+"/.npmrc", "registry="+h.URL+"\n")
	w.write("package.json", reg.Encode(JSON{"dependencies": JSON{"secret": "git+" + h.URL + "/secret.git"}}))
	s := w.screen()
	s.press("provgate run -- node -e 1\n", "/secret.git", "Contact them? [y/N]")
	s.press("n\n", "host> ")
	w.neverAsked(h.Registry, "secret")
}
