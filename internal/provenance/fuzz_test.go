package provenance

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/sigstore/cosign/v2/pkg/types"

	_ "github.com/provgate/provgate/internal/sigstore/library"
	"github.com/provgate/provgate/internal/testsigstore"
	"github.com/provgate/provgate/manifest"
)

// Each fuzzing process makes an authority of its own, so the root is part of every input.

var (
	signedDigest, otherDigest = manifest.Sum([]byte("signed")), manifest.Sum([]byte("other"))
	sampleBuild               = testsigstore.Build{
		Subject: "tool", Digest: map[string]string{"sha256": signedDigest.Hex()}, PredicateType: testsigstore.Provenance, Repository: "https://git.acme.test/acme/tool",
		Predicate: map[string]any{"buildDefinition": map[string]any{"externalParameters": map[string]any{"workflow": map[string]any{"repository": "https://git.acme.test/acme/tool"}}}},
	}
)

func trusting(document []byte) *Verifier {
	return New(func(context.Context, string, bool) ([]byte, error) { return document, nil })
}

func artifactOf(d manifest.Digest) Artifact {
	return Artifact{Algorithm: d.Algorithm(), Digest: d.Hex()}
}

// onlyAsSigned returns check's verdict on what was signed. It fails the test if that names another signer, or anything else passes.
func onlyAsSigned(t testing.TB, check func(manifest.Digest) (manifest.Evidence, error)) error {
	evidence, err := check(signedDigest)
	if err == nil && (evidence.Signer != sampleBuild.Identity() || evidence.Issuer != testsigstore.Issuer) {
		t.Fatalf("it proves %+v", evidence)
	}
	if _, err := check(otherDigest); err == nil {
		t.Fatal("it vouches for an artifact that was never signed")
	}
	return err
}

func FuzzKeylessFile(f *testing.F) {
	check := func(t testing.TB, root, file []byte) error {
		verifier := trusting(root)
		return onlyAsSigned(t, func(d manifest.Digest) (manifest.Evidence, error) {
			result, err := verifier.File(t.Context(), file, artifactOf(d), Signer{Issuer: "*", Identity: "*"})
			if err != nil {
				return manifest.Evidence{}, err
			}
			return result.Origin(), nil
		})
	}
	authority := testsigstore.New()
	root := authority.TrustedRoot()
	old := string(authority.Attest(sampleBuild))
	for _, seed := range []string{old, string(authority.BundleForImage(sampleBuild)), `{"attestations": [{"bundle": ` + old + `}]}`} {
		if err := check(f, root, []byte(seed)); err != nil {
			f.Fatalf("the seed %.80q: %v", seed, err)
		}
		f.Add(root, []byte(seed))
	}
	f.Fuzz(func(t *testing.T, root, file []byte) { check(t, root, file) })
}

func FuzzKeylessImageLayer(f *testing.F) {
	check := func(t testing.TB, root []byte, layer Layer) error {
		verifier := trusting(root)
		return onlyAsSigned(t, func(d manifest.Digest) (manifest.Evidence, error) { return verifier.Image(t.Context(), layer, d, nil) })
	}
	authority := testsigstore.New()
	root := authority.TrustedRoot()
	signature := Layer{MediaType: types.SimpleSigningMediaType}
	attestation := Layer{MediaType: types.DssePayloadType}
	signature.Content, signature.Annotations = authority.SignImage(sampleBuild)
	attestation.Content, attestation.Annotations = authority.AttestImage(sampleBuild)
	seeds := []Layer{signature, attestation, {MediaType: BundleType, Content: authority.BundleForImage(sampleBuild)}}
	const sig, certificate = "dev.cosignproject.cosign/signature", "dev.sigstore.cosign/certificate"
	for kind, seed := range seeds {
		if err := check(f, root, seed); err != nil {
			f.Fatalf("the seed %s: %v", seed.MediaType, err)
		}
		f.Add(root, uint8(kind), seed.Content, seed.Annotations[sig], seed.Annotations[certificate], seed.Annotations[testsigstore.LogAnnotation])
	}
	f.Fuzz(func(t *testing.T, root []byte, kind uint8, content []byte, signed, leaf, logged string) {
		check(t, root, Layer{seeds[int(kind)%len(seeds)].MediaType, map[string]string{sig: signed, certificate: leaf, testsigstore.LogAnnotation: logged}, content})
	})
}

// FuzzStatement reads statements directly, since no mutation keeps its signature.
func FuzzStatement(f *testing.F) {
	subject := `{"subject": [{"name": "tool", "digest": {"sha256": "` + signedDigest.Hex() + `"}}], "predicateType": "https://slsa.dev/`
	source := `[{"uri": "git+https://git.acme.test/a.git@main", "digest": {"sha1": "ab"}}]`
	for _, seed := range []string{
		`provenance/v1", "predicate": {"buildDefinition": {"externalParameters": {"workflow": {"repository": "https://git.acme.test/a"}}, "resolvedDependencies": ` + source + `}}}`,
		`provenance/v0.2", "predicate": {"builder": {"id": "b"}, "invocation": {"configSource": {"uri": "git+https://git.acme.test/a"}}, "materials": ` + source + `}}`,
		`verification_summary/v1", "predicate": {"verificationResult": "PASSED"}}`,
	} {
		if err := new(Result).readStatement([]byte(subject+seed), artifactOf(signedDigest)); err != nil {
			f.Fatalf("the seed %.80q: %v", seed, err)
		}
		f.Add([]byte(subject + seed))
	}
	f.Fuzz(func(t *testing.T, statement []byte) {
		certified := manifest.Evidence{Signer: "workflow", Issuer: testsigstore.Issuer, Repository: "https://git.acme.test/a"}
		result := &Result{Evidence: certified}
		if result.readStatement(statement, artifactOf(signedDigest)) != nil {
			return
		}
		if e := result.Origin(); (e.Repository != "" && e.Repository != certified.Repository) || (e.Builder != "" && e.Builder != certified.Signer) {
			t.Fatalf("the statement overrules its certificate: %+v", e)
		}
	})
}

func FuzzRegistrySignatures(f *testing.F) {
	const message = "tool@1.0.0:sha512-x"
	check := func(t testing.TB, keys, listed []byte) error {
		var signatures []RegistrySignature
		if err := json.Unmarshal(listed, &signatures); err != nil {
			return err
		}
		verifier := trusting(keys)
		if _, err := verifier.Registry(t.Context(), strings.ToUpper(message), signatures, time.Time{}); err == nil {
			t.Fatal("it vouches for a release that was never signed")
		}
		_, err := verifier.Registry(t.Context(), message, signatures, time.Unix(1e9, 0))
		return err
	}
	authority := testsigstore.New()
	keys := authority.RegistryKeys(time.Unix(2e9, 0))
	listed, _ := json.Marshal(authority.RegistrySignatures(message))
	if err := check(f, keys, listed); err != nil {
		f.Fatal(err)
	}
	f.Add(keys, listed)
	f.Fuzz(func(t *testing.T, keys, listed []byte) { check(t, keys, listed) })
}

func FuzzPythonAttestation(f *testing.F) {
	const one = `{"version": 1, "verification_material": {"certificate": "YQ==", "transparency_entries": [{}]},
"envelope": {"statement": "e30=", "signature": "YQ=="}}`
	f.Add(one)
	f.Add(`{"attestation_bundles": [{"publisher": {"repository": "a/left"}, "attestations": [` + one + `]}]}`)
	f.Fuzz(func(t *testing.T, value string) {
		for _, attestation := range pythonAttestations([]byte(value)) {
			if bundle, err := attestation.Bundle(); err == nil && (attestation.Version != 1 || !json.Valid(bundle)) {
				t.Fatalf("it became %q", bundle)
			}
		}
	})
}
