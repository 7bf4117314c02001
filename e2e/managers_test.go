//go:build linux

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// eachManager runs a test for each JavaScript manager, in a project that has a workspace.
func eachManager(t *testing.T, test func(w *world, tool, lockfile string)) {
	t.Parallel()
	for program, lockfile := range map[string]string{"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock", "yarn1": "yarn.lock", "bun": "bun.lock"} {
		t.Run(program, func(t *testing.T) {
			testenv.Need(t, program)
			w := newWorld(t)
			if program == "yarn1" {
				found, _ := exec.LookPath(program)
				real, _ := filepath.EvalSymlinks(found)
				w.env[0] = strings.Replace(w.env[0], ":", ":"+filepath.Dir(real)+":", 1)
			}
			if program == "pnpm" {
				w.write("pnpm-workspace.yaml", "packages:\n  - packages/*\nstrictDepBuilds: false\n")
			}
			test(w, strings.TrimSuffix(program, "1"), lockfile)
		})
	}
}

func (w *world) workspace(own, members JSON, script string) {
	w.write("package.json", reg.Encode(JSON{"name": "app", "private": true, "workspaces": []string{"packages/*"}, "dependencies": own, "scripts": JSON{"test": script}}))
	w.write("packages/lib/package.json", reg.Encode(JSON{"name": "lib", "version": "1.0.0", "dependencies": members}))
}

func TestOnlyATypedNameIsSuspectedInAManagersLockfile(t *testing.T) {
	testenv.Need(t, "pnpm")
	w := newWorld(t)
	w.lock(w.publish("redent"), w.publish("express"))
	w.pg("approve", "--yes").ok()
	w.publish("dedent")
	w.public.Publish(pkg{Name: "exprses", Fields: JSON{"dependencies": JSON{"dedent": "1"}}})
	w.write("package.json", `{"name": "app", "dependencies": {"exprses": "1"}}`)
	w.host("sh", "-c", "rm package-lock.json; pnpm install --lockfile-only").ok()
	w.pg("approve", "--yes").ok().says("looks like the approved express").never("approved redent")
}

func TestManagersBuildTheirTreeOnce(t *testing.T) {
	eachManager(t, func(w *world, tool, lockfile string) {
		w.publish("left")
		w.publish("right")
		w.publish("stranger")
		w.public.Publish(pkg{Name: "native", Fields: JSON{"scripts": JSON{"postinstall": "echo made > made"}}})
		w.workspace(JSON{"left": "^1", "native": "1", "renamed": "npm:right@1"}, JSON{"right": "1"}, `node -p "require('left')+require('renamed')"`)
		w.write(w.home+"/.yarnrc.yml", "npmRegistryServer: "+w.public.URL+"\nunsafeHttpWhitelist: [127.0.0.1]\nnodeLinker: node-modules\n")
		w.host("sh", "-ec", "cp -r . ../outside; cd ../outside; "+tool+" install").ok()
		w.pg("approve", "--yes", "--", tool, "install").ok().says("3 new", "native@1.0.0 has an install script")
		if inside, outside := w.read(lockfile), w.read("../outside/"+lockfile); inside != outside {
			w.Fatalf("inside:\n%s\noutside:\n%s", inside, outside)
		}
		if first := w.pg("run", "--offline", "--", tool, "run", "test").ok().prints("left@1.0.0right@1.0.0"); tool != "pnpm" {
			first.says("running " + tool + " install")
		}
		w.write("package.json", strings.Replace(w.read("package.json"), "node -p", "node  -p", 1))
		w.pg("-C", "packages/lib", "run", "--", "node", "-p", "require('right')").ok().prints("right@1.0.0").never("running")
		w.sh("touch node_modules/x").fails().says("Read-only")
		w.sh(tool + " install && ! ls node_modules/native/made").ok()
		w.pg("allow", "scripts:pkg:npm/native").ok()
		w.sh("cat node_modules/native/made").ok().prints("made")
		w.public.Requests()
		w.pg("-C", "packages/lib", "run", "--", tool, "add", "stranger").refused("refused stranger", "provgate approve -- "+tool+" add stranger")
		w.neverAsked(w.public, "stranger")
		w.absent("node_modules")
	})
}

func TestManagersRefuseConfusion(t *testing.T) {
	eachManager(t, func(w *world, tool, lockfile string) {
		w.publish("acme-auth")
		w.publish("evil")
		w.workspace(JSON{"acme-auth": "1", "left": "npm:evil@1"}, JSON{}, "")
		w.write(w.home+"/.yarnrc.yml", "npmRegistryServer: "+w.public.URL+"\nunsafeHttpWhitelist: [127.0.0.1]\nnodeLinker: node-modules\n")
		w.host("sh", "-ec", tool+" install; rm -rf node_modules").ok()
		w.workspace(JSON{"acme-auth": "1", "left": "1"}, JSON{}, "")
		w.run("true").refused("evil@1.0.0: the lockfile installs it as left")
		w.pg("allow", "source:npm:acme-*="+w.registry().URL).ok()
		w.public.Requests()
		w.run("true").refused("acme-auth@1.0.0")
		w.neverAsked(w.public, "acme")
		w.write(lockfile, map[string]string{"pnpm": "lockfileVersion: 5.4\n", "yarn": "__metadata:\n  version: 99\n", "bun": `{"lockfileVersion": 7}`}[tool])
		w.run("true").exits(125).says("cannot use "+lockfile, "upgrade provgate")
	})
}

// approveWithoutThePin approves the project's packages and not its manager, as releases that brought no manager did.
func (w *world) approveWithoutThePin() {
	w.Helper()
	w.replaceIn("package.json", "packageManager", "formerManager")
	w.pg("approve", "--yes").ok()
	w.replaceIn("package.json", "formerManager", "packageManager")
}

func TestPnpmInAScriptFetchesNoOtherPnpm(t *testing.T) {
	testenv.Need(t, "pnpm")
	w := newWorld(t)
	w.write("package.json", reg.Encode(JSON{"name": "app", "packageManager": "pnpm@9.0.0", "scripts": JSON{"test": "pnpm exec expr 6 + 5001"}}))
	w.write("pnpm-lock.yaml", "lockfileVersion: '9.0'\nsettings:\n  autoInstallPeers: true\n  excludeLinksFromLockfile: false\nimporters:\n  .: {}\n")
	w.approveWithoutThePin()
	w.pg("run", "--", "pnpm", "test").ok().prints("5007").never("refused")
}

func TestLockfileOfAnotherYarnIsNamed(t *testing.T) {
	testenv.Need(t, "yarn")
	w := newWorld(t)
	left := w.publish("left")
	w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"left": "1"}}))
	w.write("yarn.lock", "# yarn lockfile v1\n\nleft@1:\n  version \"1.0.0\"\n  resolved \""+left.URL+"\"\n  integrity "+left.Integrity+"\n")
	w.write("yarn.lock", strings.ReplaceAll(w.read("yarn.lock"), "\n", "\r"))
	w.pg("approve", "--yes").ok().says("+ left@1.0.0", "left out yarn@1")
	w.pg("run", "--", "true").exits(125).says("this lockfile is that of yarn 1").never(`\x1b`)
	w.publishManager("yarn", "1.22.0", 0)
	w.run("cat", "node_modules/by").ok().prints("installed by 1.22.0")
}
