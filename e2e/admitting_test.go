//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/manifest"
)

const (
	askerBearer  = "Authorization: Bearer 0123456789abcdef-asker"
	readerBearer = "Authorization: Bearer 0123456789abcdef-reader"
)

// admitting returns the flags of a mirror for which mirrorToken has the scope admit.
func (w *world) admitting(more ...string) []string {
	w.write(w.root+"/tokens", "ci "+mirrorToken+" admit\nasker 0123456789abcdef-asker ask\nreader 0123456789abcdef-reader read\n")
	return append([]string{"--admit", "--token-file", w.root + "/tokens"}, more...)
}

// count returns the value of a series of the mirror's metrics.
func (m *servedMirror) count(series string) int {
	_, rest, _ := strings.Cut(m.ask("/metrics").stdout, "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.Atoi(value) // one that is not there has counted nothing
	return n
}

const admittedSeries = `provgate_admitting_total{outcome="admitted"}`

func (r result) queuedAs() string {
	r.w.Helper()
	r.exits(403).prints("waits in the queue as ")
	return regexp.MustCompile(`queue as ([0-9a-f]{32})`).FindStringSubmatch(r.stdout)[1]
}

func TestAdmittingServesEachClientAtItsFirstTry(t *testing.T) {
	t.Parallel()
	npm := func(r *reg.Registry, p release) {
		needs := JSON{}
		for _, name := range p.Needs {
			needs[name] = "1"
		}
		r.Publish(pkg{Name: p.Name, Age: p.Age, Fields: JSON{"dependencies": needs}})
	}
	wheel := func(r *reg.Registry, p release) { r.Wheel(p) }
	crate := func(r *reg.Registry, p release) { r.Crate(p) }
	module := func(r *reg.Registry, p release) {
		p.Name = "lib.test/" + p.Name
		if len(p.Needs) > 0 {
			p.Needs = []string{"lib.test/inner v1.0.0"}
			p.Files = map[string]string{"needs.go": "package lib\nimport _ \"lib.test/inner\"\n"}
		}
		r.Module(p)
	}
	for tool, c := range map[string]struct {
		world                              func(*testing.T) *world
		publish                            func(*reg.Registry, release)
		kind, osv, prefix, index, settings string
		install, inner                     string
	}{
		"npm":  {newWorld, npm, "npm", "npm", "", "", ".npmrc", "npm install $1", "cat node_modules/inner/index.js"},
		"pnpm": {newWorld, npm, "npm", "npm", "", "", ".npmrc", "pnpm add $1", "cat node_modules/.pnpm/node_modules/inner/index.js"},
		"pip": {
			pythonWorld, wheel, "pypi", "PyPI", "", reg.Simple, "settings",
			". ~/settings; /usr/bin/pip install --target lib $1", "cat lib/inner/__init__.py",
		},
		"uv": {
			pythonWorld, wheel, "pypi", "PyPI", "", reg.Simple, "settings",
			". ~/settings; uv pip install --python /usr/bin/python3 --target lib $1", "cat lib/inner/__init__.py",
		},
		"go": {
			goWorld, module, "golang", "Go", "lib.test/", reg.Proxy, "settings",
			". ~/settings; echo module app.test/m >go.mod; go get lib.test/$1", "cat ~/go/pkg/mod/lib.test/inner*/who.go",
		},
		"cargo": {
			func(t *testing.T) *world { w, _ := cargoWorld(t, ""); return w }, crate, "cargo", "crates.io", "", reg.Sparse, ".cargo/config.toml",
			`mkdir -p src; touch src/lib.rs; printf '[package]\nname="app"\nversion="0.1.0"\n[dependencies]\n%s="1"' $1 >Cargo.toml; cargo fetch`,
			"cat ~/.cargo/registry/src/*/inner-1.0.0/src/lib.rs",
		},
	} {
		t.Run(tool, func(t *testing.T) {
			testenv.Need(t, tool)
			w := c.world(t)
			w.check(os.RemoveAll(w.project))
			w.write("README", "no project\n")
			private := w.registry()
			for _, p := range []release{
				{Name: "outer", Needs: []string{"inner"}}, {Name: "inner"}, {Name: "young", Age: time.Minute}, {Name: "evil"}, {Name: "acme-own"},
			} {
				c.publish(w.public, p)
			}
			w.write(w.root+"/osv/MAL-1.json", reg.Encode(JSON{"id": "MAL-1", "modified": "2026-01-01T00:00:00Z", "affected": []JSON{{
				"package": JSON{"ecosystem": c.osv, "name": c.prefix + "evil"},
				"ranges":  []JSON{{"type": "ECOSYSTEM", "events": []JSON{{"introduced": "0"}}}},
			}}}))
			w.policy("approval {\n min_age = \"24h\"\n admit = [\"pkg:%s/*\"]\n}\nadvisories {\n osv = %q\n}\n"+
				"source %[1]q \"acme\" {\n url = %[3]q\n owns = [\"%sacme-*\"]\n}\n", c.kind, w.root+"/osv/MAL-1.json", private.URL+c.index, c.prefix)
			flags := w.admitting()
			if tool == "go" {
				flags = append(flags, w.mirrorCertificate()...)
			}
			m := w.serveMirror(flags...)
			client := m.client(tool, c.settings)
			client.env = append(client.env, "SSL_CERT_FILE="+w.root+"/cert.pem")
			if tool != "go" {
				client.env = client.env[:len(client.env)-1]
			}
			client.write("package.json", "{}")
			client.host("sh", "-ec", c.install+"; "+c.inner, "sh", "outer").ok().prints("inner@")
			for name, reason := range map[string]string{"young": "min_age", "evil": "MAL-1", "acme-own": "confusion"} {
				refused := client.host("sh", "-ec", "exec 2>&1; "+c.install, "sh", name).fails()
				// Some tools wrap their lines anywhere.
				refused.stdout = strings.Join(strings.Fields(refused.stdout), "")
				refused.prints(reason)
			}
			w.neverAsked(w.public, "acme-own")
			m.stop().ok().prints(`"purl":"pkg:` + c.kind + "/" + c.prefix + "outer@")
		})
	}
}

func TestAdmittingKeepsToItsBounds(t *testing.T) {
	w := newWorld(t)
	private := w.registry()
	private.Publish(pkg{Name: "ok-own"})
	for _, name := range []string{"ok-left", "ok-right", "ok-gone", "ok-own", "ok-owned-elsewhere", "other"} {
		w.publish(name)
	}
	const rules = "approval {\n admit = [\"pkg:npm/ok-*\"]\n}\nsource \"npm\" \"acme\" {\n url = %q\n owns = [\"ok-own*\"]\n}\n"
	w.policy(rules, private.URL)
	left := mirrorTarball("ok-left")

	// Without the flag and without a queue, the scope means nothing.
	w.serveMirror(w.admitting("--all")[1:]...).ask(left, mirrorBearer).exits(403).prints("no approved manifest pins it")
	flags := w.admitting("--anonymous", "--queue", w.root+"/queue")
	m := w.serveMirror(flags...)
	for _, path := range []string{"/npm/ok-left", left} {
		m.ask(path).exits(403).never("queue")
		m.ask(path, readerBearer).exits(403).never("queue")
	}
	m.ask("/queue/").exits(401)
	m.ask("/queue/", readerBearer).exits(403)
	w.neverAsked(w.public, "ok-left")
	w.absent(w.root + "/queue")

	id := m.ask(left, askerBearer).prints("scope admit").queuedAs()
	m.ask("/queue/", askerBearer).exits(200).prints(id)
	m.ask(mirrorTarball("other"), mirrorBearer).prints("admit does not match it").queuedAs()
	m.ask(left, readerBearer).exits(403)
	m.ask(left, mirrorBearer).exits(200)
	m.ask(left).exits(200)

	// A version that would have to wait does not displace the approved one.
	w.public.Publish(pkg{Name: "ok-left", Version: "1.1.0"})
	m.ask("/npm/ok-left", askerBearer, "User-Agent: npm/11").exits(200).prints(`"latest":"1.0.0"`, `"1.1.0"`, "not approved yet")
	m.ask("/npm/ok-left", mirrorBearer, "User-Agent: npm/11").exits(200).prints(`"latest":"1.1.0"`, `"1.0.0"`).never("not approved yet")
	m.ask("/npm/ok-left", readerBearer).exits(200).never("1.1.0")

	m.ask(mirrorTarball("ok-own"), mirrorBearer).exits(200)
	m.ask(mirrorTarball("ok-own")).exits(401)
	m.ask(mirrorTarball("ok-owned-elsewhere"), mirrorBearer).exits(403).prints("confusion")
	w.neverAsked(w.public, "ok-own")

	// Neither a package nor its approval comes back once it is revoked.
	m.ask(mirrorTarball("ok-right"), mirrorBearer).exits(200)
	m.ask(mirrorTarball("ok-gone"), mirrorBearer).exits(200)
	w.pg("revoke", "pkg:npm/ok-right@1.0.0").ok()
	w.pg("revoke", w.releaseDigest("pkg:npm/ok-gone@1.0.0")).ok()
	m.comesTo(403, mirrorTarball("ok-gone"), readerBearer)
	m.ask(mirrorTarball("ok-right"), mirrorBearer).exits(403).prints("was revoked")
	m.ask(mirrorTarball("ok-gone"), mirrorBearer).exits(403).prints("was revoked")
	m.stop().ok()

	w.serveMirror(flags...).ask(left, readerBearer).exits(200)

	// On a mirror for this machine alone, a client without a token may ask, but not for what is private.
	private.Publish(pkg{Name: "ok-own-too"})
	local := w.serveMirror("--admit", "--queue", w.root+"/queue")
	local.ask(mirrorTarball("ok-own-too")).exits(403).prints("without a token")
	local.ask("/npm/ok-own-too").exits(403)
	w.neverAsked(private, "ok-own-too")
	local.ask("/npm/ok-left/-/ok-left-1.1.0.tgz").queuedAs()
}

// releaseDigest returns the digest of the manifest that a mirror has published for a purl.
func (w *world) releaseDigest(purl string) string {
	files := w.glob(w.state + "/trust/repository/targets/manifests/*" + approve.ReleaseKey(purl) + ".jsonl")
	line, _, _ := strings.Cut(w.read(files[0]), "\n")
	return string(manifest.Sum([]byte(line + "\n")))
}

func TestAdmittingBelowTheThresholdQueues(t *testing.T) {
	w := newWorld(t)
	keeper := w.colleague("keeper")
	ada := w.colleague("ada")
	bo := w.colleague("bo")
	// The mirror has two approvers' keys within reach, and still counts as one.
	w.pg("trust", "init", w.root+"/trust", "--threshold", "2", "--approver", w.newKey("mirror"), "--approver", w.newKey("spare"),
		"--approver", ada.newKey("ada"), "--approver", bo.newKey("bo")).ok()
	w.policy("approval {\n admit = [\"pkg:npm/*\"]\n}\nqueue {\n location = %q\n}\n", w.root+"/queue")
	for _, person := range []*world{keeper, ada, bo} {
		person.pg("trust", "follow", w.root+"/trust", "--root", w.firstRoot()).ok()
	}
	w.publish("left")
	w.publish("right")

	m := w.serveMirror(w.admitting()...)
	id := m.ask(mirrorTarball("left"), mirrorBearer).prints("the mirror has signed it", "1 more signature").queuedAs()
	m.ask(mirrorTarball("left"), mirrorBearer).exits(403).prints(id)
	ada.pg("trust", "sign", "--yes", id).ok().says("needs somebody who can publish")
	m.comesTo(200, mirrorTarball("left"), readerBearer)

	// A mirror with no key and no --admit still passes a request on.
	id = keeper.serveMirror(w.admitting()[1:]...).ask(mirrorTarball("right"), mirrorBearer).prints("approves nothing").queuedAs()
	ada.pg("trust", "sign", "--yes", id).ok().says("1 more approver")
	bo.pg("trust", "sign", "--yes", id).ok().says("needs somebody who can publish")
	m.comesTo(200, mirrorTarball("right"), readerBearer)
}

// admittingReplicas returns two machines that follow one repository with the same keys, and their flags.
func admittingReplicas(w *world, approval string) (machines []*world, flags []string) {
	w.pg("trust", "init", w.root+"/trust").ok()
	w.policy("approval {\n admit = [\"pkg:npm/*\"]\n%s\n}\n", approval)
	for _, name := range []string{"one", "two"} {
		machine := replicaMachine(w, name, "PROVGATE_KEYS="+w.state+"/keys/approver.key,"+w.state+"/keys/online.key")
		machine.pg("trust", "follow", w.root+"/trust", "--root", w.firstRoot()).ok()
		machines = append(machines, machine)
	}
	return machines, w.admitting("--store", w.root+"/store")
}

func TestAdmittingReplicasFetchAndApproveOnce(t *testing.T) {
	w := newWorld(t)
	machines, flags := admittingReplicas(w, "")
	replicas := []*servedMirror{machines[0].serveMirror(flags...), machines[1].serveMirror(flags...)}
	sum := func(series string) int { return replicas[0].count(series) + replicas[1].count(series) }
	atOnce := func(count int, ask func(i int) result) {
		answers := make([]result, count)
		var clients sync.WaitGroup
		for i := range count {
			clients.Go(func() { answers[i] = ask(i) })
		}
		clients.Wait()
		for _, answer := range answers {
			answer.exits(200)
		}
	}
	// The source holds its answers back until all the clients are waiting.
	var fetches atomic.Int32
	holdFor := func(clients int) {
		var released atomic.Bool
		w.public.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			for strings.HasSuffix(r.URL.Path, ".tgz") && !released.Load() && r.Context().Err() == nil {
				if sum("provgate_requests_in_flight") >= clients {
					released.Store(true)
				}
				time.Sleep(10 * time.Millisecond)
			}
			if strings.HasSuffix(r.URL.Path, ".tgz") {
				fetches.Add(1)
			}
			return false
		})
	}

	w.publish("left")
	holdFor(50)
	atOnce(50, func(i int) result { return replicas[i%2].ask(mirrorTarball("left"), mirrorBearer) })
	if approvals := w.glob(w.root + "/trust/targets/manifests/*"); fetches.Load() != 1 || len(approvals) != 1 || sum(admittedSeries) != 1 {
		t.Fatalf("%d fetches, %d admissions and the approvals %v; want one of each", fetches.Load(), sum(admittedSeries), approvals)
	}

	const many = 30
	for i := range many {
		w.publish(fmt.Sprint("part", i))
	}
	holdFor(many)
	atOnce(many, func(i int) result { return replicas[0].ask(mirrorTarball(fmt.Sprint("part", i)), mirrorBearer) })
	if commits := sum(`provgate_admitting_commits_total{result="published"}`); commits > many/2 {
		t.Errorf("%d commits for %d packages", commits, many+1)
	}

	// A replica dies with the lease in its hand.
	w.publish("orphan")
	arrived := make(chan struct{})
	var first atomic.Bool
	w.public.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if first.CompareAndSwap(false, true) {
			close(arrived)
			<-r.Context().Done()
		}
		return false
	})
	go replicas[0].ask(mirrorTarball("orphan"), mirrorBearer)
	<-arrived
	w.check(replicas[0].cmd.Process.Kill())
	replicas[1].ask(mirrorTarball("orphan"), mirrorBearer).exits(200)
}

func TestAdmittingReplicasShareFirstSeenTimes(t *testing.T) {
	w := newWorld(t)
	w.public.HideTimes()
	w.publish("undated")
	machines, flags := admittingReplicas(w, `min_age = "24h"`)
	ask := func(machine *world) {
		m := machine.serveMirror(flags...)
		m.ask(mirrorTarball("undated"), mirrorBearer).exits(403).prints("as old as when it was first seen")
		m.stop()
	}
	ask(machines[0])
	note := w.glob(w.root + "/store/mirror/seen.v1/*/*")[0]
	first := w.read(note)
	ask(machines[1])
	if w.read(note) != first {
		t.Errorf("the second replica started the clock again: %s, after %s", w.read(note), first)
	}
	// Whoever can write to the store cannot make a package older.
	w.write(note, regexp.MustCompile(`"time":"\d+`).ReplaceAllString(first, `"time":"2020`))
	ask(machines[1])
}

func TestMirrorLosesOnlyTheRevokedPackage(t *testing.T) {
	w := newWorld(t)
	w.policy("approval {\n reuse = \"packages\"\n}\n")
	w.mirrorApproves(w.publish("left"), w.publish("right"))
	m := w.serveMirror("--all")
	m.ask(mirrorTarball("left")).exits(200)
	w.pg("revoke", "pkg:npm/left@1.0.0").ok()
	m.comesTo(403, mirrorTarball("left")).prints("was revoked")
	m.ask("/npm/left").exits(403)
	m.ask(mirrorTarball("right")).exits(200)
	w.policy("approval {\n reuse = \"lockfile\"\n}\n")
	m.comesTo(403, mirrorTarball("right")).prints("was revoked")
}
