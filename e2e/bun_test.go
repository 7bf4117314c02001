//go:build linux

package e2e

import (
	"archive/tar"
	"runtime"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// bunInstall takes away the right to write that bun 1.3 gives everybody, whatever the umask.
const bunInstall = "bun install --frozen-lockfile --ignore-scripts && find . -path '*node_modules/*' ! -type l -exec chmod go-w {} +"

// eachBun runs a test with bun 1.3 and with bun 1.5.
func eachBun(t *testing.T, test func(w *world)) {
	t.Parallel()
	for _, release := range []string{"1.3", "1.5"} {
		t.Run(release, func(t *testing.T) {
			testenv.Need(t, "bun")
			w := newWorld(t)
			if release == "1.5" {
				w.useNewerTools()
			}
			if !strings.HasPrefix(w.host("sh", "-c", "bun --version").ok().stdout, release+".") {
				t.Skip("the bun here is not " + release)
			}
			test(w)
		})
	}
}

func (w *world) lockWithBun() {
	w.Helper()
	w.host("sh", "-c", "rm -f bun.lock; bun install --lockfile-only").ok()
}

// publishOddities publishes a package for each of the hoisted linker's rules, and returns a project's dependencies on them.
func (w *world) publishOddities() JSON {
	command := map[string]string{"t": "#!/bin/sh\r\necho ran\n", "bin/esbuild": "#!/bin/sh\n"}
	add := func(name, version string, fields JSON) {
		w.public.Publish(pkg{Name: name, Version: version, Fields: fields, Files: command})
	}
	cpu := strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		add("versioned", version, JSON{"bin": "./t"})
		add("@esbuild/here", version, JSON{"os": []string{"linux"}, "cpu": []string{cpu}})
		add("esbuild", version, JSON{"bin": JSON{"esbuild": "bin/esbuild"}, "optionalDependencies": JSON{"@esbuild/here": version}})
	}
	for name, fields := range map[string]JSON{
		"a-tool":     {"bin": JSON{"tool": "t", "gone": "missing", "sub/dir": "t"}},
		"z-tool":     {"bin": JSON{"tool": "t", "gone": "t"}},
		"@scope/one": {"bin": "t"},
		"aliased":    {"bin": "t"},
		"folder":     {"directories": JSON{"bin": "bin"}},
		"nester":     {"dependencies": JSON{"versioned": "1", "a-tool": "1", "esbuild": "2"}},
		"inner":      {"bin": "t", "dependencies": JSON{"deep": "1"}},
		"deep":       {},
		"for-mac":    {"os": []string{"darwin"}, "dependencies": JSON{"mac-helper": "1"}},
		"mac-helper": {},
		"for-musl":   {"os": []string{"linux"}, "libc": []string{"musl"}},
		"for-glibc":  {"os": []string{"linux"}, "libc": []string{"glibc"}},
		"portable":   {"optionalDependencies": JSON{"for-mac": "1", "for-musl": "1", "for-glibc": "1"}},
		"host":       {},
		"plugin":     {"peerDependencies": JSON{"host": "1", "absent": "1"}, "peerDependenciesMeta": JSON{"absent": JSON{"optional": true}}},
	} {
		add(name, "1.0.0", fields)
	}
	w.public.Publish(pkg{
		Name: "bundler", Fields: JSON{"dependencies": JSON{"inner": "1", "versioned": "1"}, "bundleDependencies": []string{"inner"}},
		Files: map[string]string{
			"node_modules/inner/package.json": `{"name":"inner","version":"1.0.0","bin":"t"}`, "node_modules/inner/t": "",
			"node_modules/deep/package.json": `{"name":"deep","version":"1.0.0"}`,
		},
	})
	var files []reg.Entry
	for name, mode := range map[string]int64{"private": 0o600, "own": 0o700, "open": 0o777, "a/.gitignore": 0o644, "node_modules/x/y": 0o444} {
		files = append(files, reg.Entry{Header: tar.Header{Name: "package/" + name, Mode: mode, Typeflag: tar.TypeReg}, Content: name})
	}
	w.public.Publish(pkg{Name: "modes", Entries: files})
	dependencies := JSON{"renamed": "npm:aliased@1", "versioned": "2"}
	for _, name := range strings.Fields("z-tool @scope/one folder nester portable plugin bundler modes esbuild") {
		dependencies[name] = "1"
	}
	return dependencies
}

func TestBunsHoistedTreeIsComposed(t *testing.T) {
	eachBun(t, func(w *world) {
		w.write("bunfig.toml", "[install]\nlinker = \"hoisted\"\nexact = true\n")
		w.workspace(w.publishOddities(), JSON{"versioned": "3", "@app/cli": "workspace:*"}, "")
		w.write("packages/cli/package.json", reg.Encode(JSON{"name": "@app/cli", "bin": JSON{"own": "run.js", "tool": "run.js"}}))
		w.write("packages/cli/run.js", "")
		w.lockWithBun()
		w.sameTreeAs(bunInstall)
	})
}

func TestBunWorksOnAComposedTree(t *testing.T) {
	eachBun(t, func(w *world) {
		w.publish("left")
		w.publish("right")
		w.public.Publish(pkg{Name: "native", Fields: JSON{"scripts": JSON{"postinstall": "echo made > made"}}})
		w.write("package.json", reg.Encode(JSON{
			"name": "app", "dependencies": JSON{"left": "1", "native": "1"}, "scripts": JSON{"test": `bun -p "require('left')"`},
		}))
		w.lockWithBun()
		locked := w.read("bun.lock")
		w.sh("bun run test && bun install && ! ls node_modules/native/made").ok().prints("left@1.0.0").never("running bun")
		if w.read("bun.lock") != locked {
			w.Fatal("bun install changed the lockfile")
		}
		w.pg("allow", "scripts:pkg:npm/native").ok()
		w.sh("cat node_modules/native/made").ok().prints("made").never("running bun")
		w.run("bun", "add", "right").ok()
		w.pg("run", "--", "bun", "-p", "require('right')").ok().prints("right@1.0.0").never("running bun")

		// bun itself says that the lockfile is out of date.
		w.replaceIn("package.json", `"left": "1"`, `"left": "2"`)
		w.run("true").refused("running bun install", "out of date")
		w.absent("node_modules")
	})
}

// bun 1.3 hoists a plugin away from its host, and bun 1.5 moves it back whatever the lockfile says.
func TestBunThatWouldMoveAPackageInstallsItself(t *testing.T) {
	testenv.Need(t, "bun")
	w := newWorld(t)
	w.publish("host")
	w.public.Publish(pkg{Name: "host", Version: "2.0.0"})
	w.public.Publish(pkg{Name: "plugin", Fields: JSON{"peerDependencies": JSON{"host": "1"}}})
	w.public.Publish(pkg{Name: "old-user", Fields: JSON{"dependencies": JSON{"host": "1", "plugin": "1"}}})
	w.public.Publish(pkg{Name: "new-user", Fields: JSON{"dependencies": JSON{"host": "2"}}})
	w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"new-user": "1", "old-user": "1"}}))
	w.lockWithBun()
	if !strings.Contains(w.read("bun.lock"), `"plugin/host"`) {
		t.Skip("the bun on PATH keeps a plugin with its host")
	}
	w.sameTreeAs(bunInstall)
	w.useNewerTools()
	w.sh("ls node_modules/old-user/node_modules").ok().prints("plugin").says("running bun install")
}

// The entries added here pin nothing new, so the approval still covers the lockfile.
func TestBunLockfilePlacesNothingOutsideItsTree(t *testing.T) {
	testenv.Need(t, "bun")
	w := newWorld(t)
	w.public.Publish(pkg{Name: "left", Fields: JSON{"bin": JSON{"left": "index.js"}}})
	w.publish("right")
	w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"left": "1", "right": "1"}}))
	w.lockWithBun()
	w.pg("approve", "--yes").ok()
	approved := w.read("bun.lock")
	entry := approved[strings.Index(approved, `["left@`):]
	entry, _, _ = strings.Cut(entry, "\n")
	edited := func(old, replacement string) result {
		w.write("bun.lock", strings.Replace(approved, old, replacement, 1))
		return w.pg("run", "--", "sh", "-c", "find node_modules -type l -printf '%p %l\n'")
	}
	const packages = `"packages": {`
	edited(packages, packages+`"../left": `+entry).refused(`"../left"`, "names no place")
	edited(packages, packages+`"right/../../left": `+entry).refused("names no place")
	edited(packages, packages+`"right/other": `+entry).exits(77).never("node_modules/.bin")
	edited(`"left": "index.js"`, `"../../up": "../../../index.js", "out": "../../package.json/../README"`).
		ok().prints("node_modules/.bin/up ../left/index.js").never("README")
}

func TestSealedTreeServesAnotherCheckout(t *testing.T) {
	eachManager(t, func(w *world, tool, _ string) {
		w.public.Publish(pkg{Name: "left", Fields: JSON{"bin": "index.js"}})
		link := "1.0.0"
		if tool == "pnpm" {
			link = "workspace:*"
		}
		w.workspace(JSON{"left": "1", "lib": link}, JSON{"left": "1"}, `node -p "require('left')"`)
		w.write(w.home+"/.yarnrc.yml", "npmRegistryServer: "+w.public.URL+"\nunsafeHttpWhitelist: [127.0.0.1]\nnodeLinker: node-modules\n")
		w.host("sh", "-ec", tool+" install; rm -rf node_modules packages/lib/node_modules .yarn; cp -r . ../second").ok()
		w.run("true").ok()
		second := w.pg("-C", "../second", "run", "--offline", "--", "sh", "-c", tool+" run test && realpath node_modules/lib")
		second.ok().prints("left@1.0.0", "/second/packages/lib")
		if tool != "pnpm" { // which writes the checkout's path into its commands
			second.never("running")
		}
	})
}
