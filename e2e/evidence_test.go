//go:build linux

package e2e

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/git-pkgs/purl"

	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testsigstore"
)

const acme = "https://git.acme.test/acme/left"

// A notary makes the public registry sign and attest what it is given.
type notary struct {
	*world
	authority *testsigstore.Authority
	files     sync.Map // served beside the packages, by path
}

func (w *world) notary() *notary {
	n := &notary{world: w, authority: testsigstore.New()}
	w.public.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		content, found := n.files.Load(r.URL.Path)
		if found {
			rw.Write(content.([]byte))
		}
		return found
	})
	n.write(w.root+"/trusted_root.json", string(n.authority.TrustedRoot()))
	n.write(w.root+"/keys.json", string(n.authority.RegistryKeys(time.Time{})))
	return n
}

// trust signs a policy that has the notary's roots, and more.
func (n *notary) trust(more string) *notary {
	n.Helper()
	n.policy("sigstore {\ntrusted_root = file(\"trusted_root.json\")\nregistry_keys = file(\"keys.json\")\n}\n%s", more)
	return n
}

// release publishes a signed package. With a repository it has provenance, which changes may spoil.
func (n *notary) release(name, version, repository string, changes ...func(*testsigstore.Build)) *pkg {
	p := n.public.Publish(pkg{Name: name, Version: version})
	dist := JSON{"signatures": n.authority.RegistrySignatures(name + "@" + version + ":" + p.Integrity)}
	if repository != "" {
		build := testsigstore.Build{
			Subject: "pkg:npm/" + strings.Replace(name, "@", "%40", 1) + "@" + version, Digest: map[string]string{"sha512": fmt.Sprintf("%x", sha512.Sum512(p.Tarball))},
			PredicateType: testsigstore.Provenance, Repository: repository,
			Predicate: JSON{"buildDefinition": JSON{"externalParameters": JSON{"workflow": JSON{"repository": repository}}}},
		}
		for _, change := range changes {
			change(&build)
		}
		dist["attestations"] = JSON{"url": "https://elsewhere.test/never-asked"}
		n.files.Store("/-/npm/v1/attestations/"+name+"@"+version,
			[]byte(reg.Encode(JSON{"attestations": []JSON{{"predicateType": testsigstore.Provenance, "bundle": n.authority.Attest(build)}}})))
	}
	return n.public.Publish(pkg{Name: name, Version: version, Dist: dist})
}

func TestEvidenceIsVerifiedAndNeverOverstated(t *testing.T) {
	n := newWorld(t).notary().trust("")
	claimed := n.public.Publish(pkg{Name: "claimed", Dist: JSON{"attestations": JSON{}, "signatures": []JSON{{"keyid": "SHA256:other", "sig": "AAAA"}}}})
	n.lock(n.release("@acme/left", "1.0.0", acme), n.release("signed", "1.0.0", ""), claimed)
	n.pg("approve", "--yes").ok().says("3 pinned, 2 signed by the registry, 1 attested")
	n.pg("why", "@acme/left").ok().prints("pinned, registry, attested", "SHA256:test", "repository "+acme, "workflow   "+acme+"/release.yml", "sha512:", "by ed25519:", "needed by  app")
	n.pg("why", "claimed").ok().prints("evidence   pinned\n")
}

func TestWrongEvidenceRefuses(t *testing.T) {
	t.Parallel()
	spoil := func(change func(*testsigstore.Build)) func(*notary) *pkg {
		return func(n *notary) *pkg { return n.release("left", "1.0.0", acme, change) }
	}
	for reason, publish := range map[string]func(*notary) *pkg{
		"it is for pkg:npm/other":   spoil(func(b *testsigstore.Build) { b.Subject = "pkg:npm/other@1.0.0" }),
		"does not match any digest": spoil(func(b *testsigstore.Build) { b.Digest["sha512"] = strings.Repeat("0", 128) }),
		"what is signed is":         spoil(func(b *testsigstore.Build) { b.PredicateType = "https://acme.test/review" }),
		"but its certificate":       spoil(func(b *testsigstore.Build) { b.Repository = "https://git.acme.test/mallory/left" }),
		"not enough verified log entries": func(n *notary) *pkg {
			registry := n.authority
			n.authority = testsigstore.New()
			p := n.release("left", "1.0.0", acme)
			return n.public.Publish(pkg{Name: "left", Dist: JSON{"attestations": JSON{}, "signatures": registry.RegistrySignatures("left@1.0.0:" + p.Integrity)}})
		},
		"did not sign this name": func(n *notary) *pkg {
			return n.public.Publish(pkg{Name: "left", Dist: JSON{"signatures": n.authority.RegistrySignatures("left@1.0.0:sha512-other")}})
		},
		"before this was published": func(n *notary) *pkg {
			n.write(n.root+"/keys.json", string(n.authority.RegistryKeys(time.Now().AddDate(-1, 0, 0))))
			return n.trust("").release("left", "1.0.0", "")
		},
	} {
		t.Run(reason, func(t *testing.T) {
			n := newWorld(t).notary().trust("")
			n.lock(publish(n))
			n.run("true").refused("left@1.0.0", reason)
		})
	}
}

func TestTightenedPolicyAppliesToEarlierApprovals(t *testing.T) {
	n := newWorld(t).notary().trust("")
	n.lock(n.release("@acme/left", "1.0.0", acme), n.release("signed", "1.0.0", ""))
	n.run("true").ok()
	for rule, reason := range map[string]string{
		`package "pkg:npm/signed" { evidence = ["attested"] }`:                               "requires attested evidence",
		`package "pkg:npm/@acme/*" { repository = "https://git.acme.test/other/*" }`:         "it was built from " + acme,
		`package "pkg:npm/@acme/*" { builder = "https://git.acme.test/builders/*" }`:         "it was signed by " + acme,
		`approval { min_age = "60d" }`:                                                       "min_age is 60d",
		"source \"npm\" \"acme\" {\nurl = \"https://npm.acme.test\"\nowns = [\"signed\"]\n}": `source "acme"`,
	} {
		n.trust(rule).pg("run", "--offline", "--", "true").refused(reason)
	}
	n.trust("package \"pkg:npm/@acme/*\" {\nevidence = [\"attested\"]\nrepository = \"https://git.acme.test/acme/*\"\nbuilder = \"" + acme + "/release.yml\"\n}")
	n.pg("run", "--offline", "--", "true").ok()
}

func TestRootsComeThroughSigstoresTUFWhenFirstNeeded(t *testing.T) {
	n := newWorld(t).notary()
	repository := testsigstore.NewTUF()
	public, _ := url.Parse(purl.DefaultRegistry("npm"))
	publish := func() {
		targets := map[string][]byte{"trusted_root.json": n.authority.TrustedRoot(), public.Host + "/keys.json": n.authority.RegistryKeys(time.Time{})}
		for path, content := range repository.Publish(targets) {
			n.files.Store("/tuf"+path, content)
		}
	}
	n.write(n.root+"/root.json", string(repository.Publish(nil)["/1.root.json"]))
	n.policy("sigstore {\ntuf_url = %q\ntuf_root = file(\"root.json\")\n}", n.public.URL+"/tuf")

	n.lock(n.publish("plain"))
	n.run("true").ok()
	n.neverAsked(n.public, "/tuf")
	n.lock(n.release("left", "1.0.0", acme))
	n.run("true").exits(125).says("cannot check its evidence", "sigstore { registry_keys")
	publish()
	n.run("true").ok().says("1 attested")

	// They are now in the trust repository, until something does not verify under them.
	n.public.Requests()
	n.lock(n.release("left", "1.1.0", acme))
	n.run("true").ok().says("1 attested")
	n.neverAsked(n.public, "/tuf")
	n.authority = testsigstore.New()
	publish()
	n.lock(n.release("left", "1.2.0", acme))
	n.run("true").ok().says("1 attested")
}

// writeAttestedTool writes the file tool with its bundle, and the file other, which nobody has signed.
func (n *notary) writeAttestedTool() testsigstore.Build {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte("a tool")))
	build := testsigstore.Build{Subject: "tool", Digest: map[string]string{"sha256": digest}, PredicateType: testsigstore.Provenance, Predicate: JSON{}, Repository: acme}
	n.write("tool", "a tool")
	n.write("other", "another tool")
	n.write("tool.sigstore.json", string(n.authority.Attest(build)))
	return build
}

func TestVerifyChecksAFileAgainstItsSigner(t *testing.T) {
	n := newWorld(t).notary().trust("")
	build := n.writeAttestedTool()
	digest := build.Digest["sha256"]
	verify := func(subject string, flags ...string) result {
		return n.pg(append([]string{"verify", "--offline", subject, "--issuer", testsigstore.Issuer}, flags...)...)
	}
	verify("tool", "--identity", build.Identity()).ok().prints("verified tool", acme, testsigstore.Provenance)
	verify("sha256:"+digest, "--bundle", "tool.sigstore.json", "--repository", "https://git.acme.test/acme/*").ok()
	verify("tool", "--identity", "someone@acme.test").refused("its identity is")
	verify("tool", "--repository", acme, "--issuer", "https://other.test").refused("its issuer is")
	verify("tool", "--repository", acme, "--predicate-type", "https://acme.test/review").refused("its predicate type is")
	verify("other", "--repository", acme, "--bundle", "tool.sigstore.json").refused("do not match")
	verify("other", "--repository", acme).refused("no signature beside it")
	verify("tool").exits(2)

	envelope, key := build.SignWithKey()
	_, otherKey := build.SignWithKey()
	n.write("tool.dsse", string(envelope))
	n.write("key.pub", string(key))
	n.write("other.pub", string(otherKey))
	n.pg("verify", "tool", "--bundle", "tool.dsse", "--key", "key.pub").ok()
	n.pg("verify", "tool", "--bundle", "tool.dsse", "--key", "other.pub").refused("that key did not make it")
	n.pg("verify", "other", "--bundle", "tool.dsse", "--key", "key.pub").refused("about other artifacts")
	verify("tool", "--bundle", "tool.dsse", "--repository", acme).exits(125).says("no log entry")
}

func TestWhyAndSBOMFollowTheGraph(t *testing.T) {
	w := newWorld(t)
	deep := w.publish("deep")
	top := w.public.Publish(pkg{Name: "top", Fields: JSON{"dependencies": JSON{"deep": "1"}}})
	w.lockWith(nil, JSON{"node_modules/deep": deep.Locked()}, top)
	w.pg("sbom").refused("not approved")
	w.pg("approve", "--yes").ok()
	w.pg("why", "deep@1.0.0").ok().prints("needed by  top@1.0.0", "app > top@1.0.0 > deep@1.0.0", "source     "+w.public.URL)
	w.pg("why", "absent").refused("no approved manifest")

	var bom struct {
		BomFormat  string
		Components []struct {
			Purl   string
			Hashes []struct{ Content string }
		}
		Dependencies json.RawMessage
	}
	w.pg("sbom").ok().decode(&bom)
	graph := strings.Join(strings.Fields(string(bom.Dependencies)), "")
	if bom.BomFormat != "CycloneDX" || bom.Components[0].Purl != "pkg:npm/deep@1.0.0" || bom.Components[0].Hashes[0].Content != fmt.Sprintf("%x", sha512.Sum512(deep.Tarball)) ||
		!strings.Contains(graph, `{"ref":"pkg:npm/top@1.0.0","dependsOn":["pkg:npm/deep@1.0.0"]}`) {
		t.Fatalf("%+v", bom)
	}
}
