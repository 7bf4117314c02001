//go:build linux

package e2e

import (
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testsigstore"
)

// These servers have the habits of real private registries. The native client goes first, to show that each is fair.

// npmInstalls has npm lock and install the names, and keeps only its lockfile.
func (w *world) npmInstalls(names ...string) {
	w.Helper()
	testenv.Need(w.T, "npm")
	w.write("package.json", `{"name": "app", "version": "1.0.0"}`)
	w.host("sh", "-ec", "npm install "+strings.Join(names, " ")+"; rm -rf node_modules ~/.npm").ok()
}

// undatedWheel publishes a wheel whose index page has no upload time. Its file has a Last-Modified.
func (w *world) undatedWheel(p release) *release {
	wheel := w.public.Wheel(p)
	page := reg.Simple + "/" + p.Name + "/"
	w.public.Put(page, regexp.MustCompile(`data-\S+='[^']*'`).ReplaceAll(w.public.Get(page), nil))
	return wheel
}

func TestLastModifiedDatesAFileThatItsIndexDoesNot(t *testing.T) {
	w := pythonWorld(t)
	const year = 365 * 24 * time.Hour
	w.write("requirements.txt", hashed(w.undatedWheel(release{Name: "left", Age: year})))
	w.host("/usr/bin/pip", "download", "-q", "-d", "../native", "-r", "requirements.txt").ok()
	w.python("import left").ok()
	w.pg("why", "left").ok().prints("modified   " + time.Now().Add(-year).UTC().Format("2006-01"))

	w.write("requirements.txt", hashed(w.undatedWheel(release{Name: "fresh", Age: 2 * time.Hour})))
	w.python("").refused("fresh@1.0.0: its file was last modified 2h ago, and min_age is 24h")
	// A server that has lost a file's date makes one up.
	w.write("requirements.txt", hashed(w.undatedWheel(release{Name: "ancient", Age: 45 * year})))
	w.python("").refused("it gives no dates")
}

func TestPolicyCanIgnoreLastModified(t *testing.T) {
	w := pythonWorld(t)
	w.write("requirements.txt", hashed(w.undatedWheel(release{Name: "left"})))
	w.python("import left").ok()
	w.policy("approval { ignore_last_modified = true }")
	w.pg("run", "--", "true").refused("Last-Modified header, which the policy ignores")
	w.pg("approve", "--yes").refused("it gives no dates")
}

func TestLastModifiedNeverOverrulesTheIndex(t *testing.T) {
	w := newWorld(t)
	w.public.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool {
		rw.Header().Set("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
		return false
	})
	w.lock(w.public.Publish(pkg{Name: "left", Age: time.Hour}))
	w.run("true").refused("it was published 1h ago")
	w.public.HideTimes()
	w.run("true").ok()
}

func TestSourceWithNoDatesIsRefusedOnceWithOneGrant(t *testing.T) {
	w := newWorld(t)
	w.public.HideTimes()
	// Some proxies give the time of the request.
	w.public.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "proxied") {
			rw.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		}
		return false
	})
	for _, name := range []string{"left", "right", "proxied"} {
		w.publish(name)
	}
	w.npmInstalls("left", "right", "proxied")
	refusal := w.run("true").refused("packages of " + w.public.URL + ": it gives no dates").never("young:")
	if strings.Count(refusal.stderr, "error:") != 1 {
		refusal.fail("want one refusal")
	}
	refusal.followHint("to allow it")
	w.node("require('left')").ok().prints("left@1.0.0")

	// The grant is for that source, and for what its index does not date.
	other := w.registry()
	other.HideTimes()
	w.npmrc("@acme:registry=" + other.URL)
	w.lock(other.Publish(pkg{Name: "@acme/lib"}))
	w.run("true").refused("packages of " + other.URL)
	dated := w.registry()
	w.npmrc("@acme:registry=" + dated.URL)
	w.pg("allow", "undated:"+dated.URL).ok().says("widened")
	w.lock(dated.Publish(pkg{Name: "@acme/young", Age: time.Hour}))
	w.run("true").refused("it was published 1h ago")
}

// A caching proxy dates a file by its first request, which is the proposer's.
func TestSignerAcceptsFirstSightForAProxysLastModified(t *testing.T) {
	team := newTeam(newWorld(t), overHTTP)
	registry := team.admin.public
	team.admin.policy("approval {\n min_age = \"0s\"\n}\n")
	team.member.refresh().ok()
	registry.HideTimes()
	left := registry.Publish(pkg{Name: "left", Dist: JSON{"integrity": nil}})
	team.admin.lock(left)
	proposals := team.member.pg("approve", "--yes").proposals()
	registry.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool {
		rw.Header().Set("Last-Modified", time.Now().Add(-time.Minute).UTC().Format(http.TimeFormat))
		return false
	})
	team.ada.signsOnlyAsProposed(proposals)
}

// gitLab serves @acme/lib as an instance's endpoint does, and returns a user's settings for it.
func (w *world) gitLab() (settings []string) {
	server := w.registry()
	lib := server.Publish(pkg{Name: "@acme/lib"})
	const index, tarball = "/api/v4/packages/npm/", "/api/v4/projects/7/packages/npm/@acme/lib/-/@acme/lib-1.0.0.tgz"
	server.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.Header.Get("Authorization") != "Bearer hush":
			http.NotFound(rw, r)
		case r.URL.Path == index+"@acme/lib":
			dist := JSON{"shasum": fmt.Sprintf("%x", lib.SHA1()), "tarball": server.URL + tarball}
			versions := JSON{"1.0.0": JSON{"name": lib.Name, "version": "1.0.0", "dist": dist}}
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprint(rw, reg.Encode(JSON{"name": lib.Name, "versions": versions, "dist-tags": JSON{"latest": "1.0.0"}}))
		case r.URL.Path == tarball:
			rw.Header().Set("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
			rw.Write(lib.Tarball)
		default:
			http.NotFound(rw, r)
		}
		return true
	})
	return []string{"@acme:registry=" + server.URL + index, strings.TrimPrefix(server.URL, "http:") + index + ":_authToken=hush"}
}

func TestTarballUnderAnotherPathGetsTheSourcesLogin(t *testing.T) {
	w := newWorld(t)
	w.npmrc(w.gitLab()...)
	w.npmInstalls("@acme/lib")
	w.node("require('@acme/lib')").ok().prints("@acme/lib@1.0.0")
	w.sh("npm ci").ok()
	w.pg("store", "gc", "--unused-for", "0s").ok()
	w.node("require('@acme/lib')").ok().prints("@acme/lib@1.0.0")

	w.env = append(w.env, "PROVGATE_HOME="+w.root+"/second")
	w.host("rm", "package-lock.json").ok()
	w.pg("approve", "--yes", "--", "npm", "install").ok()
	w.node("require('@acme/lib')").ok().prints("@acme/lib@1.0.0")
}

func TestTarballOnAnotherHostTakesAGrantAndGetsNoLogin(t *testing.T) {
	w := newWorld(t)
	files := w.registry()
	var sent atomic.Value
	sent.Store("")
	files.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		sent.Store(r.Header.Get("Authorization"))
		return false
	})
	elsewhere := files.Publish(pkg{Name: "left"})
	w.public.Publish(pkg{Name: "left", Dist: JSON{"tarball": elsewhere.URL}})
	w.public.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		isTarball := strings.HasSuffix(r.URL.Path, ".tgz")
		if isTarball {
			http.NotFound(rw, r)
		}
		return isTarball
	})
	w.npmrc(strings.TrimPrefix(w.public.URL, "http:") + "/:_authToken=hush")
	w.npmInstalls("left")
	files.Requests()
	refusal := w.run("true").refused("files at "+files.URL, "has no copy")
	w.neverAsked(files, "left")
	refusal.followHint("to allow it")
	sent.Store("never asked")
	w.node("require('left')").ok().prints("left@1.0.0")
	if header := sent.Load(); header != "" {
		t.Fatalf("the other host got %q", header)
	}
}

func TestAttestationsThatAProxyWithholdsAreAbsent(t *testing.T) {
	n := newWorld(t).notary().trust("")
	n.lock(n.release("had", "1.0.0", acme))
	n.run("true").ok().says("1 attested")
	n.public.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		_, name, isAttestation := strings.Cut(r.URL.Path, "/attestations/")
		if isAttestation {
			rw.WriteHeader(map[byte]int{'a': 400, 'b': 403, 'c': 405, 'h': 405}[name[0]])
		}
		return isAttestation
	})
	for _, name := range []string{"a", "b", "c"} {
		n.release(name, "1.0.0", acme)
	}
	n.npmInstalls("a", "b", "c")
	n.run("true").ok().says("without the attestations that "+n.public.URL+" lists", "a@1.0.0, b@1.0.0", " 0 attested")
	n.trust(`package "pkg:npm/b" { evidence = ["attested"] }`).run("true").refused("requires attested evidence")
	n.lock(n.release("had", "1.0.1", acme))
	n.run("true").refused("it has no provenance, but had@1.0.0 was built from")
}

func TestWrongPublishAttestationRefuses(t *testing.T) {
	n := newWorld(t).notary().trust("")
	publish := func(version string, signer *testsigstore.Authority, change func(*testsigstore.Build)) result {
		p := n.release("left", version, acme)
		build := testsigstore.Build{
			Subject: "pkg:npm/left@" + version, PredicateType: testsigstore.Publication, Predicate: JSON{},
			Digest: map[string]string{"sha512": fmt.Sprintf("%x", sha512.Sum512(p.Tarball))},
		}
		change(&build)
		path := "/-/npm/v1/attestations/left@" + version
		stored, _ := n.files.Load(path)
		var list struct {
			Attestations []any `json:"attestations"`
		}
		n.check(json.Unmarshal(stored.([]byte), &list))
		list.Attestations = append(list.Attestations, JSON{"predicateType": testsigstore.Publication, "bundle": signer.AttestAsRegistry(build)})
		n.files.Store(path, []byte(reg.Encode(list)))
		n.lock(p)
		return n.run("true")
	}
	unchanged := func(*testsigstore.Build) {}
	publish("1.0.0", n.authority, unchanged).ok().says("1 attested")
	publish("1.0.1", testsigstore.New(), unchanged).refused("key SHA256:test did not sign")
	publish("1.0.2", n.authority, func(b *testsigstore.Build) { b.Subject = "pkg:npm/other@1.0.2" }).refused("it is for pkg:npm/other")
	publish("1.0.3", n.authority, func(b *testsigstore.Build) { b.Digest["sha512"] = strings.Repeat("0", 128) }).refused("other artifacts")
}

func TestVerifyTakesPEP740Files(t *testing.T) {
	n := newWorld(t).notary().trust("")
	n.write("left.whl", "a wheel")
	n.write("other.whl", "another")
	attestation := n.authority.AttestForPyPI(testsigstore.Build{
		Subject: "left.whl", Digest: map[string]string{"sha256": sha256Of([]byte("a wheel"))},
		PredicateType: "https://docs.pypi.org/attestations/publish/v1", Repository: acme,
	})
	n.write("one.json", string(attestation))
	n.write("all.json", reg.Encode(JSON{"version": 1, "attestation_bundles": []JSON{{"attestations": []any{attestation}}}}))
	for _, file := range []string{"one.json", "all.json"} {
		flags := []string{"verify", "--offline", "--bundle", file, "--issuer", testsigstore.Issuer, "--repository", acme}
		n.pg(append(flags, "left.whl")...).ok().prints("verified left.whl")
		n.pg(append(flags, "other.whl")...).refused("do not match")
	}
}

func TestBusyRegistryIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.publish("left")
	busyFor := func(d time.Duration) {
		var first atomic.Int64
		w.public.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool {
			first.CompareAndSwap(0, time.Now().UnixNano())
			busy := time.Since(time.Unix(0, first.Load())) < d
			if busy {
				rw.WriteHeader(http.StatusTooManyRequests)
			}
			return busy
		})
	}
	busyFor(4 * time.Second)
	w.npmInstalls("left")
	busyFor(4 * time.Second)
	w.run("true").ok().says("is busy; waiting to try again")
}
