//go:build linux

package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// advisory returns a record about every version of an npm package, unless affected says otherwise.
func advisory(id, name string, affected JSON) JSON {
	return JSON{
		"id": id, "summary": "Trouble in " + name + "\x1b[2J", "database_specific": JSON{"severity": "MODERATE"},
		"affected": []JSON{reg.Merge(JSON{"package": JSON{"ecosystem": "npm", "name": name}}, affected)},
	}
}

func fixedIn(version string) JSON {
	return JSON{"ranges": []JSON{{"type": "SEMVER", "events": []JSON{{"introduced": "0"}, {"fixed": version}}}}}
}

func (w *world) feed(records ...JSON) {
	w.write(w.root+"/osv/feed.json", reg.Encode(JSON{"vulns": append([]JSON{}, records...)}))
}

// useFeed signs a policy that names a file of records. more goes into its block.
func (w *world) useFeed(more string, records ...JSON) {
	w.Helper()
	w.feed(records...)
	w.policy("advisories {\n osv = %q\n %s\n}\n", w.root+"/osv/feed.json", more)
}

func TestKnownMalwareIsRefusedBeforeItIsFetched(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	known, evil, bundler := w.publish("known"), w.publish("evil"), w.publish("bundler")
	w.publish("hijacked")
	w.public.Publish(pkg{Name: "hijacked", Version: "1.1.0"})
	w.lock(known)
	w.pg("approve", "--yes").ok()
	w.pg("audit").exits(125).says("nothing was checked", "advisories {")
	records := []JSON{
		advisory("MAL-1", "evil", nil), advisory("MAL-2", "known", nil), advisory("MAL-3", "inner", nil),
		advisory("MAL-4", "hijacked", JSON{"versions": []string{"1.1.0"}}),
	}
	w.useFeed("", records...)
	w.lockWith(nil, JSON{"node_modules/bundler/node_modules/inner": JSON{"version": "2.0.0", "inBundle": true}}, known, evil, bundler)
	w.public.Requests()
	w.pg("approve", "--yes").refused("evil@1.0.0: it is known malware (MAL-1", "MAL-2", "bundles inner@2.0.0").never("\x1b")
	w.neverAsked(w.public, ".tgz")

	w.lock()
	w.pg("approve", "--yes", "--", "npm", "install", "hijacked").ok()
	w.host("cat", "package-lock.json").prints("hijacked-1.0.0.tgz")
	w.neverAsked(w.public, "hijacked-1.1.0")
	w.pg("analyze", "--json", "pkg:npm/evil@1.0.0").prints("known malware (MAL-1")

	w.useFeed(`ignore = ["MAL-1"]`, records...)
	w.lock(evil)
	w.run("true").ok()
	w.check(os.Remove(w.root + "/osv/feed.json"))
	w.loads("evil").ok().never("advisories")
	w.lock(bundler)
	w.pg("approve", "--yes").exits(125).says("could not check the advisories")
}

func TestRenewalRevokesOnlyApprovedMalware(t *testing.T) {
	w := newWorld(t)
	private := w.registry()
	w.npmrc("@acme:registry=" + private.URL)
	own, left := private.Publish(pkg{Name: "@acme/own"}), w.publish("left")
	server := httptest.NewServer(http.FileServer(http.Dir(w.root + "/osv")))
	defer server.Close()
	records := []JSON{advisory("MAL-1", "@acme/own", nil), advisory("MAL-2", "unused", nil), advisory("GHSA-1", "left", fixedIn("1.0.1"))}
	w.feed(records...)
	w.check(os.Chtimes(w.root+"/osv/feed.json", time.Time{}, time.Now().Add(-time.Hour)))
	w.policy("advisories {\n osv = %q\n}\n", server.URL+"/feed.json")
	w.lock(own, left)
	w.pg("approve", "--yes").ok()
	w.lock(own, left, w.publish("turned"))
	w.pg("approve", "--yes").ok()
	w.pg("audit").ok().prints("moderate  GHSA-1  fixed in 1.0.1", "app (2 manifests)").never("MAL-", "\x1b")
	w.pg("audit", "--fail-on", "moderate").refused("1 approved package")
	w.pg("audit", "--fail-on", "high").ok()

	w.feed(append(records, advisory("MAL-3", "turned", nil))...)
	w.pg("trust", "renew").ok().says("revoked pkg:npm/turned@1.0.0 (known malware, MAL-3)")
	w.loads("left").refused("revoked", "MAL-3")
	w.pg("trust", "renew").ok().never("revoked")
	var audit struct {
		Audit struct {
			Findings []struct {
				PURL    string
				Revoked bool
			}
		}
	}
	w.pg("audit", "--json").ok().decode(&audit)
	if found := audit.Audit.Findings; len(found) != 2 || found[0].PURL != "pkg:npm/turned@1.0.0" || !found[0].Revoked || found[1].Revoked {
		t.Fatalf("%+v", found)
	}

	// A machine without the approver's settings cannot tell that the source is a private one.
	w.npmrc()
	w.pg("trust", "renew").refused("MAL-1", "is a private registry")
	w.policy("advisories {\n osv = %q\n}\nsource \"npm\" \"acme\" {\n url = %q\n owns = [\"@acme/*\"]\n}\n",
		server.URL+"/feed.json", private.URL)
	w.pg("trust", "renew").ok()
	if listed := w.pg("revoke", "--list").ok(); listed.stdout != "pkg:npm/turned@1.0.0  known malware, MAL-3\n" {
		listed.fail("want one revocation")
	}
}

func TestTeamRevokesMalwareAtRenewal(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	w.useFeed("")
	team.member.refresh().ok()
	w.lock(w.publish("turned"))
	team.approve(team.ada, team.bo)
	w.lock(w.publish("proposed"))
	team.member.pg("approve", "--yes", "--proposal", w.root+"/late.json").says("2 more approvers")
	w.feed(advisory("MAL-1", "turned", nil), advisory("MAL-2", "proposed", nil))
	team.ada.pg("trust", "sign", "--yes", w.root+"/late.json").refused("MAL-2")
	team.member.pg("audit").refused("malware").prints("MAL-1")

	policyKey := w.glob(w.state + "/keys/*policy*.key")[0]
	w.check(os.Rename(policyKey, w.root+"/policy.key"))
	report := w.pg("trust", "renew", "--json").refused("pkg:npm/turned@1.0.0", "still approved for app", "approver's key")
	report.decode(new(any))
	report.says("provgate revoke --reason 'known malware, MAL-1' pkg:npm/turned@1.0.0")
	w.pg("trust", "renew", "--key", w.root+"/policy.key").ok().says("revoked pkg:npm/turned@1.0.0")
	team.member.pg("audit").ok().prints("(revoked)")

	timestamp := w.glob(team.published + "/*/timestamp.json")[0]
	before := w.read(timestamp)
	w.check(os.Remove(w.root + "/osv/feed.json"))
	w.pg("trust", "renew").exits(125).says("the timestamp is renewed, but could not check")
	if w.read(timestamp) == before {
		t.Fatal("the timestamp was not renewed")
	}
}

func TestMirrorAnswersAudits(t *testing.T) {
	testenv.Need(t, "npm")
	testenv.Need(t, "pnpm")
	w := newWorld(t)
	w.lock(w.publish("left"), w.publish("turned"), w.publish("sound"))
	w.pg("approve", "--yes").ok()
	m := w.serveMirror()
	client := m.client("npm", ".npmrc", "package.json")
	client.host("npm", "install", "--audit").ok().never("vulnerabilit", "warn", "checked")
	client.host("npm", "audit").fails().prints("nothing was checked").never("0 vulnerabilities")
	client.host("pnpm", "install", "--lockfile-only").ok()

	w.useFeed("", advisory("GHSA-1", "left", fixedIn("1.0.1")), advisory("MAL-1", "turned", nil), advisory("GHSA-2", "sound", fixedIn("1.0.0")))
	post := func(body string) (int, string) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		io.WriteString(packer, body)
		packer.Close()
		request, _ := http.NewRequest(http.MethodPost, m.url+"/npm/-/npm/v1/security/advisories/bulk", &packed)
		request.Header.Set("Content-Encoding", "gzip")
		response, err := http.DefaultClient.Do(request)
		w.check(err)
		defer response.Body.Close()
		reply, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(reply)
	}
	w.eventually("the mirror to take the policy", func() bool { _, reply := post(`{"secret":["1.0.0"]}`); return reply == "{}" })
	for _, tool := range []string{"npm", "pnpm"} {
		client.host(tool, "audit").exits(1).prints("Malware: Trouble in turned", "1 moderate", "1 critical").never("GHSA-2", "\x1b[2J")
		client.host(tool, "audit", "--json").exits(1).prints(`"<1.0.1"`)
	}
	for body, want := range map[string]int{"[": http.StatusBadRequest, "{}" + strings.Repeat(" ", 9<<20): http.StatusRequestEntityTooLarge} {
		if status, reply := post(body); status != want {
			t.Errorf("%.9q: %d %s", body, status, reply)
		}
	}
	w.neverAsked(w.public, "secret")
}
