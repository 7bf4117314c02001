package library

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/signature"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/provgate/provgate/internal/sigstore"
	"github.com/provgate/provgate/internal/text"
)

func aboutBundle(q sigstore.Question) sigstore.Answer {
	b, err := parseBundle(q.Signed, q.FromNpm)
	if err != nil {
		return refused("its bundle is malformed: %.300v", err)
	}
	found := describe(b)
	if q.Task == sigstore.ReadBundle {
		return found
	}
	verifier, err := verifierFor(q)
	if err != nil {
		return failed(err)
	}
	what, err := artifactOf(q)
	if err != nil {
		return failed(err)
	}
	// The identity is compared by whoever asks, where a mismatch can be worded.
	who := verify.WithoutIdentitiesUnsafe()
	if q.Key != nil {
		who = verify.WithKey()
	}
	verified, err := verifier.Verify(b, verify.NewPolicy(what, who))
	if err != nil {
		return refused("%v", err)
	}
	if q.Key != nil {
		return found
	}
	if verified.Signature == nil || verified.Signature.Certificate == nil {
		return refused("it was made with a key, not a certificate")
	}
	found.Certified = evidenceOf(verified.Signature.Certificate)
	return found
}

var timestampField = text.Pattern(`"signedTimestamp"\s*:\s*"[^"]*"`)

func parseBundle(raw []byte, fromNpm bool) (*bundle.Bundle, error) {
	// Some tools wrap base64 at 76 columns, which protojson cannot read.
	raw = timestampField().ReplaceAllFunc(raw, func(field []byte) []byte { return bytes.ReplaceAll(field, []byte(`\n`), nil) })
	var message protobundle.Bundle
	if err := protojson.Unmarshal(raw, &message); err != nil {
		return nil, err
	}
	chain := message.GetVerificationMaterial().GetX509CertificateChain()
	if chain != nil && len(chain.GetCertificates()) == 0 {
		return nil, errors.New("its certificate chain is empty")
	}
	for _, c := range chain.GetCertificates() {
		if parsed, err := x509.ParseCertificate(c.GetRawBytes()); err == nil && !fromNpm && parsed.CheckSignatureFrom(parsed) == nil {
			return nil, errors.New("its chain carries a root certificate")
		}
	}
	return bundle.NewBundle(&message)
}

func describe(b *bundle.Bundle) sigstore.Answer {
	material := b.GetVerificationMaterial()
	found := sigstore.Answer{Verdict: sigstore.Passed, Logged: len(material.GetTlogEntries()) > 0, Keyed: material.GetPublicKey() != nil}
	envelope := b.GetDsseEnvelope()
	if envelope == nil {
		return found
	}
	found.Envelope = &sigstore.Envelope{PayloadType: envelope.GetPayloadType(), Payload: envelope.GetPayload()}
	for _, s := range envelope.GetSignatures() {
		keyID := cmp.Or(s.GetKeyid(), material.GetPublicKey().GetHint())
		found.Envelope.Signatures = append(found.Envelope.Signatures, sigstore.Signature{KeyID: keyID, Bytes: s.GetSig()})
	}
	return found
}

func verifierFor(q sigstore.Question) (*verify.Verifier, error) {
	var trusted root.TrustedMaterialCollection
	if q.Key != nil {
		public, err := x509.ParsePKIXPublicKey(q.Key)
		if err != nil {
			return nil, err
		}
		key, err := signature.LoadDefaultVerifier(public)
		if err != nil {
			return nil, err
		}
		trusted = append(trusted, root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
			return root.NewExpiringKey(key, time.Time{}, time.Time{}), nil
		}))
		if q.Root == nil {
			return verify.NewVerifier(trusted, verify.WithNoObserverTimestamps())
		}
	}
	authority, err := parseRoot(q.Root)
	if err != nil {
		return nil, err
	}
	options := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if q.Key != nil {
		return verify.NewVerifier(append(trusted, authority), options...)
	}
	// A private Sigstore may run no certificate log.
	if len(authority.CTLogs()) > 0 {
		options = append(options, verify.WithSignedCertificateTimestamps(1))
	}
	return verify.NewVerifier(authority, options...)
}

func artifactOf(q sigstore.Question) (verify.ArtifactPolicyOption, error) {
	if q.Content != nil {
		return verify.WithArtifact(q.Content), nil
	}
	sum, err := hex.DecodeString(q.Digest)
	if err != nil {
		return nil, fmt.Errorf("the digest %q is not hex", q.Digest)
	}
	return verify.WithArtifactDigest(q.Algorithm, sum), nil
}
