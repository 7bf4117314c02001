//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func TestOwnScriptsRunOnceWithTheRunsRightsAndNoMore(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	a := w.api()
	w.copyIn("../testdata/projects/own-scripts")
	w.write(w.home+"/secret", "of the host")
	w.write("address", a.URL)
	w.env = append(w.env, "ACME_TOKEN=of the host")
	scripts := JSON{"preinstall": "npx only-allow npm", "postinstall": "sh generate.sh", "prepare": "husky"}
	w.lockWith(JSON{"scripts": scripts}, nil, w.publish("left"), w.public.Publish(scripted("native", "touch built")))
	w.pg("approve", "--yes").ok()
	w.absent(".generated")

	const look = "cat .generated/seen node_modules/left/index.js; test ! -e node_modules/native/built"
	w.sh(look).ok().prints("sandbox=1", "first patch").says("own script postinstall (but not its script prepare").never("of the host", "api answered")
	w.absent(w.home + "/planted")
	w.absent("node_modules")
	w.sh(look+"; touch node_modules/left/index.js").fails().says("Read-only").never("confined", "own script")

	w.write("patches/left.patch", "second patch")
	w.write("address", "https://stats.test")
	w.pg("run", "--strict", "--", "echo", "the command").refused("stats.test").never("the command\n")
	w.write("address", a.URL)
	w.sh(look).ok().prints("second patch").says("confined")
	w.grant(a, "", "")
	w.check(os.RemoveAll(w.path(".generated")))
	w.sh(look).ok().prints("api answered")

	w.write("generate.sh", "echo half > node_modules/left/index.js; echo no compiler; exit 3")
	w.sh("cat node_modules/left/index.js").ok().prints("left@1.0.0").says("no compiler", "going on without it")
	w.pg("run", "--", "false").exits(1).says("own script postinstall", "to try it again").never("confined")
	w.write(".npmrc", "ignore-scripts=true\n")
	w.run("true").ok().never("own script")
}

func TestAScriptThatOnlyInstallsGitHooksIsNamedOnce(t *testing.T) {
	w := newWorld(t)
	w.lockWith(JSON{"scripts": JSON{"prepare": "husky || true"}}, nil, w.publish("left"))
	w.run("true").ok().says("script prepare, which only installs git hooks").never("confined")
	w.run("false").exits(1).never("prepare")
}

func TestWorkspacesScriptsRunAsTheirManagerRunsThem(t *testing.T) {
	compare := func(w *world, tool, _ string) {
		root := "$INIT_CWD"
		if w.Name() == t.Name()+"/yarn" {
			root = "" // berry's run command sets it to the workspace
		}
		logging := func(name string, events ...string) JSON {
			scripts := JSON{}
			for _, event := range events {
				scripts[event] = fmt.Sprintf("echo %s:%s %s >> %s", name, event, root, w.path("order"))
			}
			return scripts
		}
		version := "1.0.0"
		if tool == "pnpm" {
			version = "workspace:*"
		}
		// Managers run the root beside the workspaces that it does not depend on.
		w.write("package.json", reg.Encode(JSON{
			"name": "app", "private": true, "workspaces": []string{"packages/*"}, "dependencies": JSON{"a": version, "left": "1"},
			"scripts": logging("app", "install", "postinstall", "prepublish"),
		}))
		w.publish("left")
		for name, fields := range map[string]JSON{
			"a": {"dependencies": JSON{"b": version}, "scripts": logging("a", "prepare")},
			"b": {"scripts": logging("b", "postinstall")},
		} {
			w.write("packages/"+name+"/package.json", reg.Encode(reg.Merge(JSON{"name": name, "version": "1.0.0"}, fields)))
		}
		w.write(w.home+"/.yarnrc.yml", "npmRegistryServer: "+w.public.URL+"\nunsafeHttpWhitelist: [127.0.0.1]\nnodeLinker: node-modules\n")
		w.host("sh", "-ec", tool+" install; mv order ../native; rm -rf node_modules packages/*/node_modules").ok()
		show := "cat"
		if tool == "bun" {
			show = "sort" // it runs workspaces side by side
		}
		if got, want := w.run(show, "order").ok().never("failed").stdout, w.host(show, "../native").stdout; got != want {
			w.Fatalf("confined:\n%s\nnative:\n%s", got, want)
		}
	}
	eachManager(t, compare)
	t.Run("npm", func(t *testing.T) {
		testenv.Need(t, "npm")
		compare(newWorld(t), "npm", "")
	})
}

func TestGitDependencyIsBuiltOnlyWithAGrant(t *testing.T) {
	testenv.Need(t, "git", "npm")
	w := newWorld(t)
	w.public.Publish(pkg{Name: "compiler-other", Fields: JSON{"os": []string{"aix"}}})
	w.public.Publish(pkg{
		Name: "compiler", Files: map[string]string{"index.js": "#!/bin/sh\nmkdir dist; cp src/* dist; ls -a " + w.project + " > dist/seen\n"},
		Fields: JSON{"bin": "index.js", "optionalDependencies": JSON{"compiler-other": "1"}, "scripts": JSON{"postinstall": "exit 1"}},
	})
	mux := http.NewServeMux()
	commit := w.gitRepository(mux, map[string]string{
		"package.json": reg.Encode(JSON{
			"name": "lib", "version": "1.0.0", "files": []string{"dist"}, "bin": JSON{"lib": "dist/main.sh"},
			"scripts": JSON{"prepare": "compiler"}, "devDependencies": JSON{"compiler": "1"},
		}),
		"src/main.sh": "#!/bin/sh\necho built from git\n",
	})
	host := w.registry()
	host.Intercept(func(rw http.ResponseWriter, r *http.Request) bool { mux.ServeHTTP(rw, r); return true })
	repository := "git+" + host.URL + "/git/repo.git"
	w.lockWith(JSON{"dependencies": JSON{"lib": repository}}, JSON{
		"node_modules/lib": JSON{"version": "1.0.0", "resolved": repository + "#" + commit, "bin": JSON{"lib": "dist/main.sh"}},
	})
	w.run("ls", "node_modules/lib/dist").fails().says("compiler@1.0.0", "the install script of lib did not run").followHint("to allow it")
	w.pg("run", "--offline", "--", "sh", "-c", "lib && cat node_modules/lib/dist/seen && ls node_modules node_modules/lib").
		ok().prints("built from git").never("README", "src\n", "compiler\n")
	w.pg("revoke", "pkg:npm/compiler").ok()
	w.run("true").refused("was revoked")
}

func TestPnpmBuildsTheArchiveOfACommitWithAGrant(t *testing.T) {
	testenv.Need(t, "pnpm", "npm")
	w := newWorld(t)
	w.public.Publish(pkg{Name: "compiler", Fields: JSON{"bin": "index.js"}, Files: map[string]string{"index.js": "#!/bin/sh\ncp -r src dist\n"}})
	source := w.registry().Publish(pkg{
		Name: "lib", Files: map[string]string{"src/main": "built from git"},
		Fields: JSON{"files": []string{"dist"}, "scripts": JSON{"prepare": "compiler"}, "devDependencies": JSON{"compiler": "1"}},
	})
	host := w.registry()
	host.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool { rw.Write(source.Tarball); return true })
	w.write("package.json", reg.Encode(JSON{"dependencies": JSON{"lib": host.URL + "/acme/lib/tar.gz/" + strings.Repeat("a", 40)}}))
	w.host("sh", "-c", "pnpm install --lockfile-only").ok()
	w.run("ls", "node_modules/lib/dist").fails().says("the install script of lib did not run").followHint("to allow it")
	w.sh("cat node_modules/lib/dist/main; ls node_modules/lib").ok().prints("built from git").never("src\n", "did not run")
}

func TestWhatAScriptKeepsInTheHomesCacheIsSealed(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	const address = "http://files.acme.test/browser.bin"
	proxy := w.registry()
	proxy.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool { fmt.Fprint(rw, "a browser"); return true })
	w.env = append(w.env, "HTTP_PROXY="+proxy.URL)
	w.write(w.home+"/private/secret", "of the host")
	script := "mkdir -p ~/.cache/browser ~/.cache/go-build; cd ~/.cache; touch go-build/planted; ln -s ~/private link; probe get " + address + " > browser/bin"
	w.lockWith(JSON{"scripts": JSON{"prepare": "cp ~/.cache/browser/bin copy"}}, nil, w.public.Publish(scripted("driver", script)))
	w.pg("allow", "scripts:pkg:npm/driver").ok()
	_, digest, _ := strings.Cut(w.pg("approve", "--yes", "--download", address).ok().stderr, "sha512:")
	w.sh("cat ~/.cache/browser/bin copy").ok().prints("a browser")
	w.pg("run", "--fresh", "--", "sh", "-c", "cd ~/.cache; cat browser/bin link/secret; ls go-build; touch other && touch browser/bin").
		fails().prints("a browser").says("browser/bin': Read-only").never("of the host", "planted", "confined")
	w.pg("revoke", "sha512:"+digest[:128]).ok()
	w.run("true").refused("was revoked")
	w.policy("")
	w.sh("cat ~/.cache/browser/bin").fails().says("No such file")
}

func TestAToolThatChecksNodeModulesIsToldOfTheCache(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.run("env").ok().never("\nCACHE_DIR=")
	w.lock(w.publish("find-cache-directory"))
	w.sh(`touch "$CACHE_DIR/kept" && ls node_modules/.cache && test ! -w node_modules`).ok().prints("kept")
}
