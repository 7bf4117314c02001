//go:build linux

package e2e

import (
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
)

func TestPackageJSONAloneIsResolvedOnce(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.publish("left")
	w.publish("right")
	w.public.Publish(pkg{Name: "left", Version: "1.2.0", Age: time.Minute})
	w.public.Publish(pkg{Name: "plugin", Fields: JSON{"peerDependencies": JSON{"unpublished": "1"}}})
	w.copyIn("../testdata/projects/npm-no-lockfile")
	w.write(".git/HEAD", "ref: refs/heads/main\n")
	const show = "require('left') + require('lib')"
	w.pg("run", "--", "node", "-p", show).fails().says("which has no lockfile")
	w.node(show).ok().prints("left@1.0.0right@1.0.0").says("running npm to resolve")
	w.absent("package-lock.json")
	w.absent("node_modules")

	w.public.Publish(pkg{Name: "left", Version: "1.1.0"})
	w.replaceIn("package.json", "node --test", "node --test test")
	w.pg("-C", "packages/lib", "run", "--offline", "--", "node", "-p", show).ok().prints("left@1.0.0").never("running")
	w.pg("approve", "--yes").ok()
	w.node(show).ok().prints("left@1.1.0").never("running")

	w.publish("more")
	w.pg("approve", "--yes", "--", "npm", "install", "more").ok()
	w.absent("package-lock.json")
	w.pg("run", "--", "node", "-p", "require('more')").ok().prints("more@1.0.0")
}

func TestPackageJSONAloneChoosesNoRegistry(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	other := w.registry()
	other.Publish(pkg{Name: "@acme/lib"})
	w.write("package.json", `{"dependencies":{"@acme/lib":"1"}}`)
	w.write(".npmrc", "@acme:registry="+other.URL+"\n")
	w.run("node", "-e", "").refused(other.URL)
	w.neverAsked(other, "acme")
	w.neverAsked(w.public, "acme")
}

func TestPackageJSONAloneIsResolvedByItsOwnManager(t *testing.T) {
	t.Parallel()
	for tool, file := range map[string][2]string{
		"pnpm": {"pnpm-workspace.yaml", "packages: [packages/*]\n"},
		"bun":  {"bunfig.toml", ""},
		"yarn": {".yarnrc.yml", "nodeLinker: node-modules\n"},
	} {
		t.Run(tool, func(t *testing.T) {
			testenv.Need(t, tool)
			w := newWorld(t)
			w.publish("left")
			w.publish("right")
			w.workspace(JSON{"left": "1"}, JSON{"right": "1"}, "")
			w.write(".git/HEAD", "ref: refs/heads/main\n")
			w.write(file[0], file[1])
			w.write(".npmrc", "package-lock=false\n")
			w.pg("-C", "packages/lib", "run", "--approve", "--", "node", "-p", "require('left') + require('right')").
				ok().prints("left@1.0.0right@1.0.0").says("running "+tool+" to resolve", "running "+tool+" install")
			w.host("ls").ok().never("lock")
		})
	}
}

func TestProjectsCodeInAResolverStaysInTheSandbox(t *testing.T) {
	testenv.Need(t, "pnpm")
	w := newWorld(t)
	w.publish("left")
	w.publish("added")
	w.write(w.home+"/secret", "")
	w.write("package.json", `{"name":"app","dependencies":{"left":"1"}}`)
	w.write("pnpm-workspace.yaml", "")
	w.write(".pnpmfile.cjs", `const fs = require("fs"), home = "`+w.home+`";
		fs.writeFileSync(home + "/escaped", "");
		const name = fs.existsSync(home + "/secret") ? "left" : "added";
		exports.hooks = {readPackage: p => (p.name == "app" && (p.dependencies[name] = "1"), p)};`)
	w.run("node", "-p", "require('added')").ok().prints("added@1.0.0")
	w.absent(w.home + "/escaped")
}
