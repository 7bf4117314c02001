package provenance

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	cosignbundle "github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/oci"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/cosign/v2/pkg/types"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/signature"

	"github.com/provgate/provgate/internal/keyring"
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
	b, err := parseBundle(layer.Content, false)
	if err != nil {
		return nil, wrong("its bundle is malformed: %.300v", err)
	}
	if keyed := b.GetVerificationMaterial().GetPublicKey() != nil; keyed != (key != nil) {
		return nil, wrong("%w", ErrOtherSigner)
	}
	// Verification checks this too, but words it less well.
	if envelope := b.GetDsseEnvelope(); envelope != nil {
		if err := new(Result).readStatement(envelope.GetPayload(), image); errors.Is(err, errOtherArtifacts) {
			return nil, errOtherImage
		} else if err != nil {
			return nil, err
		}
	}
	if key == nil {
		return v.bundle(ctx, candidate{layer.Content, false}, image, Signer{})
	}
	result, err := verifyBundle(b, &root.BaseTrustedMaterial{}, image, Signer{Key: key}, verify.WithNoObserverTimestamps())
	if err != nil {
		return nil, wrong("%w", ErrOtherSigner)
	}
	return result, nil
}

// legacy verifies a layer of a .sig or .att tag.
func (v *Verifier) legacy(ctx context.Context, layer Layer, image Artifact, key crypto.PublicKey) (*Result, error) {
	signed, err := layer.forCosign(key == nil)
	if err != nil {
		return nil, err
	}
	// Without a ClaimVerifier, cosign accepts a signature that was made for another image.
	options := cosign.CheckOpts{ClaimVerifier: cosign.SimpleClaimVerifier, Offline: true}
	check := cosign.VerifyImageSignature
	if layer.MediaType == types.DssePayloadType {
		options.ClaimVerifier = cosign.IntotoSubjectClaimVerifier
		check = cosign.VerifyBlobAttestation
	}
	hash := v1.Hash{Algorithm: image.Algorithm, Hex: image.Digest}
	if options.ClaimVerifier(signed, hash, nil) != nil {
		return nil, errOtherImage
	}
	result := &Result{}
	if key != nil {
		if options.SigVerifier, err = signature.LoadVerifier(key, crypto.SHA256); err != nil {
			return nil, err
		}
		options.IgnoreTlog = true
		result.Signer = keyring.ID(key)
		if _, err := check(ctx, signed, hash, &options); err != nil {
			return nil, wrong("%w", ErrOtherSigner)
		}
	} else if err = v.sigstore.check(ctx, func(trusted *root.TrustedRoot) error {
		options.TrustedMaterial = trusted
		options.IgnoreSCT = len(trusted.CTLogs()) == 0
		if _, err := check(ctx, signed, hash, &options); err != nil {
			return wrong("%v", err)
		}
		return result.readCertificate(signed)
	}); err != nil {
		return nil, err
	}
	if layer.MediaType != types.DssePayloadType {
		return result, nil
	}
	var envelope dsse.Envelope
	_ = json.NewDecoder(bytes.NewReader(layer.Content)).Decode(&envelope) // cosign has just read it
	statement, _ := envelope.DecodeB64Payload()
	return result, result.readStatement(statement, image)
}

func (l Layer) forCosign(keyless bool) (oci.Signature, error) {
	var options []static.Option
	if keyless {
		leaf := l.Annotations[static.CertificateAnnotationKey]
		if leaf == "" {
			return nil, wrong("%w", ErrOtherSigner)
		}
		var entry cosignbundle.RekorBundle
		err := json.Unmarshal([]byte(l.Annotations[static.BundleAnnotationKey]), &entry)
		// cosign would panic at any other body, and at a certificate that is only white space.
		if _, isText := entry.Payload.Body.(string); err != nil || !isText || strings.TrimSpace(leaf) == "" {
			return nil, wrong("it has no log entry, so nothing shows that its certificate was valid when it signed")
		}
		options = append(options, static.WithCertChain([]byte(leaf), nil), static.WithBundle(&entry))
	}
	if l.MediaType == types.DssePayloadType {
		return static.NewAttestation(l.Content, options...)
	}
	return static.NewSignature(l.Content, l.Annotations[static.SignatureAnnotationKey], options...)
}

func (r *Result) readCertificate(signed oci.Signature) error {
	leaf, err := signed.Cert()
	if err != nil {
		return wrong("%v", err)
	}
	summary, err := certificate.SummarizeCertificate(leaf)
	if err != nil {
		return wrong("%v", err)
	}
	r.Evidence = evidenceOf(&summary)
	return nil
}
