//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/statedir"
	"github.com/provgate/provgate/internal/testenv"
)

const (
	emptyHome = "starting with an empty home"
	// leaveNotes writes where only an emptied home loses things, and findNotes prints what is left of that.
	leaveNotes = "echo in-home > ~/note; echo in-tmp > /tmp/note; echo in-var > /var/tmp/note"
	findNotes  = "cat ~/note /tmp/note /var/tmp/note 2> /dev/null; true"
)

func (w *world) keepsHome() {
	w.Helper()
	w.sh(findNotes).ok().prints("in-home", "in-tmp", "in-var").never(emptyHome)
}

// losesHome wants the reason once, and not again.
func (w *world) losesHome(reason string) {
	w.Helper()
	w.sh(findNotes).ok().never("in-home", "in-tmp", "in-var").says(emptyHome, reason)
	w.sh(leaveNotes).ok().never(emptyHome)
}

func TestHomeDoesNotPassToAnotherProjectAtItsPath(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	for name, change := range map[string]struct{ first, second string }{
		"cloned again":      {"git init -q", "cd ..; rm -rf app; git clone -q other app"},
		"cloned into place": {"git init -q", "find . -mindepth 1 -delete; git clone -q ../other ."},
		"a plain folder":    {"true", "cd ..; rm -rf app; mkdir app"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.host("sh", "-c", "git init -q ../other; "+change.first).ok()
			w.sh(leaveNotes).ok()
			w.host("sh", "-c", "git -c user.name=t -c user.email=t@acme.test commit --allow-empty -m work; touch new").ok()
			w.keepsHome()
			w.host("sh", "-c", change.second).ok()
			w.losesHome("another project")
		})
	}
}

func TestNodeLoadsNothingThatAnEarlierRunLeft(t *testing.T) {
	t.Parallel()
	for name, plant := range map[string]string{
		"home":      "mkdir ~/node_modules && cp -r $left ~/node_modules/copy",
		"between":   "mkdir ../node_modules && cp -r $left ../node_modules/copy",
		"tmp":       "mkdir /tmp/node_modules && cp -r $left /tmp/node_modules/copy",
		"global":    "mkdir ~/.node_modules && cp -r $left ~/.node_modules/copy",
		"libraries": "mkdir ~/.node_libraries && cp -r $left ~/.node_libraries/copy",
		"link":      "mkdir ~/stash && cp -r $left ~/stash/copy && ln -s stash ~/node_modules",
		"read-only": "mkdir ../node_modules && cp -r $left ../node_modules/copy && chmod -R a-w ../node_modules && chmod 100 .. ~",
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Need(t, "node")
			w := newWorld(t)
			w.project = w.home + "/code/app"
			w.lock(w.publish("left"))
			const load = `node -p 'require(require.resolve("copy", {paths: [".", "/tmp"]}))'`
			w.sh(leaveNotes + "; left=node_modules/left; " + plant + " && " + load).ok().prints("left@1.0.0")
			w.sh(load).exits(1).says("Cannot find module 'copy'")
			w.keepsHome()
		})
	}
}

func TestPythonLoadsNothingThatAnEarlierRunLeft(t *testing.T) {
	testenv.Need(t, "/usr/bin/python3")
	w := newWorld(t)
	// Tools such as tox start Python without provgate's variables.
	const python = "env -u PYTHONUSERBASE /usr/bin/python3"
	const load = python + " -c 'import planted'"
	w.sh("site=$(" + python + " -m site --user-site); mkdir -p $site; echo 'print(42)' > $site/planted.py; " + load).ok().prints("42")
	w.sh(load).exits(1).says("No module named 'planted'")
}

func TestProgramsAndPackageCachesDoNotOutlastARun(t *testing.T) {
	w := newWorld(t)
	// A profile that does not show the project leaves its folders on PATH to the private home.
	w.env[0] += ":" + w.project + "/tools"
	w.policy(`profile "default" { capabilities = ["command: *"] }`)
	const places = "bin .local/bin go/bin .cargo/bin .m2/repository .gradle/init.d .gradle/caches/modules-2 app/tools"
	const caches = ".cache/go-build .gradle/caches/build-cache-1 .local/share/app"
	w.sh("cd; for dir in " + places + " " + caches + "; do mkdir -p $dir; touch $dir/left; done").ok()
	w.sh("cd; find . -name left").ok().prints(strings.Fields(caches)...).never(strings.Fields(places)...)
}

func TestClearingAHomeFollowsNoLink(t *testing.T) {
	w := newWorld(t)
	w.write(w.root+"/outside/bin/precious", "")
	w.sh(fmt.Sprintf("ln -s %[1]s ~/.local; ln -s %[1]s ~/node_modules; mkdir ~/bin; ln -s %[1]s ~/bin/link", w.root+"/outside")).ok()
	w.sh("ls -A ~").ok().never(".local", "node_modules", "bin")
	w.glob(w.root + "/outside/bin/precious")
}

func TestRunsAtOnceKeepTheirOwnPrograms(t *testing.T) {
	w := newWorld(t)
	first := w.start("run", "--", "sh", "-c", "mkdir ~/bin; echo mine > ~/bin/tool; echo ready; read line; cat ~/bin/tool")
	w.sh("cat ~/bin/tool").exits(1).says("No such file")
	first.resume().ok().prints("mine")
}

func TestRevocationEmptiesAHomeThatOrdinaryWorkKeeps(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	right := w.publish("right")
	w.lock(left)
	w.sh(leaveNotes + "; cp -r node_modules/left node_modules/.cache/copy").ok()
	w.lock(right)
	w.keepsHome()
	w.pg("allow", "env:COLOUR").ok()
	w.pg("revoke", "pkg:npm/unrelated").ok()
	w.keepsHome()
	w.sh("ls node_modules/.cache").ok().prints("copy")

	w.pg("revoke", "pkg:npm/left").ok()
	w.losesHome("no longer accepted")
	w.sh("ls node_modules/.cache").ok().never("copy")
	w.host("sh", "-c", "find $PROVGATE_HOME/homes -name copy").ok().never("copy")
	w.keepsHome()
}

func TestRunFromBeforeARevocationCannotFillTheNewHome(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	earlier := w.pause("cp -r node_modules/left ~/copy && ls ~")
	w.lock(w.publish("right"))
	w.pg("revoke", "pkg:npm/left").ok()
	during := w.run("true").ok()
	earlier.resume().ok().prints("copy")
	w.sh("ls ~").ok().never("copy")
	during.says(emptyHome)
}

func TestRevocationEmptiesAHomeThatUsedANamedManifest(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.publish("tool")
	w.pg("approve", "--yes", "--manifest", "tool", "--", "npm", "pack", "tool").ok()
	w.pg("run", "--manifest", "tool", "--", "sh", "-c", leaveNotes+"; cd; npm pack tool").ok()
	w.keepsHome()
	w.pg("revoke", "pkg:npm/tool").ok()
	w.losesHome("no longer accepted")
}

// forgetHome leaves a home as a release that kept no notes did.
func (w *world) forgetHome() {
	w.Helper()
	for _, dir := range w.glob(statedir.Dirs{Cache: w.state}.Homes() + "/*") {
		w.check(os.RemoveAll(dir))
		w.write(filepath.Join(dir, "home/note"), "in-home")
	}
}

func TestHomeWithNoNoteIsEmptied(t *testing.T) {
	w := newWorld(t)
	w.run("true").ok().never(emptyHome)
	w.forgetHome()
	w.losesHome("no record")
}

func TestPluginLosesNothingSilently(t *testing.T) {
	w := newWorld(t)
	w.addPlugin("tool", w.shellArchive("tool.tgz")).ok()
	w.pg("allow", "--plugin", "tool", "command:*").ok()
	w.plugin("tool", "true").ok()
	w.forgetHome()
	w.plugin("tool", "cat ~/note; mkdir ~/bin; echo precious > ~/bin/tool").ok().prints("in-home")

	moved := w.plugin("tool", "cat ~/note ~/bin/tool").exits(1).prints("in-home").says("No such file", " is now at ")
	_, aside, _ := strings.Cut(moved.stderr, " is now at ")
	w.host("cat", strings.Fields(aside)[0]+"/tool").ok().prints("precious")
	w.pg("plugin", "remove", "tool").ok()
	w.absent(strings.Fields(aside)[0])
}

func TestRevocationEmptiesAHomeThatRanAnImage(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	app := s.signed("acme/app:1", probeImage(s.world, "first"))
	s.approveImage(app.ref).ok()
	s.sh(leaveNotes).ok()
	s.release(app.ref).ok()
	s.keepsHome()
	s.pg("revoke", app.Layers[0].Digest()).ok()
	s.losesHome("no longer accepted")
}

func TestRevocationEmptiesAHomeThatAptFilled(t *testing.T) {
	w := aptWorld(t)
	w.aptSource("main", w.public, w.public.Archive(time.Hour, &release{Name: "hello"}))
	w.sh(leaveNotes + "; cd; " + aptDownload + "hello").ok()
	w.sh("cd; " + aptDownload + "hello; " + leaveNotes).ok()
	w.keepsHome()
	w.pg("revoke", "pkg:deb/debian/hello").ok()
	w.losesHome("no longer accepted")
}

func TestRevocationEmptiesAHomeThatPulledAnImage(t *testing.T) {
	testenv.Need(t, "crane")
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	app := s.signed("acme/app:1", uniqueImage())
	other := s.signed("acme/other:1", uniqueImage())
	s.approveImage(app.ref).ok()
	s.approveImage(other.ref).ok()
	s.sh(leaveNotes).ok()
	s.run("crane", "export", app.ref, "/tmp/pulled.tar").ok()
	s.pg("revoke", other.Layers[0].Digest()).ok()
	s.keepsHome()
	s.pg("revoke", app.Layers[0].Digest()).ok()
	s.losesHome("no longer accepted")
}
