package npm

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

// lib returns the package.json of lib 1.0.0, with more fields.
func lib(fields string) string { return `{"name":"lib","version":"1.0.0",` + fields + `}` }

func TestWaysToBuild(t *testing.T) {
	type files = map[string]string
	const built = `"main":"dist/index.js","scripts":{"build":"tsc"}`
	for name, c := range map[string]struct {
		files       files
		folder, npm string
		ways        string
		// inLast has parts of the last way's script, in their order.
		inLast []string
	}{
		"nothing to build": {
			files: files{"package.json": lib(`"main":"index","scripts":{"prepare":"husky","prepublishOnly":"npm test"}`), "index.js": ""},
			ways:  "npm pack without building", inLast: []string{`PATH=$idle:$PATH npm pack --ignore-scripts`},
		},
		"output that is committed": {
			files: files{"package.json": lib(built), "dist/index.js": ""},
			ways:  "npm pack without building | npm run build, npm pack", inLast: []string{"npm install --no-save"},
		},
		"a lockfile": {
			files: files{"package.json": lib(built), "package-lock.json": "{}"},
			ways:  "npm run build, npm pack", inLast: []string{"npm ci --force --ignore-scripts", "npm run build", "npm pack"},
		},
		"a build that publishing runs anyway": {
			files: files{"package.json": lib(`"bin":"x.js","scripts":{"build":"tsc","prepare":"gen","prepublishOnly":"npm run build"}`)},
			ways:  "npm run prepublishOnly, npm run prepare, npm pack",
		},
		"a build that may be for something else": {
			files: files{"package.json": lib(`"exports":{".":"./x.js"},"scripts":{"build":"site","prepack":"tsc"}`)},
			ways:  "npm run build, npm run prepack, npm pack | npm run prepack, npm pack",
		},
		"a version that is set at release": {
			files: files{"package.json": `{"name":"lib","version":"0.0.0-development"}`},
			ways:  "set the version, npm pack without building", inLast: []string{"npm version", " 1.0.0\n", "npm pack"},
		},
		"an old npm": {
			files: files{"package.json": lib(`"files":[]`)}, npm: "6.14.8",
			ways: "npm pack without building | npm 6.14.8 pack without building", inLast: []string{"npm@6.14.8", "npm pack"},
		},
		"a claim against the source's pin": {
			files: files{"package.json": lib(built + `,"packageManager":"npm@10.9.0"`)}, npm: "6.14.8",
			ways: "npm run build, npm pack", inLast: []string{"npm@10.9.0"},
		},
		"a pin that is an address": {
			files: files{"package.json": lib(built + `,"packageManager":"pnpm@https://elsewhere.test/pnpm.tgz"`), pnpmLock: "lockfileVersion: '6.0'"},
			ways:  "pnpm run build, pnpm pack | pnpm run build, npm pack", inLast: []string{" pnpm@8)", "--frozen-lockfile"},
		},
		"pnpm to build and npm to publish": {
			files: files{"package.json": lib(built + `,"packageManager":"pnpm@9.1.0+sha512.ab"`), ".github/workflows/a.yaml": "run: npm publish"},
			ways:  "pnpm run build, npm pack | pnpm run build, pnpm pack", inLast: []string{" pnpm@9.1.0)", "--no-frozen-lockfile"},
		},
		"yarn 1": {
			files: files{"package.json": lib(built), yarnLock: "# yarn lockfile v1"},
			ways:  "yarn run build, npm pack | yarn run build, yarn pack", inLast: []string{" yarn@1)", "--frozen-lockfile", "yarn pack --ignore-scripts"},
		},
		"berry": {
			files: files{"package.json": lib(built), yarnLock: "__metadata:\n  version: 6\n"},
			ways:  "yarn run build, yarn pack | yarn run build, npm pack", inLast: []string{"@yarnpkg/cli-dist@^3.2", "YARN_CA_FILE_PATH", "--immutable"},
		},
		"bun": {
			files: files{"package.json": lib(built), bunLock: "{}"},
			ways:  "bun run build, npm pack | bun run build, bun pack", inLast: []string{" bun@1)", "bun install --frozen-lockfile", "bun pm pack"},
		},
		"a cleaner": {
			files: files{"package.json": lib(`"devDependencies":{"clean-publish":"5"}`)},
			ways:  "npm pack without building | clean-publish, npm pack", inLast: []string{"--without-publish", "cd cleaned-package", "npm pack"},
		},
		"a package.json that the build writes": {
			files: files{"package.json": `{"private":true,"scripts":{"build":"make"}}`, "package.dist.json": lib(`"main":"x.js"`)},
			ways:  "npm run build, npm pack of the output", inLast: []string{"npm run build", "git ls-files", `cd "./$output"`},
		},
		"workspaces, each after its dependencies": {
			files: files{
				pnpmWorkspace:           "packages: ['p/*', '!p/ignored']",
				pnpmLock:                "lockfileVersion: '9.0'",
				"p/it's/package.json":   lib(built + `,"dependencies":{"near":"workspace:^","ignored":"1"}`),
				"p/near/package.json":   `{"name":"near","scripts":{"build":"x"},"dependencies":{"far":"workspace:*","lib":"workspace:*"}}`,
				"p/far/package.json":    `{"name":"far","scripts":{"prepare":"x"}}`,
				"p/unused/package.json": `{"name":"unused","scripts":{"build":"x"}}`, "p/ignored/package.json": `{"name":"ignored","scripts":{"build":"x"}}`,
			},
			folder: "p/it's", ways: "pnpm run build, pnpm pack",
			inLast: []string{`--filter '{./p/it'"'"'s}...'`, "/p/far\npnpm run prepare\n", "/p/near\npnpm run build\n", "s'\npnpm run build\npnpm pack"},
		},
		"a monorepo that builds at its root": {
			files:  files{"package.json": `{"workspaces":{"packages":["p/*"]},"scripts":{"build":"rollup"}}`, "p/a/package.json": lib(`"main":"dist/a.js"`)},
			folder: "p/a", ways: "npm run build, npm pack", inLast: []string{"--no-fund\nnpm run build\ncd \"$repository\"/p/a\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			checkout := ecosystem.Checkout{Files: commitOf(c.files), Folder: ".", Name: "lib", Version: "1.0.0", Tools: specs{"npm": c.npm}}
			if c.folder != "" {
				checkout.Folder = c.folder
			}
			scripts, err := buildScripts(checkout)
			if err != nil {
				t.Fatal(err)
			}
			var ways []string
			for _, script := range scripts {
				ways = append(ways, script.What)
				if said, err := exec.Command("sh", "-nc", script.Text).CombinedOutput(); err != nil {
					t.Errorf("%s\n%s", said, script.Text)
				}
			}
			if got := strings.Join(ways, " | "); got != c.ways {
				t.Fatalf("got  %s\nwant %s", got, c.ways)
			}
			last := scripts[len(scripts)-1].Text
			if strings.Contains(last, "p/unused") || strings.Contains(last, "p/ignored") || strings.Contains(last, "elsewhere.test") {
				t.Errorf("it does too much:\n%s", last)
			}
			rest := last
			for _, part := range c.inLast {
				_, after, found := strings.Cut(rest, part)
				if !found {
					t.Fatalf("%q is missing, or too early:\n%s", part, last)
				}
				rest = after
			}
		})
	}
}

func TestChecksAreLeftOutOfAScript(t *testing.T) {
	for script, want := range map[string][]string{
		"npm test && tsc && git push --tags":        {"tsc"},
		"pnpm lint:js && npx eslint . && rollup -c": {"rollup -c"},
		"npm run all": {"clean", "tsc"},
		"tsc --noEmit && tsup && prettier --write out": {"tsup", "prettier --write out"},
		"husky install && tsc":                         {"tsc"},
		"npm run prepack":                              {"npm run prepack"},
		"npm run all -- --fast":                        {"npm run all -- --fast"},
		"pnpm -r test":                                 {"pnpm -r test"},
		"cd src && jest && tsc":                        {"cd src && jest && tsc"},
		"jest || make":                                 {"jest || make"},
		`echo "a && jest" && tsc`:                      {`echo "a && jest" && tsc`},
		"test -d out && standardise":                   {"test -d out", "standardise"},
	} {
		p := &ownPackage{packageJSON: packageJSON{Scripts: specs{"prepack": script, "preall": "clean", "all": "vitest run && tsc"}}}
		if got := planScript(p, "prepack").commands; !slices.Equal(got, want) {
			t.Errorf("%s comes to %q", script, got)
		}
	}
}
