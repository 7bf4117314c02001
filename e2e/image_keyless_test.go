//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testsigstore"
)

const testRoots = "sigstore {\ntrusted_root = file(\"trusted_root.json\")\n}\n"

// A workflow signs images with certificates.
type workflow struct {
	authority  *testsigstore.Authority
	format     cosignFormat
	repository string
}

func (f workflow) identity() string { return testsigstore.Build{Repository: f.repository}.Identity() }

func (f workflow) attestation(p pushed, kind string, predicate JSON) reg.Blob {
	build := testsigstore.Build{
		Subject: p.name, Digest: map[string]string{"sha256": strings.TrimPrefix(p.Digest(), "sha256:")},
		PredicateType: kind, Predicate: predicate, Repository: f.repository,
	}
	var layer reg.Blob
	switch {
	case f.format == bundleFormat:
		layer.MediaType, layer.Content = reg.BundleType, f.authority.BundleForImage(build)
	case kind == testsigstore.ImageSignature:
		layer.MediaType = reg.SignatureType
		layer.Content, layer.Annotations = f.authority.SignImage(build)
	default:
		layer.MediaType = reg.EnvelopeType
		layer.Content, layer.Annotations = f.authority.AttestImage(build)
	}
	return layer
}

func (f workflow) signature(p pushed) reg.Blob {
	return f.attestation(p, testsigstore.ImageSignature, JSON{})
}

func (s *shipyard) workflow(format cosignFormat) workflow {
	f := workflow{testsigstore.New(), format, imageSource}
	s.write(s.root+"/trusted_root.json", string(f.authority.TrustedRoot()))
	return f
}

func (s *shipyard) demandWorkflow(lines ...string) {
	s.Helper()
	signer := fmt.Sprintf("identity = \"https://git.acme.test/acme/*/release.yml@refs/heads/main\"\nissuer = %q", testsigstore.Issuer)
	s.policy("%s", testRoots+s.block("acme/*", append(lines, signer)...))
}

func (s *shipyard) attach(p pushed, evidence reg.Blob) {
	s.images.Attach(p.repository, p.Image, evidence)
}

func TestImageSignedWithoutAKey(t *testing.T) {
	eachFormat(t, func(t *testing.T, format cosignFormat) {
		s := newShipyard(t)
		ci := s.workflow(format)
		s.demandWorkflow()
		app, roots := s.push("acme/app:1", uniqueImage()), s.root+"/trusted_root.json"
		s.attach(app, ci.signature(app))
		testenv.Need(t, "cosign") // which shows that the test's signatures are of its kind
		s.host("cosign", "verify", string(format), "--trusted-root", roots, "--insecure-ignore-sct",
			"--certificate-identity", ci.identity(), "--certificate-oidc-issuer", testsigstore.Issuer, app.ref).ok()
		s.verifyImage(app.ref).pins(app.pinned).says(ci.identity())

		alone := s.colleague("alone")
		oneOff := func(issuer, flag, value string) result {
			return alone.verifyImage("--trusted-root", roots, "--issuer", issuer, flag, value, app.ref)
		}
		oneOff(testsigstore.Issuer, "--identity", ci.identity()).pins(app.pinned)
		oneOff("https://ci.other.test", "--identity", ci.identity()).rejects(testsigstore.Issuer)

		stranger, forged := workflow{ci.authority, format, "https://git.acme.test/mallory/app"}, workflow{testsigstore.New(), format, imageSource}
		for reason, evidence := range map[string]func(pushed) reg.Blob{
			stranger.identity(): stranger.signature,
			"log":               forged.signature,
			whyOtherImage:       func(pushed) reg.Blob { return ci.signature(app) },
		} {
			other := s.push("acme/app:2", uniqueImage())
			s.attach(other, evidence(other))
			s.verifyImage(other.ref).rejects(reason)
		}
	})
}

func TestImageSignerNamedByItsRepository(t *testing.T) {
	s := newShipyard(t)
	ci := s.workflow(bundleFormat)
	signed, attested := s.push("acme/app:1", uniqueImage()), s.push("acme/app:2", uniqueImage())
	s.attach(signed, ci.signature(signed))
	s.attach(attested, ci.signature(attested))
	s.attach(attested, ci.attestation(attested, testsigstore.Provenance, provenanceV1()))
	from := func(repository string, p pushed) result {
		return s.verifyImage("--trusted-root", s.root+"/trusted_root.json", "--issuer", testsigstore.Issuer, "--repository", repository, p.ref)
	}
	from(imageSource, attested).pins(attested.pinned)
	from(imageSource+"-fork", attested).rejects(imageSource + "-fork")
	from(imageSource+"-fork", signed).refused(imageSource + "-fork")
	from(imageSource, signed).pins(signed.pinned)
}

func TestImageWorkflowThatMatchesTwoSignersCountsOnce(t *testing.T) {
	s := newShipyard(t)
	ci, app := s.workflow(bundleFormat), s.push("acme/app:1", uniqueImage())
	signer := func(name, identity string) string {
		return imageSigner(name, fmt.Sprintf("identity = %q\nissuer = %q", identity, testsigstore.Issuer))
	}
	s.policy("%s", testRoots+s.block("acme/*", signer("any", "https://git.acme.test/acme/*"), signer("app", ci.identity()), "threshold = 2"))
	s.attach(app, ci.signature(app))
	s.attach(app, ci.signature(app))
	s.verifyImage(app.ref).rejects(whyTooFew)
	s.attach(app, workflow{ci.authority, legacyFormat, "https://git.acme.test/acme/tools"}.signature(app))
	s.verifyImage(app.ref).pins(app.pinned)
}

func TestImageSignedWithoutAKeyNeedsTheLog(t *testing.T) {
	s := newShipyard(t)
	ci, app := s.workflow(legacyFormat), s.push("acme/app:1", uniqueImage())
	s.demandWorkflow()
	signature := ci.signature(app)
	delete(signature.Annotations, testsigstore.LogAnnotation)
	s.attach(app, signature)
	s.verifyImage(app.ref).rejects("log")
}

func TestImageProvenanceIsWhatTheCertificateSays(t *testing.T) {
	eachFormat(t, func(t *testing.T, format cosignFormat) {
		s := newShipyard(t)
		ci := s.workflow(format)
		s.demandWorkflow("provenance = true", fmt.Sprintf("repository = %q\nbuilder = %q", imageSource, ci.identity()))
		app := s.push("acme/app:1", uniqueImage())
		s.attach(app, ci.signature(app))
		s.attach(app, ci.attestation(app, "https://acme.test/review/v1", provenanceV1()))
		s.verifyImage(app.ref).rejects("provenance")

		sibling := workflow{ci.authority, format, "https://git.acme.test/acme/tools"}
		s.attach(app, sibling.attestation(app, testsigstore.Provenance, provenanceV1()))
		s.verifyImage(app.ref).rejects("provenance", imageSource)
		s.attach(app, ci.attestation(app, testsigstore.Provenance, provenanceV1()))
		s.verifyImage(app.ref).pins(app.pinned)
	})
}
