//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

const (
	imageSource  = "https://git.acme.test/acme/app"
	imageBuilder = "https://ci.acme.test/builder"
	spdxType     = "https://spdx.dev/Document"
)

func provenanceV1() JSON {
	return JSON{
		"buildDefinition": JSON{
			"buildType":            "https://ci.acme.test/build/v1",
			"externalParameters":   JSON{"workflow": JSON{"repository": imageSource, "ref": "refs/heads/main", "path": "release.yml"}},
			"resolvedDependencies": []JSON{{"uri": "git+" + imageSource + "@refs/heads/main"}},
		},
		"runDetails": JSON{"builder": JSON{"id": imageBuilder}},
	}
}

func provenanceV02() JSON {
	return JSON{
		"buildType": "https://ci.acme.test/build/v1", "builder": JSON{"id": imageBuilder},
		"invocation": JSON{"configSource": JSON{"uri": "git+" + imageSource + "@refs/heads/main"}},
	}
}

func (f cosignFormat) tagEnding() string { return map[cosignFormat]string{legacyFormat: ".sig"}[f] }

func TestImageSignedByCosign(t *testing.T) {
	eachFormat(t, func(t *testing.T, format cosignFormat) {
		s := newDockerShipyard(t)
		s.demand(s.keyLine("ci"))
		app, other := s.push("acme/app:1", uniqueImage()), s.push("acme/app:2", uniqueImage())
		s.verifyImage(app.ref).rejects(whyUnsigned)
		s.cosign("sign", format, "stranger", app)
		s.verifyImage(app.ref).rejects(whyOtherKey)
		s.cosign("sign", format, "ci", app)
		s.images.Requests()
		s.verifyImage(app.ref).pins(app.pinned)
		s.fetched(app.Layers)
		s.verifyImage(app.pinned).pins(app.pinned)

		signatures := s.images.Layers(app.repository, app.Tag(format.tagEnding()))
		if len(signatures) != 2 {
			t.Fatalf("cosign left %d signatures under the tag", len(signatures))
		}
		for _, signature := range signatures {
			s.images.Attach(other.repository, other.Image, signature)
		}
		s.verifyImage(other.ref).rejects(whyOtherImage)
	})
}

func TestImageSignedByCosignAmongTheReferrers(t *testing.T) {
	s := newShipyard(t)
	app := s.push("acme/app:1", uniqueImage())
	s.cosign("sign", bundleFormat, "ci", app)
	if len(s.images.Layers(app.repository, app.Tag(""))) > 0 {
		t.Fatal("cosign used the fallback tag")
	}
	s.verifyImage("--key", s.key("ci"), app.ref).pins(app.pinned)
	s.verifyImage("--key", s.key("stranger"), app.ref).rejects(whyOtherKey)
}

func TestImageThresholdCountsSignersNotSignatures(t *testing.T) {
	s := newDockerShipyard(t)
	s.demand(imageSigner("ci", s.keyLine("ci")), imageSigner("security", s.keyLine("security")), "threshold = 2")
	app := s.signWith("stranger", s.signWith("ci", s.signed("acme/app:1", uniqueImage())))
	s.cosign("sign", bundleFormat, "ci", app)
	s.verifyImage(app.ref).rejects(whyTooFew)

	twice := s.block("acme/*", imageSigner("ci", s.keyLine("ci")), imageSigner("again", s.keyLine("ci")), "threshold = 2")
	s.write(s.root+"/twice.hcl", twice)
	s.pg("policy", "apply", s.root+"/twice.hcl").fails().says("listed twice")

	s.cosign("sign", bundleFormat, "security", app)
	s.verifyImage(app.ref).pins(app.pinned)
}

func TestImageAttestedByCosign(t *testing.T) {
	eachFormat(t, func(t *testing.T, format cosignFormat) {
		s := newDockerShipyard(t)
		app, key := s.push("acme/app:1", uniqueImage()), s.keyLine("ci")
		if format == bundleFormat {
			s.cosignAttests(format, "ci", app, "slsaprovenance1", provenanceV1())
		} else {
			s.cosignAttests(format, "ci", app, "slsaprovenance02", provenanceV02())
		}
		s.demand(key)
		s.verifyImage(app.ref).rejects("only an attestation") // an attestation that nobody demands is no signature
		s.demand(key, "provenance = true", `repository = "https://git.acme.test/acme/*"`, `builder = "`+imageBuilder+`"`)
		s.verifyImage(app.ref).pins(app.pinned)
		s.demand(key, `repository = "https://git.acme.test/other/*"`)
		s.verifyImage(app.ref).rejects("git.acme.test/other/")
		s.demand(key, `builder = "https://ci.acme.test/laptop"`)
		s.verifyImage(app.ref).rejects("ci.acme.test/laptop")

		s.signWith("ci", app)
		s.demand(key, "sbom = true")
		sbom := JSON{"spdxVersion": "SPDX-2.3", "name": "app"}
		s.cosignAttests(format, "stranger", app, "spdxjson", sbom)
		s.verifyImage(app.ref).rejects("SBOM")
		s.verifyImage("--key", s.key("ci"), "--predicate-type", spdxType, app.ref).rejects(spdxType)
		s.cosignAttests(format, "ci", app, "spdxjson", sbom)
		s.verifyImage(app.ref).pins(app.pinned)
		s.verifyImage("--key", s.key("ci"), "--predicate-type", spdxType, app.ref).pins(app.pinned)
		s.demand(key, `attestations = ["`+spdxType+`", "https://acme.test/review/v1"]`)
		s.verifyImage(app.ref).rejects("https://acme.test/review/v1")
	})
}

func TestImageSignaturesInAnotherRepository(t *testing.T) {
	eachFormat(t, func(t *testing.T, format cosignFormat) {
		s := newDockerShipyard(t)
		app, elsewhere, plain := s.push("acme/app:1", uniqueImage()), s.images.Host+"/signatures", slices.Clone(s.env)
		s.env = append(s.env, "COSIGN_REPOSITORY="+elsewhere)
		s.cosign("sign", format, "ci", app)
		s.verifyImage("--key", s.key("ci"), app.ref).pins(app.pinned)
		s.env = plain
		s.verifyImage("--key", s.key("ci"), app.ref).rejects(whyUnsigned)
		s.demand(s.keyLine("ci"), `signatures = "`+elsewhere+`"`)
		s.verifyImage(app.ref).pins(app.pinned)
	})
}

func TestImageSavedByCosignVerifiesOffline(t *testing.T) {
	eachFormat(t, func(t *testing.T, format cosignFormat) {
		s := newDockerShipyard(t)
		honest, altered := twinLayers()
		app := s.push("acme/app:1", reg.NewImage(nil, honest))
		s.cosign("sign", format, "ci", app)
		s.host("cosign", "save", "--dir", "saved", app.ref).ok()
		s.demand(s.keyLine("ci"))
		s.images.Requests()

		s.verifyImage("--offline", "--key", s.key("ci"), "oci:saved").ok().prints(app.Digest())
		s.verifyImage("--offline", "--as", app.name, "oci:saved@"+app.Digest()).ok().prints(app.Digest())
		s.verifyImage("--offline", "--as", s.images.Host+"/other/app", "oci:saved").rejects(whyNoBlock)
		s.verifyImage("--offline", "--key", s.key("stranger"), "oci:saved").rejects(whyOtherKey)
		s.verifyImage("--offline", app.ref).exits(125).says("offline")
		s.write("saved/blobs/"+strings.Replace(honest.Digest(), ":", "/", 1), string(altered.Content))
		s.verifyImage("--offline", "--key", s.key("ci"), "oci:saved").rejects(honest.Digest(), "differ from its digest")
		if asked := s.images.Requests(); len(asked) > 0 {
			t.Fatalf("the registry was asked for %q", asked)
		}
	})
}

func TestImageOfPackagesVerifiesWithCosign(t *testing.T) {
	s := newDockerShipyard(t)
	s.lock(s.publish("left"))
	s.run("true").ok()
	name := s.images.Host + "/acme/app-packages"
	pinned := strings.TrimSpace(s.pg("store", "export", "--format", "oci", name+":main").ok().prints(name + "@sha256:").stdout)
	s.pg("store", "gc", "--unused-for", "0s").ok()
	s.pg("store", "export", "--format", "oci", name+":again").pins(pinned)

	const predicate = "https://github.com/provgate/provgate/manifest/v1"
	s.write("artifact.pub", s.pg("trust", "status", "--pem", "artifact").ok().stdout)
	s.cosignChecks("verify", "artifact.pub", name+":main").ok().prints(strings.TrimPrefix(pinned, name+"@"))
	s.cosignChecks("verify-attestation", "artifact.pub", "--type", predicate, name+":main").ok().prints("application/vnd.in-toto+json")
	s.cosignChecks("verify", s.key("stranger"), name+":main").exits(1).says("no matching attestations")
	s.verifyImage("--key", "artifact.pub", "--predicate-type", predicate, name+":main").pins(pinned)
	s.write(s.root+"/artifact.pub", s.read("artifact.pub"))
	s.demand(`key = file("artifact.pub")`)
	s.verifyImage(name + ":again").pins(pinned)

	s.write("layer", string(s.images.Layers("acme/app-packages", "main")[0].Content))
	s.host("tar", "tf", "layer").ok().prints("left/index.js")
}
