//go:build linux

package provenance

import (
	"crypto"
	"crypto/ed25519"
	"testing"

	"github.com/sigstore/cosign/v2/pkg/types"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sigstore"
	"github.com/provgate/provgate/internal/sigstore/library"
	"github.com/provgate/provgate/internal/testsigstore"
)

// A refusal would let a caller go on to the next signature, and say that the evidence is absent.
func TestUnansweredSignatureIsNeitherAcceptedNorRefused(t *testing.T) {
	authority := testsigstore.New()
	pair := testsigstore.NewKey()
	key, _ := keyring.DecodePublic(pair.Public())
	keyless := Layer{MediaType: types.SimpleSigningMediaType}
	keyless.Content, keyless.Annotations = authority.SignImage(sampleBuild)
	keyed := Layer{MediaType: types.SimpleSigningMediaType}
	keyed.Content, keyed.Annotations = pair.SignImage("tool", string(signedDigest))
	own, private, _ := ed25519.GenerateKey(nil)
	ownBundle, _ := Sign(private, "tool", signedDigest, ImageSignature, struct{}{})
	bundle := authority.Attest(sampleBuild)

	image := func(layer Layer, key crypto.PublicKey) func(*Verifier) error {
		return func(v *Verifier) error {
			_, err := v.Image(t.Context(), layer, signedDigest, key)
			return err
		}
	}
	checks := map[string]func(*Verifier) error{
		"a keyless layer": image(keyless, nil),
		"a keyed layer":   image(keyed, key),
		"a keyed bundle":  image(Layer{MediaType: BundleType, Content: ownBundle}, own),
		"an attestation": func(v *Verifier) error {
			_, err := v.Attestation(t.Context(), bundle, artifactOf(signedDigest))
			return err
		},
	}
	t.Cleanup(func() { sigstore.Link(library.Answer) })
	for name, check := range checks {
		sigstore.Link(library.Answer)
		if err := check(trusting(authority.TrustedRoot())); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		// The program ends once it has read the signature, and its successor cannot start.
		sigstore.Link(func(q sigstore.Question) sigstore.Answer {
			if q.Task != sigstore.ReadBundle && q.Task != sigstore.ReadLayer {
				return sigstore.Answer{}
			}
			sigstore.Carry("not a program")
			return library.Answer(q)
		})
		if err := check(trusting(authority.TrustedRoot())); err == nil || problem.Refused(err) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
