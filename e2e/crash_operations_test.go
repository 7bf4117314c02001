//go:build linux

package e2e

import (
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/manifest"
)

var operations = slices.Concat(coreOperations, teamOperations, dailyOperations)

// coreOperations write the store and the trust repository.
var coreOperations = []operation{
	{name: "first approval", prepare: func(w *world) ([]string, func(bool)) {
		w.lockTiny()
		return approveAll, w.approvedOrApprovable
	}},
	{name: "later approval", prepare: func(w *world) ([]string, func(bool)) {
		w.lock(w.publish("earlier"))
		w.pg(approveAll...).ok()
		w.lockTiny()
		return approveAll, w.approvedOrApprovable
	}},
	{name: "materialize", prepare: func(w *world) ([]string, func(bool)) {
		w.lockTiny()
		w.pg(approveAll...).ok()
		w.pg(collectAll...).ok()
		w.write("node_modules/stale/index.js", "")
		return []string{"materialize"}, func(done bool) {
			// A copy is there whole, or not at all.
			if _, err := os.Stat(w.path("node_modules/left")); done || err == nil {
				w.host("sh", "-c", readTiny).ok().prints(tiny...)
				w.absent("node_modules/stale")
			}
			w.runsTiny()
			w.pg("materialize").ok()
			w.host("sh", "-c", readTiny).ok().prints(tiny...)
		}
	}},
	{name: "changed snapshot", prepare: func(w *world) ([]string, func(bool)) {
		large := w.publishLarge()
		w.lock(large, w.publish("earlier"))
		w.run("true").ok()
		w.lock(large, w.publish("later"))
		w.pg(approveAll...).ok()
		return []string{"store", "path"}, func(bool) {
			w.pg("run", "--", "ls", "node_modules").ok().prints("large\nlater").never("earlier")
		}
	}},
	{name: "allow", prepare: func(w *world) ([]string, func(bool)) {
		w.lockTiny()
		w.pg(approveAll...).ok()
		allow := []string{"allow", "env:COLOUR"}
		w.env = append(w.env, "COLOUR=green")
		return allow, func(done bool) {
			if !done {
				w.runsTiny()
				w.pg(allow...).ok()
			}
			w.pg("run", "--", "sh", "-c", "echo $COLOUR").ok().prints("green")
		}
	}},
	{name: "revoke", prepare: func(w *world) ([]string, func(bool)) {
		w.lockTiny()
		w.pg(approveAll...).ok()
		w.runsTiny()
		revoke := []string{"revoke", "pkg:npm/left"}
		return revoke, func(done bool) {
			if !done && w.loads("left").status == 0 {
				w.pg(revoke...).ok()
			}
			w.loads("left").refused("revoked")
			w.pg("allow", "env:COLOUR").ok()
		}
	}},
	{name: "team approval", prepare: func(w *world) ([]string, func(bool)) {
		member := w.leadTeam()
		w.lockTiny()
		return approveAll, func(done bool) {
			member.refresh().ok()
			w.approvedOrApprovable(done)
			member.refresh().ok()
			member.runsTiny()
		}
	}},
	{name: "gc", prepare: func(w *world) ([]string, func(bool)) {
		w.lockTiny()
		w.sh("cd; touch 1 2 3 4 5 6").ok()
		return collectAll, func(bool) {
			// Tools trust their caches, so half a home is worse than none.
			if r := w.sh("ls ~ | grep -c '^[1-6]$'; " + readTiny).ok().prints(tiny...); r.stdout[0] != '0' && r.stdout[0] != '6' {
				r.fail("want the private home whole or gone")
			}
			w.pg(collectAll...).ok()
			w.host("sh", "-c", "cd $PROVGATE_HOME; find store homes throwaway -mindepth 2 ! -path 'store/unsynced/*'").never("store/", "homes/", "throwaway/")
		}
	}},
	{name: "team rotation", prepare: func(w *world) ([]string, func(bool)) {
		member := w.leadTeam()
		return []string{"trust", "rotate", "root", "--add", w.newKey("second")}, func(bool) {
			w.pg("trust", "status").ok()
			w.pg("allow", "env:COLOUR").ok()
			member.refresh().ok()
			roots := "cd $PROVGATE_HOME/team/repository/metadata; sha256sum *.root.json"
			member.host("sh", "-c", roots).ok().prints(w.host("sh", "-c", roots).ok().stdout)
		}
	}},
	{name: "team creation", ending: 32, prepare: func(w *world) ([]string, func(bool)) {
		create := []string{"trust", "init", w.root + "/www"}
		return create, func(bool) { w.finishTeam(create) }
	}},
}

var (
	approveAll = []string{"approve", "--yes"}
	collectAll = []string{"store", "gc", "--unused-for", "0s"}
	tiny       = []string{"left@1.0.0", "right@1.0.0", "deep down"}
)

const readTiny = "cd node_modules && cat .bin/left right/index.js right/lib/deep.js"

func (w *world) lockTiny() {
	w.lock(w.public.Publish(pkg{Name: "left", Fields: JSON{"bin": JSON{"left": "index.js"}}}),
		w.public.Publish(pkg{Name: "right", Files: map[string]string{"lib/deep.js": "deep down"}}))
}

func (w *world) runsTiny() {
	w.Helper()
	w.pg("run", "--", "sh", "-c", readTiny).ok().prints(tiny...)
}

func (w *world) approvedOrApprovable(done bool) {
	w.Helper()
	if !done {
		w.pg(approveAll...).ok()
	}
	w.runsTiny()
}

// leadTeam gives w all the keys of a team in a folder, and returns a member.
func (w *world) leadTeam() *world {
	w.pg("trust", "init", w.root+"/www").ok()
	member := w.colleague("member")
	member.pg("trust", "follow", w.root+"/www", "--root", w.firstRoot()).ok()
	return member
}

// finishTeam does what the messages say after an interrupted trust init, and has a member join.
func (w *world) finishTeam(create []string) {
	w.Helper()
	if r := w.pg(create...); r.status != 0 && !strings.Contains(r.stderr, "followed already") {
		r.says("holds a repository already").followHint("your root key signed it; to follow it")
	}
	w.pg("allow", "env:COLOUR").ok()
	root := manifest.Sum([]byte(w.read(w.root + "/www/metadata/1.root.json")))
	w.colleague("member").pg("trust", "follow", w.root+"/www", "--root", string(root)).ok()
}
