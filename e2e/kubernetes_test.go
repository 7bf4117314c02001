//go:build linux

package e2e

import (
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

func TestAPIServerAdmitsOnlyWhatThePolicyAccepts(t *testing.T) {
	s := newShipyard(t)
	enforcing, auditing := "127.0.0.1:"+freePort(s.world), "127.0.0.1:"+freePort(s.world)
	c := s.startCluster(enforcing, auditing)
	s.demand(s.keyLine("ci"))
	good, doomed := s.signed("acme/app:1", twoPlatforms()), s.signed("acme/app:2", uniqueImage())
	unsigned, base := s.push("acme/app:3", uniqueImage()), s.push("base/os:1", uniqueImage())
	s.pg("allow", "unsigned:"+base.ref).ok()
	flags := slices.Concat(s.mirrorTokens(), s.mirrorCertificate())
	m := s.serveMirror(slices.Concat(flags, []string{"--listen", enforcing})...)
	audit := s.serveMirror(slices.Concat(flags, []string{"--listen", auditing, "--admission-audit"})...)
	create := func(image string) result { return c.ask("POST", podsPath, podOf(image)) }
	tryOut := func(image string) result { return c.ask("POST", podsPath+"?dryRun=All", podOf(image)) }
	everywhere := func(image string, want func(result)) {
		for _, w := range workloadsOf(image, base.pinned) {
			want(c.ask("POST", w.path, w.object))
		}
	}
	debug := func(name, image string) result {
		return c.ask("PATCH", podsPath+"/old/ephemeralcontainers", JSON{"spec": JSON{"ephemeralContainers": containersOf(name, image)}})
	}
	s.eventually("the API server", func() bool { return c.ask("GET", "/readyz", nil).status == 200 && tryOut("any").status == 201 })
	old := podOf(doomed.ref)
	old["metadata"] = JSON{"name": "old", "finalizers": []string{"acme.test/a", "acme.test/b"}}
	c.ask("POST", podsPath, old).exits(201)

	// An audit changes nothing, and denies nothing.
	c.install(audit)
	s.eventually("the audit", func() bool { return strings.Contains(tryOut(unsigned.ref).stderr, "would deny") })
	everywhere(unsigned.ref, func(r result) { r.exits(201).says("provgate would deny this: refused "+unsigned.pinned, whyUnsigned) })
	create(good.ref).exits(201).never("would deny", good.Digest())
	s.eventually("the audit's log", func() bool { return strings.Contains(s.read(s.root+"/cluster/audit.log"), `/would-deny":"refused`) })

	c.install(m)
	s.eventually("both webhooks", func() bool {
		pin := tryOut(good.ref)
		return strings.Contains(pin.stdout, good.Digest()) && pin.status == 201 && strings.Contains(s.read(m.log+".out"), `"path":"/admission",`)
	})
	audit.stop().ok().prints("admitted for the audit: CronJob default/")
	everywhere(good.ref, func(r result) {
		r.exits(201).prints(`"` + good.ref + "@" + good.Digest() + `"`).never(`"` + good.ref + `"`)
	})
	everywhere(unsigned.ref, func(r result) {
		r.exits(403).prints("refused "+unsigned.pinned, whyUnsigned, "provgate allow unsigned:")
	})
	debug("bad", unsigned.ref).exits(403).prints(whyUnsigned)
	debug("good", good.ref).exits(200).prints(good.ref+"@"+good.Digest(), `"`+doomed.ref+`"`)
	create(good.ref + "@" + good.Children[0].Digest()).exits(201)
	create(good.name + ":absent").exits(503).prints("could not check").never("refused")
	c.ask("POST", "/api/v1/namespaces/kube-system/pods", podOf(unsigned.ref)).exits(201)

	// A Deployment from before must find its template in its ReplicaSet. A pod is pinned whoever owns it.
	owned := func(w workload) result {
		w.object["metadata"].(JSON)["ownerReferences"] = []JSON{{"apiVersion": "apps/v1", "kind": "Deployment", "name": "app", "uid": "1", "controller": true}}
		return c.ask("POST", w.path, w.object)
	}
	owned(workloadsOf(good.ref, "")["ReplicaSet"]).exits(201).never(good.Digest())
	owned(workloadsOf(unsigned.ref, "")["ReplicaSet"]).exits(403)
	owned(workloadsOf(good.ref, "")["Pod"]).exits(201).prints(good.Digest())

	create(doomed.pinned).exits(201)
	s.pg("revoke", doomed.pinned).ok()
	s.eventually("the revocation", func() bool { return tryOut(doomed.pinned).status == 403 })
	everywhere(doomed.ref, func(r result) { r.exits(403).prints("was revoked") })
	debug("same", doomed.ref).exits(403).prints("was revoked")
	c.ask("PATCH", podsPath+"/old", JSON{"spec": JSON{"activeDeadlineSeconds": 600}}).exits(200)
	c.ask("PATCH", podsPath+"/old", JSON{"spec": JSON{"containers": containersOf("app", unsigned.ref)}}).exits(403)

	// The validating webhook stands by itself, in the same places.
	c.kubectl("delete", "mutatingwebhookconfiguration", "provgate").ok()
	s.eventually("the end of pinning", func() bool { return tryOut(good.ref).status == 403 })
	everywhere(good.ref, func(r result) { r.exits(403).prints("a tag can move", good.ref+"@"+good.Digest()) })
	everywhere(good.pinned, func(r result) { r.exits(201) })
	everywhere(doomed.pinned, func(r result) { r.exits(403).prints("was revoked") })
	debug("bad", unsigned.pinned).exits(403).prints(whyUnsigned)

	// Without provgate nothing new starts but provgate, and a pod can still go.
	m.stop().ok()
	create(good.pinned).exits(500).prints("failed calling webhook")
	deployment, err := os.ReadFile("../deploy/kubernetes.yaml")
	s.check(err)
	s.write("kubernetes.yaml", string(deployment))
	c.kubectl("apply", "-f", "kubernetes.yaml").ok().never("Warning")
	c.ask("DELETE", podsPath+"/old", JSON{}).exits(200)
	c.ask("PATCH", podsPath+"/old", JSON{"metadata": JSON{"finalizers": nil}}).exits(200)
	c.ask("GET", podsPath+"/old", nil).exits(404)
}

// post returns the body as the output.
func (m *servedMirror) post(path, token, body string) result {
	answer := result{w: m.w, args: []string{"", path, body[:min(len(body), 500)]}}
	request, _ := http.NewRequest(http.MethodPost, m.url+path, strings.NewReader(body))
	request.Header.Set("Authorization", token)
	request.Header.Set("Expect", "100-continue") // or an early answer may be lost
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		answer.stderr = err.Error()
		return answer
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	answer.stdout, answer.status = string(content), response.StatusCode
	return answer
}

func reviewOf(object, old JSON) string {
	return reg.Encode(JSON{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"request": JSON{"uid": "1", "kind": JSON{"kind": "Pod"}, "object": object, "oldObject": old}})
}

func (m *servedMirror) review(path, token, image string) result {
	return m.post(path, token, reviewOf(podOf(image), nil))
}

const admits, denies = `"allowed":true`, `"allowed":false`

func TestAdmissionVerifiesOnceAndFollowsTheTrustRepository(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	app, slow := s.signed("acme/app:1", uniqueImage()), s.signed("acme/slow:1", uniqueImage())
	m := s.serveMirror()
	s.images.Requests()
	answers := make([]result, 50)
	var crowd sync.WaitGroup
	for i := range answers {
		crowd.Go(func() { answers[i] = m.review("/admission", "", app.pinned) })
	}
	crowd.Wait()
	for _, answer := range answers {
		answer.exits(200).prints(admits)
	}
	m.review("/admission/pin", "", app.ref).prints(admits, "JSONPatch")
	if asked := strings.Join(s.images.Requests(), "\n"); strings.Count(asked, app.Tag(".sig")) != 1 {
		t.Fatalf("want one look at its signature, got:\n%s", asked)
	}

	answer := make(chan struct{})
	release := sync.OnceFunc(func() { close(answer) })
	defer release()
	s.images.Intercept(func(http.ResponseWriter, *http.Request) bool { <-answer; return false })
	m.review("/admission?timeout=1s", "", slow.pinned).prints(denies, `"code":503`, "could not check", "in time")
	m.review("/admission", "", app.pinned).prints(admits)
	release()
	m.review("/admission", "", slow.pinned).prints(admits)

	m.ask("/admission").exits(405)
	m.post("/admission", "", "{}").exits(400)
	m.post("/admission", "", strings.Repeat(" ", 8<<20)).exits(413)
	m.review("/admission", "", "docker://"+app.pinned).prints(denies, "no image reference")

	file := strings.TrimSpace(s.host("find", s.state, "-path", "*/metadata/timestamp.json").ok().stdout)
	signed := s.read(file)
	s.check(os.Chmod(file, 0o644))
	s.write(file, strings.Replace(signed, `"expires":`, `"altered":1,"expires":`, 1))
	m.comesTo(503, "/readyz")
	m.review("/admission", "", app.pinned).prints(denies, "could not check", "the trust repository").never(s.state)
	m.post("/admission", "", reviewOf(podOf(app.ref), podOf(app.ref))).prints(admits)
	m.post("/admission", "", reviewOf(nil, podOf(app.ref))).prints(admits)
	s.write(file, signed)
	m.comesTo(200, "/readyz")
	m.review("/admission", "", app.pinned).prints(admits)

	s.demand(s.keyLine("other"))
	s.eventually("the other key", func() bool { return strings.Contains(m.review("/admission", "", app.pinned).stdout, whyOtherKey) })
}

func TestAdmissionContactsOnlyNamedRegistriesAndKeepsPrivateOnesPrivate(t *testing.T) {
	s := newShipyard(t)
	elsewhere := reg.NewImages()
	t.Cleanup(elsewhere.Close)
	s.policy("%s\nimage \"*\" {\n%s\n}", s.block("acme/*", s.keyLine("ci")), s.keyLine("ci"))
	app, unsigned := s.signed("acme/app:1", uniqueImage()), s.push("acme/app:2", uniqueImage())
	s.lockRegistry()
	s.dockerLogin(registryPassword)
	s.serveMirror(s.mirrorTokens()...).review("/admission", "", app.pinned).exits(401)

	m := s.serveMirror(append(s.mirrorTokens(), "--anonymous")...)
	m.review("/admission/pin", mirrorToken, elsewhere.Host+"/acme/app:1").prints(denies, "no image block names the registry")
	if asked := elsewhere.Requests(); len(asked) > 0 {
		t.Fatalf("the other registry was asked for %q", asked)
	}
	m.review("/admission/pin", mirrorToken, app.ref).prints(admits, "JSONPatch")
	m.review("/admission", mirrorToken, unsigned.pinned).prints(denies, whyUnsigned)
	m.review("/admission", "", app.pinned).prints(admits)
	for _, path := range []string{"/admission", "/admission/pin"} {
		for _, image := range []string{app.ref, app.name + ":absent", unsigned.pinned, app.name + "-absent@" + app.Digest()} {
			m.review(path, "", image).prints(denies, `"code":403`, "only provgate's log says why").never(whyUnsigned, app.ref+"@", "JSONPatch")
		}
	}
	m.ask("/").exits(200).never(unsigned.Digest())
}
