//go:build linux

package e2e

import (
	"archive/tar"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func eachPnpm(t *testing.T, test func(w *world, release string)) {
	t.Parallel()
	for _, release := range []string{"10", "12"} {
		t.Run(release, func(t *testing.T) {
			testenv.Need(t, "pnpm")
			w := newWorld(t)
			if release == "12" {
				w.useNewerTools()
			}
			test(w, release)
		})
	}
}

// tellsItself is a command that prints its file, its arguments, and the folders of NODE_PATH that lie in the project.
const tellsItself = `#!/usr/bin/env sh
realpath "$0"
printf '[%s]' "$@"
IFS=:
realpath -m / $NODE_PATH | sed -n '\,/home/.*/,p'
`

// askEveryCommand runs each script in a .bin, and then pnpm's own commands that read the tree.
const askEveryCommand = `for command in $(find . -path '*/.bin/do-*' ! -name do-gone ! -name do-outside | LC_ALL=C sort); do echo "$command"; "$command" 'a b' c; done
pnpm ls --recursive --depth 5 --parseable --long | LC_ALL=C sort
pnpm exec do-env && pnpm --silent --dir packages/app run check`

// publishEveryKind publishes packages that need each of pnpm's rules, and writes a project that uses them.
func (w *world) publishEveryKind() {
	long := "long-" + strings.Repeat("x", 60)
	publish := func(name, version string, fields JSON, files map[string]string) {
		w.public.Publish(pkg{Name: name, Version: version, Fields: fields, Files: files})
	}
	commands := func(name string, fields JSON, names ...string) {
		bin := JSON{}
		for _, command := range names {
			bin[command] = "./cli"
		}
		fields["bin"] = bin
		publish(name, "1.0.0", fields, map[string]string{"cli": tellsItself})
	}
	for _, name := range []string{"Upper", "only", "unhoisted", "tool-win32-x64", long} {
		w.publish(name)
	}
	publish("shared", "1.0.0", nil, nil)
	publish("shared", "2.0.0", JSON{"dependencies": JSON{"shared": "1"}}, nil)
	publish("for-linux", "1.0.0", JSON{"os": []string{"linux"}}, nil)
	publish("for-darwin", "1.0.0", JSON{"os": []string{"darwin"}, "dependencies": JSON{"only": "1"}}, nil)
	publish("for-later", "1.0.0", JSON{"engines": JSON{"node": ">=999"}}, nil)
	publish(long+"-user", "1.0.0", JSON{"peerDependencies": JSON{long: "*", "shared": "*"}}, nil)
	publish("right", "1.0.0", JSON{
		"dependencies":         JSON{"shared": "2", "other": "npm:shared@1", "a-rival": "1", "z-rival": "1", "lint-plugin": "1"},
		"optionalDependencies": JSON{"for-linux": "1", "for-darwin": "1", "tool-win32-x64": "1"},
	}, nil)
	commands("a-rival", JSON{}, "do-both", "do-owned")
	commands("z-rival", JSON{}, "do-both")
	commands("do-owned", JSON{}, "do-owned")
	commands("lint-plugin", JSON{}, "do-lint", "do-env")
	commands("uses-lib", JSON{"peerDependencies": JSON{"lib": "*"}}, "do-use")
	commands("@acme/cli", JSON{"peerDependencies": JSON{"tool": "*"}, "dependencies": JSON{"folder": "1"}}, "@acme/do-cli")
	publish("folder", "1.0.0", JSON{"directories": JSON{"bin": "all"}}, map[string]string{"all/deep/do-deep": tellsItself})
	publish("tool", "1.0.0", JSON{"bin": JSON{
		"do-env": "bin/env", "do-path": "path", "do-ending": "plain.sh", "do-crlf": "crlf", "do-gone": "gone", "do-outside": "../x", "../do": "path",
	}}, map[string]string{
		"bin/env": tellsItself, "path": strings.Replace(tellsItself, "/usr/bin/env sh", "/bin/sh -u", 1), "plain.sh": "\n# " + tellsItself,
		"crlf": strings.Replace(tellsItself, "\n", "\r\n", 1),
	})
	publish("bundler", "1.0.0", JSON{"bundleDependencies": []string{"inner"}, "dependencies": JSON{"inner": "1"}}, map[string]string{
		"node_modules/inner/package.json": `{"name": "inner", "version": "1.0.0", "bin": {"do-inner": "cli"}}`, "node_modules/inner/cli": tellsItself,
	})
	// As esbuild's does, its script puts a binary in its command's place.
	commands("native", JSON{"scripts": JSON{"postinstall": "do-env > made; rm cli; cp /usr/bin/printf cli"}, "dependencies": JSON{"tool": "1"}},
		"do-native")
	w.public.Publish(pkg{
		Name: "left", Fields: JSON{"dependencies": JSON{"shared": "1", "unhoisted": "1", "z-rival": "1", "a-rival": "1", "do-owned": "1"}},
		Files: map[string]string{".gitignore": "a", "sub/.gitignore": "b", "sub/.npmignore": "c"},
		Entries: []reg.Entry{
			{Header: tar.Header{Name: "package/private", Mode: 0o400}, Content: "x"},
			{Header: tar.Header{Name: "package/runs", Mode: 0o700}, Content: "x"},
		},
	})

	w.write("pnpm-workspace.yaml", `packages: [packages/*]
publicHoistPattern: ['*lint*']
hoistPattern: ['*', '!unhoisted']
catalog: {tool: ^1.0.0}
overrides: {folder: 1.0.0}
strictDepBuilds: false
`)
	w.write("package.json", reg.Encode(JSON{
		"name": "root", "private": true,
		"dependencies": JSON{
			"left": "1", "renamed": "npm:right@1", "@acme/cli": "1", "Upper": "1", long + "-user": "1", "native": "1", "bundler": "1",
			"near": "link:linked", "uses-lib": "1",
		},
		"devDependencies": JSON{"lib": "workspace:*"}, "optionalDependencies": JSON{"for-darwin": "1", "for-later": "1"},
	}))
	w.write("packages/app/package.json", reg.Encode(JSON{
		"name": "@own/app", "dependencies": JSON{"lib": "workspace:*", "@acme/cli": "1"}, "scripts": JSON{"check": "do-lib; do-cli"},
	}))
	w.write("packages/lib/package.json", reg.Encode(JSON{
		"name": "lib", "version": "1.0.0", "bin": JSON{"do-lib": "cli"}, "dependencies": JSON{"tool": "catalog:", "shared": "2"},
	}))
	w.write("packages/empty/package.json", `{"name": "empty"}`)
	w.write("linked/package.json", `{"name": "do-linked", "bin": "cli"}`)
	w.write("packages/lib/cli", tellsItself)
	w.write("linked/cli", tellsItself)
}

func TestTreeEqualsPnpmForEveryKindOfEntry(t *testing.T) {
	eachPnpm(t, func(w *world, _ string) {
		w.publishEveryKind()
		w.host("sh", "-c", "pnpm install --lockfile-only").ok()
		// The commands are provgate's own scripts, so they are compared by what they do, and pnpm's record by what it says.
		varying := strings.Fields(`.modules.yaml do-both do-owned do-lint do-env do-use do-cli do-deep do-path do-ending do-crlf do-gone
			do-inner do-native do-lib do-linked do-outside`)
		w.sameTreeAs("pnpm install --frozen-lockfile --ignore-scripts && cp node_modules/.modules.yaml ../state && "+
			"{\n"+askEveryCommand+"\n} > ../answers && rm node_modules/.pnpm-workspace-state-v1.json", varying...)
		w.write("../inside", w.sh(askEveryCommand).ok().prints("[a b][c]", "/.pnpm/node_modules", "shared@2.0.0").stdout)
		w.host("diff", "../answers", "../inside").ok()

		var native, ours map[string]any
		w.check(yaml.Unmarshal([]byte(w.read("../state")), &native))
		w.check(yaml.Unmarshal([]byte(w.sh("cat node_modules/.modules.yaml").ok().stdout), &ours))
		for _, ofThatMachine := range []string{"prunedAt", "storeDir", "registries", "injectedDeps"} {
			delete(native, ofThatMachine)
			delete(ours, ofThatMachine)
		}
		if !reflect.DeepEqual(native, ours) {
			w.Errorf("pnpm recorded\n%v\nand provgate\n%v", native, ours)
		}

		// pnpm takes the tree for its own, and installs nothing again.
		w.sh("pnpm install --offline --frozen-lockfile --ignore-scripts && pnpm install --offline --ignore-scripts && pnpm exec do-cli").
			ok().prints("up to date", "@acme/cli/cli").never("Packages: ")
		w.pg("allow", "scripts:pkg:npm/native").ok()
		w.sh("cat node_modules/native/made; do-native 'a %s' binary").ok().prints("tool/bin/env", "a binary")
	})
}

func TestPnpmTreeServesEveryCheckout(t *testing.T) {
	eachPnpm(t, func(w *world, release string) {
		w.public.Publish(pkg{Name: "tool", Fields: JSON{"bin": "cli"}, Files: map[string]string{"cli": tellsItself}})
		w.publish("later")
		w.write("package.json", `{"name": "app", "dependencies": {"tool": "1"}}`)
		w.host("sh", "-c", "pnpm install --lockfile-only").ok()
		inBoth := func(second string) (result, result) {
			first := w.run("tool").ok()
			w.host("cp", "-r", ".", "../"+second).ok()
			other := w.pg("-C", "../"+second, "run", "--", "tool").ok().prints(second + "/node_modules/.pnpm/node_modules")
			return first, other
		}
		first, other := inBoth("second")
		first.never("running")
		other.never("running")
		if here, there := w.pg("store", "path").ok().stdout, w.pg("-C", "../second", "store", "path").ok().stdout; here != there {
			w.Errorf("the checkouts have the trees %s and %s", here, there)
		}
		w.run("pnpm", "add", "later").ok()
		w.node("require('later')").prints("later@1.0.0").never("running")

		// With a setting that provgate does not follow, pnpm installs. Only pnpm 12's tree can move.
		w.write("pnpm-workspace.yaml", "dedupeDirectDeps: true\n")
		first, other = inBoth("third")
		first.says("running pnpm install")
		if strings.Contains(other.stderr, "running pnpm install") != (release == "10") {
			other.fail("pnpm %s shares its tree, or fails to", release)
		}
	})
}
