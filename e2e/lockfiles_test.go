//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// lockNatively has the user's own client write the lockfile, and leaves no tree behind.
func (w *world) lockNatively(command string) {
	w.Helper()
	w.host("sh", "-ec", command+"; find . -name node_modules -prune -exec rm -r {} +").ok()
}

func (w *world) replaceIn(name, old, changed string) {
	w.Helper()
	content := w.read(name)
	if !strings.Contains(content, old) {
		w.Fatalf("%s has no %q:\n%s", name, old, content)
	}
	w.write(name, strings.ReplaceAll(content, old, changed))
}

func TestLockfilesOfCurrentBun(t *testing.T) {
	t.Parallel()
	for version, overrides := range map[string]JSON{"2": {"inner": "2.0.0"}, "3": {"left": JSON{"inner": "2.0.0"}}} {
		t.Run(version, func(t *testing.T) {
			w := newWorld(t)
			w.useNewerTools()
			w.publish("inner")
			w.public.Publish(pkg{Name: "inner", Version: "2.0.0"})
			w.public.Publish(pkg{Name: "left", Fields: JSON{"dependencies": JSON{"inner": "1"}}})
			w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"left": "1"}, "overrides": overrides}))
			w.lockNatively("bun install")
			w.host("cat", "bun.lock").prints(`"lockfileVersion": ` + version)
			w.sh("cat node_modules/inner/index.js").ok().prints("inner@2.0.0")
		})
	}
}

const leftPatch = `diff --git a/index.js b/index.js
--- a/index.js
+++ b/index.js
@@ -1 +1 @@
-module.exports = "left@1.0.0";
+module.exports = "mended";
`

// In order: a hunk that has moved and a last line with no end; a command with Windows line endings; an executable; a new file; a deleted one.
const awkwardPatch = `--- a/moved.txt
+++ b/moved.txt
@@ -1,2 +1,3 @@
 c
+-- new
 d
@@ -4 +5 @@
-f
\ No newline at end of file
+g
--- a/cli.js
+++ b/cli.js
@@ -2 +2 @@
-old
+new
--- a/tool
+++ b/tool
@@ -1,0 +2 @@
+second
\ No newline at end of file
--- /dev/null
+++ b/new/file.js
@@ -0,0 +1 @@
+added
--- a/old/file.js
+++ /dev/null
@@ -1 +0,0 @@
-gone
`

func TestLockfileWithNpmsPatchesAndExtensions(t *testing.T) {
	w := newWorld(t)
	w.useNewerTools()
	w.publish("right")
	w.public.Publish(pkg{
		Name: "left", Fields: JSON{"bin": JSON{"left": "cli.js"}},
		Files:   map[string]string{"moved.txt": "a\nb\nc\nd\ne\nf", "cli.js": "#!/usr/bin/env node\r\nold\r\n", "old/file.js": "gone\n"},
		Entries: []reg.Entry{{Header: tar.Header{Name: "package/tool", Mode: 0o755}, Content: "first\n"}},
	})
	w.write("fixes/left.patch", leftPatch+awkwardPatch)
	w.write("package.json", reg.Encode(JSON{
		"name": "app", "dependencies": JSON{"left": "1"}, "patchedDependencies": JSON{"left@1.0.0": "fixes/left.patch"},
		"packageExtensions": JSON{"left": JSON{"dependencies": JSON{"forgotten": "npm:right@1"}}},
	}))
	w.write(w.root+"/native", w.host("sh", "-ec", "umask 022; npm install >&2; npm ci >&2; "+listTree+"; rm -r node_modules").ok().stdout)
	w.host("cat", "package-lock.json").prints(`"lockfileVersion": 4`)
	w.write(w.root+"/mounted", w.sh(listTree).ok().says("left@1.0.0 is patched with fixes/left.patch").stdout)
	w.host("diff", w.root+"/native", w.root+"/mounted").ok()
	w.sh(`npm ci && node -p "require('left') + require('forgotten')"`).ok().prints("mendedright@1.0.0")
	w.sh("npm view left --json").ok().never("forgotten", "patched")

	before := reg.Integrity([]byte(w.read("fixes/left.patch")))
	w.replaceIn("fixes/left.patch", `-module.exports = "left`, `-module.exports = "other`)
	w.run("true").exits(125).says("it is not the patch that package-lock.json pins")
	w.replaceIn("package-lock.json", before, reg.Integrity([]byte(w.read("fixes/left.patch"))))
	w.run("true").exits(125).says("fixes/left.patch does not apply to left@1.0.0: index.js: hunk 1 does not fit")

	before = reg.Integrity([]byte(w.read("fixes/left.patch")))
	w.write("fixes/left.patch", "--- /dev/null\n+++ b/../forgotten/new.js\n@@ -0,0 +1 @@\n+x\n")
	w.replaceIn("package-lock.json", before, reg.Integrity([]byte(w.read("fixes/left.patch"))))
	w.run("true").exits(125).says("lies outside the package")
	w.replaceIn("package.json", "patchedDependencies", "unrelated")
	w.run("true").refused("the lockfile patches it with fixes/left.patch, and package.json does not declare that")
}

func TestLockfileWithAPatchThatAddsAScript(t *testing.T) {
	const patch = "--- a/package.json\n+++ /dev/null\n--- /dev/null\n+++ b/package.json\n@@ -0,0 +1 @@\n" +
		`+{"name":"left","version":"1.0.0","scripts":{"postinstall":"touch ran"}}` + "\n"
	w := newWorld(t)
	left := w.publish("left")
	pinned := JSON{"path": "left.patch", "integrity": reg.Integrity([]byte(patch))}
	w.lockWith(nil, JSON{"node_modules/left": left.Locked(JSON{"patched": pinned})}, left)
	w.write("left.patch", patch)
	w.write("package.json", `{"name":"app","dependencies":{"left":"1.0.0"},"patchedDependencies":{"left":"left.patch"}}`)
	w.pg("approve", "--yes").ok().says(`left.patch sets the postinstall script of left@1.0.0 ("touch ran")`)
	w.sh("grep postinstall node_modules/left/package.json && test ! -e node_modules/left/ran").ok()
}

func TestLockfilesOfCurrentPnpm(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"v9": "", "v13": "format: v13", "tar": "integrityTarget: tar"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.useNewerTools()
			w.npmrc("@jsr:registry=" + w.public.URL)
			for _, name := range []string{"left", "right", "settings", "@jsr/std__path"} {
				w.publish(name)
			}
			w.public.Publish(pkg{Name: "right", Version: "2.0.0"})
			w.public.Publish(pkg{Name: "plugin", Fields: JSON{"peerDependencies": JSON{"right": "*"}}})
			w.write("local.tgz", string(w.registry().Publish(pkg{Name: "local"}).Tarball))
			w.write("folder/package.json", `{"name":"folder","version":"1.0.0","dependencies":{"inner":"npm:right@2"}}`)
			w.write("config/fixes/left.patch", leftPatch)
			w.write("config/more.yaml", "catalog: {listed: 'npm:right@1'}\npatchedDependencies: {left: fixes/left.patch}\n")
			w.write("pnpm-workspace.yaml", "packages: [packages/*]\nconfigDependencies: {settings: 1.0.0}\n"+
				"include: {./config/more.yaml: '*'}\nlockfile: {"+settings+"}\n")
			w.workspace(JSON{
				"left": "^1", "exact": "npm:right@1.0.0", "listed": "catalog:", "@std/path": "jsr:^1.0.0", "paths": "jsr:@std/path@1",
				"local": "file:local.tgz", "folder": "file:folder", "lib": "workspace:*", "plugin": "1", "right": "1",
			}, JSON{"plugin": "1", "right": "2"}, "")
			w.lockNatively("pnpm install")
			w.node(`["left", "listed", "@std/path", "paths", "local"].map(name => require(name)).join()`).ok().
				prints("mended,right@1.0.0,@jsr/std__path@1.0.0,@jsr/std__path@1.0.0,local@1.0.0")

			w.replaceIn("package.json", "npm:right@1.0.0", "1.0.0")
			w.replaceIn("package.json", "jsr:@std/path@1", "jsr:^1")
			w.replaceIn("config/more.yaml", "npm:right@1", "1")
			w.env = append(w.env, "PROVGATE_HOME="+w.root+"/another") // a user who has not approved it yet
			w.run("true").refused("installs it as exact", "installs it as listed", "installs it as paths")
		})
	}
}

func TestLockfileWithDigestsOfTarsIsEnforced(t *testing.T) {
	w := newWorld(t)
	w.useNewerTools()
	unzipped, err := gzip.NewReader(bytes.NewReader(w.publish("left").Tarball))
	w.check(err)
	archive, err := io.ReadAll(unzipped)
	w.check(err)
	w.write("package.json", `{"name":"app","dependencies":{"left":"1"}}`)
	w.write("pnpm-workspace.yaml", "lockfile: {integrityTarget: tar}\nfetchRetries: 0\n")
	w.lockNatively("pnpm install")
	w.replaceIn("pnpm-lock.yaml", reg.Integrity(archive), reg.Integrity([]byte("other")))
	// The status is 77 if pnpm has also asked for the index by then, and 125 if not.
	w.run("touch", "ran").fails().says("ERR_PNPM_TARBALL_INTEGRITY", "nothing was sealed")
	w.absent("ran")
}

func TestLockfileWithPnpmsNamedRegistry(t *testing.T) {
	w := newWorld(t)
	w.useNewerTools()
	private := w.registry()
	private.Publish(pkg{Name: "billing"})
	w.write("package.json", `{"name":"app","dependencies":{"billing":"work:^1"}}`)
	w.write("pnpm-workspace.yaml", "namedRegistries: {work: '"+private.URL+"'}\n")
	w.lockNatively("pnpm install")
	w.pg("allow", "source:npm:billing="+private.URL).ok()
	w.node("require('billing')").ok().prints("billing@1.0.0")
	w.neverAsked(w.public, "billing")
}

func TestLockfileFromAnotherPlatformIsNamed(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.useNewerTools()
	cpu := strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	ours := w.public.Publish(pkg{Name: "tool-linux-" + cpu, Fields: JSON{"os": []string{"linux"}}})
	mac := w.public.Publish(pkg{Name: "tool-darwin-arm64", Fields: JSON{"os": []string{"darwin"}}})
	tool := w.public.Publish(pkg{Name: "tool", Fields: JSON{"optionalDependencies": JSON{ours.Name: "1", mac.Name: "1", "tool-win32-x64": "1"}}})
	w.lockWith(nil, JSON{"node_modules/" + mac.Name: mac.Locked(JSON{"optional": true})}, tool)
	w.host("sh", "-c", "npm ci").exits(1).says("Missing: " + ours.Name)
	w.pg("approve", "--yes").ok().says("tool needs " + ours.Name + " on this platform, which the lockfile lacks").never("win32")
	w.run("false").exits(1).says("tool needs " + ours.Name)
}

func TestLockfilesOwnPnpmRuns(t *testing.T) {
	w := newWorld(t)
	tools := w.useNewerTools()
	w.publish("left")
	// pnpm switches only to a release that its makers signed, so this one has the version of the real one, and leaves the work to that.
	version := strings.TrimSpace(w.host("sh", "-c", "pnpm --version").ok().stdout)
	script := "#!/bin/sh\n[ $1 = --version ] && exec echo pinned\ntouch node_modules/.pinned-ran\nexec " + tools + `/pnpm "$@"` + "\n"
	binaries := JSON{}
	for _, system := range []string{"darwin", "linux"} {
		name := "@pnpm/exe." + system + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
		w.public.Publish(pkg{Name: name, Version: version, Fields: JSON{"os": []string{system}}, Files: map[string]string{"pnpm": script}})
		binaries[name] = version
	}
	w.public.Publish(pkg{
		Name: "pnpm", Version: version, Fields: JSON{"bin": JSON{"pnpm": "pnpm"}, "optionalDependencies": binaries},
		Files: map[string]string{"pnpm": "a placeholder"},
	})
	w.write("package.json", `{"name":"app","packageManager":"pnpm@`+version+`","dependencies":{"left":"1"}}`)
	w.lockNatively("pnpm install")
	w.sh("pnpm --version; cat node_modules/left/index.js").ok().prints("pinned", "left@1.0.0").says("pnpm@" + version).never("running")
	w.write("pnpm-workspace.yaml", "dedupeDirectDeps: true\n") // which leaves the installation to pnpm
	w.sh("pnpm --version; cat node_modules/.pinned-ran node_modules/left/index.js").ok().prints("pinned", "left@1.0.0")
	w.run("pnpm", "--version").ok().prints("pinned")

	// Before the first installation, pnpm has locked only itself.
	w.write("package.json", `{"name":"app","packageManager":"pnpm@`+version+`"}`)
	w.lockNatively("rm pnpm-lock.yaml; pnpm list")
	w.pg("approve", "--yes").ok()
}

func TestRealPinnedPnpmRunsInPlaceOfAnother(t *testing.T) {
	w := realWorld(t)
	w.useNewerTools()
	w.write("package.json", `{"name":"app","packageManager":"pnpm@12.28.0","dependencies":{"ms":"2.1.3"},"scripts":{"test":"pnpm --version"}}`)
	w.host("sh", "-ec", "npm install --global --prefix ../pinned --allow-scripts=pnpm pnpm@12.28.0; ../pinned/bin/pnpm install").ok()
	w.host("rm", "-r", "node_modules", "../pinned").ok()
	w.host("sh", "-c", "cd / && pnpm --version").ok().never("12.28.0")
	w.sh(`pnpm test && node -p "require('ms')('2s')"`).ok().prints("12.28.0", "2000")
}

func TestLockfileWithoutTheNamedPnpmRunsWithTheUsers(t *testing.T) {
	w := newWorld(t)
	w.useNewerTools()
	w.write("package.json", `{"name":"app","packageManager":"pnpm@10.0.0","scripts":{"test":"pnpm exec echo nested"}}`)
	w.lockNatively("pnpm install --pm-on-fail=warn")
	w.approveWithoutThePin()
	w.pg("run", "--", "pnpm", "test").ok().prints("nested").says("asks for pnpm@10.0.0, which is not approved")
}

func TestLockfileOddities(t *testing.T) {
	t.Parallel()
	t.Run("a dependency by URL with no integrity", func(t *testing.T) {
		testenv.Need(t, "pnpm")
		w := newWorld(t)
		left := w.registry().Publish(pkg{Name: "left"})
		w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"left": left.URL}}))
		w.lockNatively("pnpm install")
		w.write("pnpm-lock.yaml", strings.ReplaceAll(w.read("pnpm-lock.yaml"), "integrity: "+left.Integrity+", ", ""))
		w.lockNatively("pnpm install --frozen-lockfile")
		w.node("require('left')").ok().prints("left@1.0.0")
	})
	t.Run("a registry that gives only a SHA-1", func(t *testing.T) {
		w := newWorld(t)
		w.useNewerTools()
		w.public.Publish(pkg{Name: "left", Dist: JSON{"integrity": nil}})
		w.write("package.json", `{"name":"app","dependencies":{"left":"1"}}`)
		w.lockNatively("pnpm install --lockfile-only; pnpm install --frozen-lockfile")
		w.node("require('left')").ok().prints("left@1.0.0")
	})
	t.Run("workspaces that depend on each other by path", func(t *testing.T) {
		testenv.Need(t, "npm")
		w := newWorld(t)
		w.publish("left")
		w.write("package.json", `{"name":"app","workspaces":["a","b"]}`)
		w.write("a/package.json", `{"name":"a","version":"1.0.0","dependencies":{"b":"file:../b"}}`)
		w.write("b/package.json", `{"name":"b","version":"1.0.0","dependencies":{"left":"1"}}`)
		w.lockNatively("npm install")
		w.sh("cat node_modules/b/package.json node_modules/left/index.js").ok().prints(`"name":"b"`, "left@1.0.0")
	})
	t.Run("a version that package.json has moved on from", func(t *testing.T) {
		testenv.Need(t, "npm")
		w := newWorld(t)
		w.lock(w.publish("left"))
		w.public.Publish(pkg{Name: "left", Version: "2.0.0"})
		w.write("package.json", `{"name":"app","dependencies":{"left":"^2.0.0"}}`)
		w.host("npm", "ci").exits(1).says("does not satisfy")
		w.pg("approve", "--yes").ok().says("package.json needs left ^2.0.0, but the lockfile was written for 1.0.0")
	})
}
