package provenance

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/sigstore/cosign/v2/pkg/types"

	"github.com/provgate/provgate/internal/sigstore"
	"github.com/provgate/provgate/manifest"
)

const (
	// ImageSignature is the predicate type of a bundle that only signs.
	ImageSignature = types.CosignSignPredicateType
	bundleTypes    = "application/vnd.dev.sigstore.bundle"
)

// ErrOtherSigner matches the refusal of a signature that the given key, or a certificate, did not make.
var ErrOtherSigner = errors.New("another key made it")

var errOtherImage = wrong("it is for another image")

// A Layer is one signature or attestation as a registry holds it.
type Layer struct {
	MediaType   string
	Annotations map[string]string
	Content     []byte
}

// IsSignature reports whether a Layer can have a media type.
func IsSignature(mediaType string) bool {
	return mediaType == types.SimpleSigningMediaType || mediaType == types.DssePayloadType || strings.HasPrefix(mediaType, bundleTypes)
}

// Image verifies that a layer is about the image, and was made with the key or, if that is nil, with a certificate of anybody's.
// A key is trusted for itself, so its log entries are not looked at.
func (v *Verifier) Image(ctx context.Context, layer Layer, image manifest.Digest, key crypto.PublicKey) (manifest.Evidence, error) {
	check := v.legacy
	if strings.HasPrefix(layer.MediaType, bundleTypes) {
		check = v.imageBundle
	}
	result, err := check(ctx, layer, Artifact{Algorithm: image.Algorithm(), Digest: image.Hex()}, key)
	if err != nil {
		return manifest.Evidence{}, err
	}
	if result.PredicateType == ImageSignature {
		result.PredicateType = ""
	}
	return result.Origin(), nil
}

// Origin returns the evidence with the builder and repository that can be relied on. Anybody
// can get a certificate, so its own fields decide. A key's holder is taken at their word.
func (r *Result) Origin() manifest.Evidence {
	e := r.Evidence
	switch e.Kind = cmp.Or(e.Kind, manifest.Signed); {
	case e.Kind != manifest.Attested:
	case e.Issuer == "":
		e.Repository = bareRepository(cmp.Or(r.claimedRepository, r.claimedSource.URI))
		e.Commit = r.claimedSource.commit()
	case r.CheckRepository() != nil:
		e.Repository = ""
		e.Builder = e.Signer
	default:
		e.Builder = e.Signer
	}
	return e
}

func (v *Verifier) imageBundle(ctx context.Context, layer Layer, image Artifact, key crypto.PublicKey) (*Result, error) {
	c := candidate{layer.Content, false}
	unverified, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	if unverified.Keyed != (key != nil) {
		return nil, wrong("%w", ErrOtherSigner)
	}
	// Verification checks this too, but words it less well.
	if unverified.Envelope != nil {
		if err := new(Result).readStatement(unverified.Envelope.Payload, image); errors.Is(err, errOtherArtifacts) {
			return nil, errOtherImage
		} else if err != nil {
			return nil, err
		}
	}
	if key == nil {
		return v.bundle(ctx, c, image, Signer{})
	}
	result, err := c.verify(ctx, nil, image, Signer{Key: key})
	if err != nil && !errors.Is(err, sigstore.ErrUnanswered) {
		return nil, wrong("%w", ErrOtherSigner)
	}
	return result, err
}

// legacy verifies a layer of a .sig or .att tag.
func (v *Verifier) legacy(ctx context.Context, layer Layer, image Artifact, key crypto.PublicKey) (*Result, error) {
	verified, err := v.askAboutLayer(ctx, layer, image, key)
	if err != nil {
		return nil, err
	}
	result := resultOf(verified, key)
	if layer.MediaType != types.DssePayloadType {
		return result, nil
	}
	var envelope dsse.Envelope
	_ = json.NewDecoder(bytes.NewReader(layer.Content)).Decode(&envelope) // cosign has just read it
	statement, _ := envelope.DecodeB64Payload()
	return result, result.readStatement(statement, image)
}

func (v *Verifier) askAboutLayer(ctx context.Context, l Layer, image Artifact, key crypto.PublicKey) (verified sigstore.Answer, err error) {
	q, err := image.question(sigstore.VerifyLayer, key)
	if err != nil {
		return verified, err
	}
	q.Signed = l.Content
	q.MediaType = l.MediaType
	q.Annotations = l.Annotations
	if key != nil {
		return ask(ctx, q)
	}
	// No root is fetched for a layer that has no certificate, or is about another image.
	reading := q
	reading.Task = sigstore.ReadLayer
	if _, err := ask(ctx, reading); err != nil {
		return verified, err
	}
	err = v.sigstore.check(ctx, func(root []byte) (err error) {
		q.Root = root
		verified, err = ask(ctx, q)
		return err
	})
	return verified, err
}
