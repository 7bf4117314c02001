//go:build linux

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// teamOperations write the queue, a mirror's admissions, covers, the index of advisories, and what is known of rebuilds.
var teamOperations = []operation{
	{name: "proposing", status: 77, ending: 80, crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		admin := w.colleague("admin")
		admin.leadQueue(w)
		w.lockTiny()
		return approveAll, func(done bool) {
			if done {
				admin.pg("trust", "pending").ok().prints("needs 1 more signature")
			}
			admin.signs(w.pg(approveAll...).queued()...).ok()
			w.refresh().ok()
			w.runsTiny()
		}
	}},
	{name: "signing in the queue", ending: 80, crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		admin := w.colleague("admin")
		admin.leadQueue(w, "--approver", w.newKey("ada"))
		w.lockTiny()
		id := admin.pg(approveAll...).queued()[0]
		return []string{"trust", "sign", "--yes", id}, func(done bool) {
			if !done {
				w.signs(id).ok()
			}
			admin.pg("trust", "publish").ok().says("published " + id)
			admin.runsTiny()
		}
	}},
	{name: "publishing the queue", crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		ada := w.colleague("ada")
		w.leadQueue(ada, "--approver", ada.newKey("ada"))
		w.lockTiny()
		ada.pg(approveAll...).queued()
		ada.pg("revoke", "pkg:npm/left").queued()
		publish := []string{"trust", "publish"}
		return publish, func(done bool) {
			ada.refresh().ok()
			if !done {
				w.pg(publish...).ok()
				ada.refresh().ok()
			}
			ada.pending(0)
			ada.loads("left").refused("revoked")
			w.glob(w.root + "/www/targets/manifests/*")
		}
	}},
	// A mirror that is started again waits some seconds for the lease of the one that died.
	{name: "admitting", slow: true, crowds: true, asks: mirrorTarball("left"), prepare: func(w *world) ([]string, func(bool)) {
		member := w.leadTeam()
		w.policy("approval {\n admit = [\"pkg:npm/*\"]\n}\n")
		left := w.publish("left")
		flags := w.admitting("--store", w.root+"/shared")
		return append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...), func(done bool) {
			member.refresh().ok()
			m := w.serveMirror(flags...)
			if !done {
				m.ask(mirrorTarball("left"), mirrorBearer).exits(200)
			}
			if r := m.comesTo(200, mirrorTarball("left"), readerBearer); reg.Integrity([]byte(r.stdout)) != left.Integrity {
				r.fail("want the package's bytes")
			}
			m.stop().ok()
			member.refresh().ok()
		}
	}},
	{name: "cover", crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		w.policy("approval {\n reuse = \"packages\"\n}\n")
		left := w.publish("left")
		right := w.publish("right")
		w.mirrorApproves(left)
		w.mirrorApproves(right)
		w.lock(left, right)
		return []string{"run", "--", "true"}, func(bool) {
			w.loads("right").ok()
			// Whatever was remembered of it must not outlast a revocation.
			w.pg("revoke", "pkg:npm/left").ok()
			w.loads("right").refused("revoked")
		}
	}},
	{name: "advisories", status: 77, crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		var feed atomic.Value
		feed.Store(reg.Encode(advisory("MAL-1", "other", nil)))
		server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { io.WriteString(rw, feed.Load().(string)) }))
		w.Cleanup(server.Close)
		w.policy("advisories {\n osv = %q\n}\n", server.URL+"/feed.json")
		w.lockTiny()
		w.pg(approveAll...).ok()
		feed.Store(reg.Encode(advisory("MAL-2", "left", nil)))
		age := func() { w.onHost("touch -d '2 days ago' $PROVGATE_HOME/advisories/*/index") }
		age()
		return []string{"audit"}, func(bool) {
			w.pg("audit").exits(77).prints("MAL-2")
			// The next download clears away what is left of this one.
			age()
			w.pg("audit").exits(77)
			w.host("find", w.state+"/advisories", "-mindepth", "2", "!", "-name", "index").ok().never(w.root)
		}
	}},
	{name: "rebuild", slow: true, vague: true, crowds: true, prepare: func(w *world) ([]string, func(bool)) {
		w.policy("queue {\n location = %q\n}\n", w.root+"/queue")
		w.approveRebuildable()
		all := []string{"rebuild", "--all"}
		digests := 0
		return all, func(bool) {
			w.pg(all...).ok().prints("1 equivalent")
			// Lockfiles differ in which digest they pin, so the link must be under each.
			kept := w.glob(w.state + "/links/*/*.link")
			shared, _ := filepath.Glob(w.root + "/queue/rebuild.*")
			digests = max(digests, len(kept))
			if digests < 2 || len(kept) != digests || len(shared) < digests {
				w.Fatalf("the artifact has %d digests, the links %v, and in the queue %v", digests, kept, shared)
			}
		}
	}},
}

func (w *world) approveRebuildable() {
	testenv.Need(w.T, "git")
	w.mirrorApproves(w.public.Publish(w.hosting().release("acme/left", ".", pkg{Name: "left", Version: "1.0.0"}, "git tag v1.0.0")))
}

// Few of a rebuild's calls lie between its links, so a sample of points would miss this.
func TestLinkThatACrashCutShortIsCompleted(t *testing.T) {
	w := newWorld(t)
	w.approveRebuildable()
	w.pg("rebuild", "--all").ok()
	for _, link := range w.glob(w.state + "/links/*/*.link") {
		w.check(os.Remove(link))
		w.check(os.RemoveAll(w.state + "/verdicts")) // a verdict is written after all the links
		w.pg("rebuild", "--all").ok()
		w.read(link)
	}
}

// leadQueue has w found a team with a queue, and a member join it.
func (w *world) leadQueue(member *world, flags ...string) {
	w.pg(append([]string{"trust", "init", w.root + "/www", "--queue", w.root + "/queue"}, flags...)...).ok()
	member.pg("trust", "follow", w.root+"/www", "--root", w.firstRoot()).ok()
}
