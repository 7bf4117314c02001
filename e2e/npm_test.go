//go:build linux

package e2e

import (
	"archive/tar"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func TestApprovalIsAskedForOnceAndThenRemembered(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	w.lock(left)
	w.pg("status").exits(77).prints("unapproved")
	w.pg("run", "--", "touch", "ran").refused("1 new", "package-lock.json: it is not approved", "provgate approve")
	w.absent("ran")
	w.neverAsked(w.public, "left")

	w.node(`require("left")`).ok().prints("left@1.0.0")
	w.absent("node_modules")
	w.public.Requests()

	// Neither the project's own version nor the file's formatting is part of what was approved.
	w.lockWith(JSON{"version": "2.0.0"}, nil, left)
	w.write("package-lock.json", "\ufeff"+strings.ReplaceAll(w.read("package-lock.json"), "\n", "\r\n"))
	if quiet := w.pg("run", "--offline", "--", "cat", "node_modules/left/index.js").ok().prints("left@1.0.0"); quiet.stderr != "" {
		quiet.fail("an uneventful run should say nothing")
	}
	w.pg("status", "--json").ok().prints(`"state": "approved"`, `"version": 1`)
	w.neverAsked(w.public, "left")

	w.lock(left, w.publish("right"))
	w.pg("run", "--", "true").refused("1 new", "+ right@1.0.0")
}

func TestTreeEqualsNpmForEveryKindOfEntry(t *testing.T) {
	w := newWorld(t)
	w.npmrc("allow-remote=all") // npm 12 wants it to look into a package with a bundle
	odd := w.public.Publish(pkg{
		Name: "odd", Fields: JSON{"bin": JSON{"odd": "cli.js", "gone": "absent.js"}, "dependencies": JSON{"shared": "2.0.0"}},
		Files: map[string]string{"cli.js": "#!/usr/bin/env node\r\nconsole.log('odd ran')\r\n", ".gitignore": "a", "sub/.gitignore": "b", "sub/.npmignore": "c",
			"node_modules/stowaway/package.json": `{"name":"stowaway","version":"1.0.0"}`},
		Entries: []reg.Entry{
			{Header: tar.Header{Name: "other/private", Mode: 0o400}, Content: "x"},
			{Header: tar.Header{Name: "package/tool", Mode: 0o700}, Content: "first"},
			{Header: tar.Header{Name: "package/tool", Mode: 0o700}, Content: "last"},
			{Header: tar.Header{Name: "top-level"}, Content: "x"},
			{Header: tar.Header{Name: "package/empty/", Typeflag: tar.TypeDir}},
			{Header: tar.Header{Name: "package/link", Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"}},
		},
	})
	w.publish("shared")
	w.public.Publish(pkg{Name: "shared", Version: "2.0.0"})
	w.public.Publish(pkg{Name: "@scope/bundler", Fields: JSON{"dependencies": JSON{"inner": "1.0.0"}, "bundleDependencies": []string{"inner"}},
		Files: map[string]string{"node_modules/inner/package.json": `{"name":"inner","version":"1.0.0","bin":{"inner":"i.js"}}`, "node_modules/inner/i.js": "#!/bin/sh\n",
			"node_modules/unlisted/package.json": `{"name":"unlisted","version":"1.0.0"}`}})
	w.publish("only-for-aix")
	w.public.Publish(pkg{Name: "aix", Fields: JSON{"os": []string{"aix"}, "dependencies": JSON{"only-for-aix": "1.0.0"}}})
	w.public.Publish(pkg{Name: "linux", Fields: JSON{"os": []string{"!win32"}}})
	w.write("local.tgz", string(w.registry().Publish(pkg{Name: "local"}).Tarball))
	w.write("packages/lib/package.json", `{"name":"lib","version":"1.0.0","bin":{"lib":"lib.sh"},"dependencies":{"shared":"2.0.0"}}`)
	w.write("packages/lib/lib.sh", "#!/bin/sh\necho lib ran\n")
	w.check(os.Chmod(w.path("packages/lib/lib.sh"), 0o755))
	w.write("package.json", reg.Encode(JSON{
		"name": "app", "workspaces": []string{"packages/*"},
		"dependencies":         JSON{odd.Name: "1.0.0", "shared": "1.0.0", "renamed": "npm:shared@2.0.0", "@scope/bundler": "1.0.0", "local": "file:local.tgz"},
		"optionalDependencies": JSON{"aix": "1.0.0", "linux": "1.0.0"},
	}))
	testenv.Need(t, "npm")
	w.host("npm", "install", "--package-lock-only").ok()
	w.public.Requests()

	w.sh("odd && lib").ok().prints("odd ran", "lib ran")
	w.absent("packages/lib/node_modules")
	w.neverAsked(w.public, "aix-1.0.0.tgz")
	w.sameTreeAsNpm()
}

func TestEveryLockfileVersionGivesNpmsTree(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"1", "2", "shrinkwrap"} {
		t.Run(version, func(t *testing.T) {
			w := newWorld(t)
			testenv.Need(t, "npm")
			w.publish("inner")
			w.public.Publish(pkg{Name: "inner", Version: "2.0.0"})
			w.public.Publish(pkg{Name: "aix", Fields: JSON{"os": []string{"aix"}}})
			w.public.Publish(pkg{Name: "tool", Fields: JSON{"bin": "index.js", "dependencies": JSON{"inner": "2.0.0"}, "optionalDependencies": JSON{"aix": "*"}}})
			w.write("package.json", `{"name":"app","dependencies":{"tool":"1.0.0","inner":"1.0.0","renamed":"npm:inner@2.0.0"}}`)
			if version == "shrinkwrap" {
				w.host("sh", "-c", "npm install --package-lock-only && mv package-lock.json npm-shrinkwrap.json").ok()
				w.write("package-lock.json", "ignored, as npm before 12 ignores it")
				w.node("require('renamed')").ok().prints("inner@2.0.0")
				w.write("package-lock.json", w.read("npm-shrinkwrap.json")) // npm 12 reads no other
			} else {
				w.host("npm", "install", "--package-lock-only", "--lockfile-version", version).ok()
			}
			w.sameTreeAsNpm()
		})
	}
}

func TestWeakPinsGetAStrongDigestAtApproval(t *testing.T) {
	w := newWorld(t)
	bare, weak := w.publish("bare"), w.public.Publish(pkg{Name: "weak", Dist: JSON{"integrity": nil}})
	w.lockWith(nil, JSON{
		"node_modules/bare": bare.Locked(JSON{"resolved": nil, "integrity": nil}),
		"node_modules/weak": weak.Locked(JSON{"integrity": "sha1-" + base64.StdEncoding.EncodeToString(weak.SHA1())}),
	}, bare, weak)
	w.sh("cat node_modules/*/index.js").ok().prints("bare@1.0.0", "weak@1.0.0")

	// From then on it is the manifest that pins them.
	w.pg("store", "gc", "--unused-for", "0s").ok()
	w.public.Publish(pkg{Name: "bare", Files: map[string]string{"index.js": "changed"}})
	w.run("true").refused("bare@1.0.0", "but the pin is sha512:")
}

func TestRealInstallerWorksThroughTheGate(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm")
	left, right := w.publish("left"), w.publish("right")
	w.npmrc("omit-lockfile-registry-resolved=true")
	w.write("package.json", `{"name":"app","scripts":{"test":"node -p 'require(\"left\")'"},"dependencies":{"left":"1.0.0","right":"1.0.0"}}`)
	w.host("npm", "install", "--package-lock-only").ok()
	locked := w.read("package-lock.json")
	w.pg("approve", "--yes").ok()
	w.public.Requests()

	w.pg("run", "--offline", "--", "sh", "-c", "npm ci && npm test && npm install && echo changed > node_modules/left/index.js").ok().prints("left@1.0.0")
	w.pg("log").prints("fetched pkg:npm/")
	if w.read("package-lock.json") != locked {
		t.Fatalf("the lockfile changed:\n%s", w.read("package-lock.json"))
	}
	w.sh("cat node_modules/left/index.js").ok().prints("left@1.0.0")
	w.absent("node_modules")
	w.neverAsked(w.public, left.Name)
	w.neverAsked(w.public, right.Name)
}

func TestUnapprovedPackageIsRefusedInside(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "npm", "curl")
	w.lock(w.publish("left"))
	stranger, newer := w.publish("stranger"), w.public.Publish(pkg{Name: "left", Version: "2.0.0"})
	w.run("npm", "install", "--no-save", "stranger").refused("refused stranger", "asked by: node", "provgate approve -- npm install")
	// npm drops a refused optional package and exits 0.
	both := w.sh("npm install --no-save --save-optional stranger other; true").refused("refused stranger", "refused other")
	if strings.Count(both.stderr, "provgate: hint:") != 1 {
		t.Errorf("one remedy for both should be said once:\n%s", both.stderr)
	}
	w.pg("run", "--", "npm", "install", "left@2.0.0").refused("refused left@2.0.0", "provgate approve -- npm install left@2.0.0")
	w.run("npm", "--fund", "false", "install", "--no-save", "stranger").refused("refused stranger")
	w.npmrc("allow-remote=all") // or npm 12 itself refuses
	w.pg("run", "--", "npm", "install", "https://files.acme.test/a.tgz").refused("refused https://files.acme.test")
	w.pg("run", "--untraced", "--", "curl", "-s", w.public.URL+"/left/-/left-1.0.0.tgz").refused("no packages under --untraced")
	w.pg("run", "--strict", "--", "node", "-e", "net.connect(new URL(process.argv[1]).port).end()", w.public.URL).ok()
	w.run("curl", "-s", newer.URL).ok().prints("refused left@2.0.0")
	w.pg("run", "--strict", "--", "curl", "-s", stranger.URL).refused("refused stranger@1.0.0")
	w.neverAsked(w.public, "stranger")
}

func TestPrivateScopeUsesItsOwnRegistryAndCredentials(t *testing.T) {
	w := newWorld(t)
	private, storage := w.registry(), w.registry()
	billing := private.Publish(pkg{Name: "@acme/billing"})
	storage.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect to another host")
		}
		rw.Write(billing.Tarball)
		return true
	})
	var stumbled atomic.Bool
	private.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.Header.Get("Authorization") != "Bearer private-token":
			rw.WriteHeader(http.StatusUnauthorized)
		case !stumbled.Swap(true):
			rw.WriteHeader(http.StatusServiceUnavailable)
		case strings.HasSuffix(r.URL.Path, ".tgz"):
			http.Redirect(rw, r, storage.URL+"/blob", http.StatusFound)
		default:
			return false
		}
		return true
	})
	w.lock(billing, w.publish("left"))
	w.npmrc("@acme:registry=" + private.URL)
	w.run("true").exits(125).says("denied access (401)")

	w.env = append(w.env, "ACME_TOKEN=private-token")
	w.npmrc("@acme:registry="+private.URL, strings.TrimPrefix(private.URL, "http:")+"/:_authToken=${ACME_TOKEN}")
	w.sh("cat node_modules/@acme/billing/index.js; env; cat $npm_config_userconfig").ok().prints("@acme/billing@1.0.0").never("private-token")
	w.neverAsked(w.public, "acme")
}

func TestHostProxyIsUsed(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	// The registry doubles as the proxy, and is the only way to a host that does not resolve.
	w.write(w.home+"/.npmrc", "registry=http://npm.acme.test/\nproxy="+w.public.URL)
	w.lockWith(nil, JSON{"node_modules/left": left.Locked(JSON{"resolved": nil})}, left)
	w.run("probe", "get", "http://npm.acme.test/left/-/left-1.0.0.tgz").ok().prints(string(left.Tarball))
}

func TestBadInputLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	entry := func(name, content string) []reg.Entry {
		return []reg.Entry{{Header: tar.Header{Name: name}, Content: content}}
	}
	for name, c := range map[string]struct {
		arrange func(w *world)
		status  int
		says    string
	}{
		"cut lockfile":    {func(w *world) { w.write("package-lock.json", "{\n\"lockfileVersion\": 3,\n\"packages\": {") }, 125, "line 3 is not valid JSON"},
		"merge conflict":  {func(w *world) { w.write("package-lock.json", "{\n<<<<<<< HEAD\n}") }, 125, "merge conflict"},
		"future lockfile": {func(w *world) { w.write("package-lock.json", `{"lockfileVersion":9,"packages":{}}`) }, 125, "lockfileVersion 9"},
		"path out of the tree": {func(w *world) {
			w.lockWith(nil, JSON{"node_modules/../../x": w.publish("left").Locked()})
		}, 125, "not a place where a package can be installed"},
		"package under a link": {func(w *world) {
			w.lockWith(nil, JSON{"node_modules/a": JSON{"link": true, "resolved": "../../.."}, "node_modules/a/node_modules/left": w.publish("left").Locked()})
		}, 77, "is not a folder"},
		"other bytes than pinned": {func(w *world) {
			w.lock(w.publish("left"))
			w.public.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
				_, err := fmt.Fprint(rw, "")
				return strings.HasSuffix(r.URL.Path, ".tgz") && err == nil
			})
		}, 77, "left@1.0.0: its bytes are sha512:"},
		"escaping archive": {func(w *world) { w.lock(w.public.Publish(pkg{Name: "left", Entries: entry("package/../../evil", "x")})) }, 77, "leaves the package's folder"},
		"bomb": {func(w *world) {
			w.lock(w.public.Publish(pkg{Name: "left", Entries: entry("package/zeros", strings.Repeat("\x00", 70<<20))}))
		}, 77, "more than 500 times its size"},
		"too many entries":  {func(w *world) { w.policy("limits {\n entries = 1\n}"); w.lock(w.publish("left")) }, 77, "more than 1 entries"},
		"too large":         {func(w *world) { w.policy("limits {\n artifact = \"10B\"\n}"); w.lock(w.publish("left")) }, 77, "over the limit of 10 bytes"},
		"too many packages": {func(w *world) { w.policy("limits {\n packages = 1\n}"); w.lock(w.publish("a"), w.publish("b")) }, 77, "more than 1 packages"},
		"registry down":     {func(w *world) { w.lock(w.publish("left")); w.takeDown(w.public.Server) }, 125, "failed 4 times"},
		"version gone":      {func(w *world) { w.lock(w.registry().Publish(pkg{Name: "left"})) }, 77, "the lockfile points at"},
		"linked node_modules": {func(w *world) {
			w.lock(w.publish("left"))
			w.check(os.Symlink(w.home, w.path("node_modules")))
			w.Cleanup(func() { w.absent(w.home + "/.cache") })
		}, 125, "symbolic link"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.arrange(w)
			w.run("touch", "ran").exits(c.status).says(c.says)
			w.absent("ran")
			if left, _ := os.ReadDir(w.state + "/store/tmp"); len(left) > 0 {
				t.Errorf("%s was left half written", left[0].Name())
			}
			w.pg("store", "check").ok()
		})
	}
}

func TestWhatNoApprovalCoversIsNamed(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.write("web/node_modules/stray/index.js", "")
	w.run("true").ok().says("web/node_modules is the host's own")
	w.write("package.json", `{"dependencies":{"left":"1.0.0","right":"1.0.0"}}`)
	w.run("false").says("package.json needs right, which the lockfile lacks")
}

func TestOfflineMakesNoConnection(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.pg("run", "--approve", "--offline", "--", "true").exits(125).says("--offline forbids connections")
	w.neverAsked(w.public, "/")
}

func TestUsageErrors(t *testing.T) {
	w := newWorld(t)
	for _, args := range [][]string{{"frobnicate"}, {"run", "--nope"}, {"store"}, {"store", "gc", "--unused-for", "soon"}, {"allow", "nett:https://a.test"}} {
		w.pg(args...).exits(2).says("--help")
	}
	w.pg("version").ok().prints("provgate ")
	w.pg("completion", "bash").ok().prints("complete ")
}
