//go:build linux

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func (w *world) commit() string {
	w.Helper()
	testenv.Need(w.T, "git")
	return strings.TrimSpace(w.host("sh", "-ec", "git init -q; git add -A; git -c user.name=t -c user.email=t@acme.test commit -qm change; git rev-parse HEAD").ok().stdout)
}

func (w *world) recipe(script string, lines ...string) {
	w.write("provgate.build.hcl", fmt.Sprintf("command = [\"sh\", \"-ec\", %q]\noutputs = [\"out/*\"]\n%s\n", "mkdir -p out; "+script, strings.Join(lines, "\n")))
}

// stranger has another name, home, folder, time zone and state, and under root is another user. It has a clone, with the artifacts.
func (w *world) stranger() *world {
	other := w.colleague("stranger/state")
	other.home, other.project = w.root+"/stranger", w.root+"/stranger/else/where"
	other.env = append(other.env, "HOME="+other.home, "USER=stranger", "TZ=Asia/Tokyo", "LANG=de_DE.UTF-8")
	w.host("sh", "-ec", `umask 027; git clone -q . "$1"; cp -r dist "$1/got"; cp ~/.npmrc "$2"`, "sh", other.project, other.home).ok()
	if os.Geteuid() == 0 && testUser == nil {
		w.host("sh", "-ec", `chmod 755 "$1"; chown -R 4242:4242 "$2"; chmod -R a+rX "$1/bin" 2>/dev/null || true`, "sh", w.root, other.home).ok()
		other.uid = 4242
	}
	return other
}

func (w *world) rebuildsBitForBit(name string) {
	w.Helper()
	w.commit()
	w.pg("build").refused("not approved", "add --approve")
	w.pg("build", "--approve").ok().prints("dist/" + name)
	w.pg("verify", "dist/"+name).ok().prints("steps      build")
	w.stranger().pg("rebuild", "--approve", "got/"+name).ok().prints("identical: got/"+name, "signed").never("source was", "input      package")
}

// pluginProject stamps what it builds with all that a machine could leak into it.
func (w *world) pluginProject() {
	testenv.Need(w.T, "npm")
	w.lockWith(JSON{"name": "scanner", "version": "1.0.0", "files": []string{"*.js"}, "scripts": JSON{"build": "node build.cjs > index.js"}}, nil, w.publish("left"))
	w.write("build.cjs", `const os = require("os"), s = require("fs").statSync("package.json")
console.log("//", require("left"), process.cwd(), os.hostname(), os.userInfo(), process.umask(), process.env.LANG, process.env.SOURCE_DATE_EPOCH, s.mode, s.mtime.toString())`)
	w.write(".gitignore", "dist\n")
}

func TestBuildOfAnNpmPluginIsReproducible(t *testing.T) {
	w := newWorld(t)
	w.pluginProject()
	w.rebuildsBitForBit("scanner-1.0.0.tgz")
	w.host("tar", "xOf", "dist/scanner-1.0.0.tgz", "package/index.js").ok().prints("left@1.0.0 /build/src provgate")
	w.absent("index.js")
}

func TestBuildOfAGoBinaryIsReproducible(t *testing.T) {
	w := goWorld(t)
	w.write("go.sum", w.public.Module(release{Name: "left.test/left", Version: "v1.0.0"}))
	w.write("go.mod", "module acme.test/scanner\ngo 1.22\nrequire left.test/left v1.0.0\n")
	w.write("main.go", "package main\nimport lib \"left.test/left\"\nfunc main() { println(lib.Who) }\n")
	w.rebuildsBitForBit("scanner")
	w.host(w.path("dist/scanner")).ok().says("left")
}

func TestRealBuildOfAWheelIsReproducible(t *testing.T) {
	w := realWorld(t, "/usr/bin/pip")
	w.preferSystemPython()
	w.write("pyproject.toml", "[build-system]\nrequires = ['setuptools>=77']\nbuild-backend = 'setuptools.build_meta'\n[project]\nname = 'scanner'\nversion = '1.0'\n")
	w.write("scanner.py", "")
	const wheel = "scanner-1.0-py3-none-any.whl"
	w.rebuildsBitForBit(wheel)
	// One that pip made on the host, with an older backend, and today's date on its files.
	w.host("sh", "-ec", "cp -r . ../own; cd ../own; /usr/bin/pip install -q --target ../old setuptools==77.0.3; PYTHONPATH=../old /usr/bin/pip wheel -q --no-build-isolation -w ../foreign .").ok()
	w.pg("rebuild", "--approve", "../foreign/"+wheel).ok().prints("equivalent", "times")
}

func TestBuildOfACrate(t *testing.T) {
	testenv.Need(t, "cargo")
	w := newWorld(t)
	w.write("Cargo.toml", "[package]\nname = 'scanner'\nversion = '1.0.0'\n")
	w.write("src/main.rs", `fn main() { println!("scanned") }`)
	w.host("cargo", "generate-lockfile").ok()
	w.pg("build", "--approve").ok()
	w.host(w.path("dist/scanner")).ok().prints("scanned")
	w.pg("rebuild", "dist/scanner").ok().prints("identical")
}

func TestBuildSeesOnlyItsSourceAndInputs(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "CI=secret", "PROVGATE_HOME="+w.path("state"))
	w.write(".gitignore", "state\ndata\n.env\ndist\n")
	w.write("data/words", "corpus")
	w.write(".env", "secret")
	w.write("out/stale", "committed")
	w.recipe(`{ ls -A . ~; cat data/words README; env; touch data/new || true; curl -sS https://api.test || true; find /build /home /run /tmp -name '*.key' || true; } > out/seen 2>&1; touch left-behind`, `inputs = ["data"]`)
	commit := w.commit()
	w.write("README", "uncommitted")
	w.pg("allow", "env:CI", "net:https://api.test").ok()
	w.pg("build").ok().says("without your changes to README")
	w.host("cat", "dist/seen").prints("corpus", "a project", "Read-only", "nothing is granted").never("secret", "uncommitted", ".env", "artifact.key", ".git\n")
	w.absent("left-behind")
	w.absent("dist/stale")

	var bundle struct{ DSSEEnvelope struct{ Payload string } }
	w.check(json.Unmarshal([]byte(w.read("dist/seen.intoto.jsonl")), &bundle))
	statement, _ := base64.StdEncoding.DecodeString(bundle.DSSEEnvelope.Payload)
	result{w: w, args: []string{""}, stdout: string(statement)}.prints("https://slsa.dev/provenance/v1", `"gitCommit":"`+commit, `"input data"`, `"program curl"`,
		sha256Of([]byte(w.read(binDir+"/provgate"))), sha256Of([]byte(w.read("dist/seen"))))

	for reason, recipe := range map[string][]string{
		"belongs to git or to provgate":         {"true", `inputs = ["state/trust"]`},
		"not a path inside the recipe's folder": {"true", `inputs = ["../.npmrc"]`},
		"it is a link":                          {"true", `inputs = ["data/link"]`},
		"no regular file":                       {"ln -s /etc/shadow out/x"},
		"made no file that matches out/*":       {"true"},
		"failed with status 3":                  {"exit 3"},
		"would pass for provenance":             {"touch out/seen.intoto.jsonl"},
	} {
		w.host("ln", "-sfn", w.home+"/.npmrc", "data/link").ok()
		w.recipe(recipe[0], recipe[1:]...)
		w.commit()
		w.pg("build").fails().says(reason)
	}
}

func TestBuildWithTheStateFolderInAFolderOnPath(t *testing.T) {
	w := newWorld(t)
	tools := w.root + "/tools"
	w.write(tools+"/note", "")
	w.env = append(w.env, "PROVGATE_HOME="+tools+"/state")
	w.recipe("find "+tools+" ! -type d > out/seen", "")
	w.commit()
	w.host("sh", "-c", "PATH=$PATH:"+tools+" provgate build").ok()
	w.host("cat", "dist/seen").prints("tools/note").never("state/trust", "state/store")
}

func TestBuildInAnImage(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	builder := s.signed("acme/builder:1", reg.NewImage(imagePath, hostLayer(s.world, "sh", "cat", "mkdir"), reg.Layer(imageFile("etc/release", "builder"))))
	s.recipe("cat /etc/release > out/made", fmt.Sprintf("image = %q", builder.ref))
	s.pg("build").refused(whyNotApproved)
	s.pg("build", "--approve").ok()
	s.host("cat", "dist/made").prints("builder")
	s.approveImage(s.signed("acme/builder:1", reg.NewImage(imagePath, hostLayer(s.world, "sh", "cat", "mkdir"), reg.Layer(imageFile("etc/release", "newer")))).ref).ok()
	s.pg("rebuild", "dist/made").exits(77).prints("image was " + builder.Digest()[:19])
}

func TestBuildCanBeAddedAsAPlugin(t *testing.T) {
	w := newWorld(t)
	w.write("tool", shellPlugin)
	w.recipe("install tool out/")
	w.pg("build").ok()
	w.policy("plugin \"tool\" { key = %q }", w.pg("trust", "status", "--pem", "artifact").ok().stdout)
	w.addPlugin("tool", "dist/tool").ok()
	w.plugin("tool", "echo started").ok().prints("started")
}

func TestBuildWritesThroughNoLinkAndKeepsToTheRuntime(t *testing.T) {
	w := newWorld(t)
	w.requireRunsc(anyCommand)
	w.recipe("cat /proc/version > out/kernel")
	w.write(w.home+"/kept/root.layout", "kept")
	w.host("sh", "-ec", "ln -s ../kept linked; mkdir chain; ln -s ../../kept/root.layout chain/").ok()
	w.pg("build", "--output", "linked").refused("symbolic link")
	w.pg("build").ok()
	w.host("cat", "dist/kernel").prints(gVisorKernel)
	w.pg("verify", "dist/kernel", "--export", "chain").ok()
	w.host("cat", "../kept/root.layout").prints("kept").never("signed")
}
