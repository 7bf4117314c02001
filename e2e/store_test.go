//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
)

func TestDamageIsNamedAndRebuiltFromBlobs(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.pg("approve", "--yes").ok()
	file := strings.TrimSpace(w.pg("store", "path").ok().stdout) + "/left/index.js"
	w.write(file, "damaged")
	w.pg("run", "--offline", "--rehash", "--", "cat", "node_modules/left/index.js").ok().prints("left@1.0.0").says("node_modules/left/index.js has changed")

	w.write(file, "damaged")
	w.write(w.glob(w.state + "/store/blobs/*")[0], "damaged")
	w.pg("store", "check").exits(77).prints("index.js has changed", "bytes differ", "3 damaged")
	w.pg("store", "check").ok()
	w.sh("cat node_modules/left/index.js").ok().prints("left@1.0.0")
}

func TestWritesOfAnEarlierBootAreCheckedBeforeUse(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.run("true").ok()
	w.write(strings.TrimSpace(w.pg("store", "path").stdout)+"/left/index.js", "") // as a power loss leaves it
	w.check(os.Rename(w.glob(w.state + "/store/unsynced/*")[0], w.state+"/store/unsynced/boot-earlier"))
	w.sh("cat node_modules/left/index.js").ok().prints("left@1.0.0")
}

func TestGateNeverServesADamagedBlob(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	w.lock(left)
	w.run("true").ok()
	w.write(w.glob(w.state + "/store/blobs/*")[0], "damaged")
	w.run("probe", "get", left.URL).ok().prints(string(left.Tarball))
}

func TestCollectionSparesWhatARunIsUsing(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	w.lock(left)
	run := w.start("run", "--approve", "--", "sh", "-c", "echo kept > ~/note; echo ready; read line; cat node_modules/left/index.js ~/note; probe get "+left.URL)
	w.pg("store", "gc", "--unused-for", "0s").ok().prints("removed 0 snapshots, 0 artifacts and 0 private homes; kept 1 in use")
	w.takeDown(w.public.Server)
	run.resume().ok().prints("left@1.0.0", "kept", string(left.Tarball))

	w.pg("store", "gc").ok().prints("removed 0 snapshots")
	w.pg("store", "gc", "--unused-for", "0s").ok().prints("removed 1 snapshot, 1 artifact and 1 private home")
}

func TestConcurrentFirstRunsWithCollectionAllSucceed(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"), w.publish("right"))
	results := make([]result, 12)
	var runs sync.WaitGroup
	for i := range results {
		runs.Go(func() {
			if i%4 == 3 {
				results[i] = w.pg("store", "gc", "--unused-for", "0s")
			} else {
				results[i] = w.sh("grep -q left@1.0.0 node_modules/left/index.js")
			}
		})
	}
	runs.Wait()
	for _, r := range results {
		r.ok()
	}
	w.absent("node_modules")
	w.pg("store", "check").ok()
}

func TestKilledRunLeavesStateUsable(t *testing.T) {
	w := newWorld(t)
	for step := range 12 {
		w.lock(w.publish(fmt.Sprint("package", step)))
		victim := w.command("provgate", "run", "--approve", "--", "true")
		w.check(victim.Start())
		time.Sleep(time.Duration(10+8*step) * time.Millisecond)
		victim.Process.Kill()
		victim.Wait()
		w.pg("store", "check").ok()
		w.sh("cat node_modules/*/index.js").ok().prints(fmt.Sprint("package", step))
	}
}

func TestFullDiskLeavesStateUsable(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "unshare")
	w.lock(w.public.Publish(pkg{Name: "big", Files: map[string]string{"data": strings.Repeat("x", 4<<20)}}))
	w.host("unshare", "-Urm", "sh", "-ec", `mkdir $PROVGATE_HOME; mount -t tmpfs -o size=1m none $PROVGATE_HOME
		provgate approve --yes || echo status=$?
		provgate store check; mount --options-mode ignore -o remount,size=64m $PROVGATE_HOME
		provgate run --approve -- wc -c node_modules/big/data`).ok().says("no space left").prints("status=125", "4194304")
}

func TestMaterializeWritesACopy(t *testing.T) {
	w := newWorld(t)
	w.lock(w.public.Publish(pkg{Name: "left", Fields: JSON{"bin": JSON{"left": "index.js"}}, Files: map[string]string{"index.d.ts": "types"}}))
	w.pg("materialize").refused("not approved")
	w.pg("approve", "--yes").ok()
	w.write("node_modules/stale/index.js", "")
	w.pg("materialize").ok()
	w.absent("node_modules/stale")
	info, err := os.Stat(w.path("node_modules/.bin/left"))
	if w.check(err); info.Sys().(*syscall.Stat_t).Nlink != 1 || info.Mode() != 0o755 {
		t.Fatalf("want an executable that is no link into the store, got %v", info.Mode())
	}

	w.pg("materialize", "--for-editor").ok()
	w.host("find", ".", "-path", "*/left/*").prints("index.d.ts", "package.json").never("index.js")
	w.absent("node_modules/.bin")
	// What the host has installed is hidden from a run.
	w.sh("cat node_modules/left/index.js").ok().prints("left@1.0.0")
}

// publishLarge returns a package with so many files that its project's next snapshot is made of the last.
func (w *world) publishLarge() *pkg {
	files := map[string]string{}
	for i := range 500 {
		files[fmt.Sprint("lib/", i)] = ""
	}
	return w.public.Publish(pkg{Name: "large", Files: files})
}

func TestChangedLockfileReusesItsSnapshotUnlessThePathWasGivenOut(t *testing.T) {
	w := newWorld(t)
	large := w.publishLarge()
	change := func(name string, trees int) {
		w.Helper()
		w.lock(large, w.publish(name))
		w.pg("run", "--approve", "--", "ls", "node_modules").ok().prints("large\n" + name)
		if found, _ := os.ReadDir(w.state + "/store/trees"); len(found) != trees {
			w.Fatalf("the store has %d trees, want %d", len(found), trees)
		}
		w.pg("store", "check").ok()
	}
	change("one", 1)
	change("two", 1)
	lent := strings.TrimSpace(w.pg("store", "path").ok().stdout)
	change("three", 2)
	w.host("ls", lent).ok().prints("large\ntwo")
}
