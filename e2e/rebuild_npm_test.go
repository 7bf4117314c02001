//go:build linux

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

const monorepoLock = `lockfileVersion: '9.0'
settings: {autoInstallPeers: true, excludeLinksFromLockfile: false}
importers:
  .:
    devDependencies:
      shout: {specifier: ^1.0.0, version: 1.0.0}
  packages/base: {}
  packages/lib:
    dependencies:
      base: {specifier: 'workspace:^', version: 'link:../base'}
  packages/site:
    dependencies:
      gone: {specifier: 1.0.0, version: 1.0.0}
packages:
  gone@1.0.0: {resolution: {integrity: %[1]s}}
  shout@1.0.0: {resolution: {integrity: %[1]s}, hasBin: true}
snapshots:
  gone@1.0.0: {}
  shout@1.0.0: {}
`

func TestRebuildOfABuiltPackageInAPnpmMonorepo(t *testing.T) {
	testenv.Need(t, "npm", "pnpm")
	w := newWorld(t)
	program := func(name, version, script string) *pkg {
		return w.public.Publish(pkg{
			Name: name, Version: version, Age: 60 * 24 * time.Hour, Fields: JSON{"bin": JSON{name: "run"}},
			Files: map[string]string{"run": "#!/bin/sh\n" + script},
		})
	}
	program("pnpm", "10.0.0", `PATH=${PATH#*:} exec pnpm "$@"`) // the real one, which comes next on PATH
	shout := program("shout", "1.0.0", `cat "$@" | tr a-z A-Z`)
	program("shout", "1.1.0", "echo the lockfile was ignored")

	fields := JSON{"repository": "ann/mono", "files": []string{"index.js"}, "main": "index.js"}
	scripts := JSON{"build": "shout ../base/out.txt src.txt | tee index.js", "test": "exit 1"}
	inSource := JSON{
		"name": "lib", "version": "0.0.0-development", "dependencies": JSON{"base": "workspace:^"},
		"scripts": reg.Merge(scripts, JSON{"prepublishOnly": "pnpm test && pnpm build"}),
	}
	h := w.gitHost()
	h.commit("mono", map[string]string{
		"package.json":               `{"private": true, "devDependencies": {"shout": "^1.0.0"}}`,
		"pnpm-workspace.yaml":        "packages: [packages/*]\n",
		"pnpm-lock.yaml":             fmt.Sprintf(monorepoLock, shout.Integrity),
		"packages/base/package.json": `{"name": "base", "version": "2.0.0", "scripts": {"build": "echo base > out.txt"}}`,
		"packages/site/package.json": `{"name": "site", "scripts": {"build": "exit 1"}, "dependencies": {"gone": "1.0.0"}}`,
		"packages/lib/package.json":  reg.Encode(reg.Merge(fields, inSource)),
		"packages/lib/src.txt":       "lib\n",
	}, "", "git tag lib@1.0.0")
	rebuild := func(output string) result {
		published := JSON{"scripts": scripts, "dependencies": JSON{"base": "^2.0.0"}, "gitHead": "0123456789012345678901234567890123456789"}
		w.public.Publish(pkg{Name: "lib", Fields: reg.Merge(fields, published), Files: map[string]string{"index.js": output}})
		return w.pg("rebuild", "pkg:npm/lib@1.0.0", "--source", h.dir+"/mono.git")
	}

	rebuild("BASE\nLIB\n").ok().prints("equivalent", "package.json gitHead").says("set the version, pnpm run prepublishOnly, pnpm pack")
	w.neverAsked(w.public, "gone")
	rebuild("BASE\nLIB\nsteal()\n").exits(77).prints("different", "package/index.js", "+steal()").never("package/package.json")
}
