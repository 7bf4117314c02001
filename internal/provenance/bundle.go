package provenance

import (
	"bytes"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/signature"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"

	"github.com/provgate/provgate/internal/text"
)

// An Artifact is what a signature must be about: its content if that is at hand, else a digest.
type Artifact struct {
	Content           io.ReadSeeker
	Algorithm, Digest string
}

// A Signer is who must have signed: the holder of Key, or a certificate's
// subject. Identity, Issuer and Repository may hold *.
type Signer struct {
	Key                          crypto.PublicKey
	Identity, Issuer, Repository string
}

// A Result is what a signature proves.
type Result struct {
	manifest.Evidence `json:",inline"`
	// Subjects are the names under which the statement has this artifact. A plain signature has none.
	Subjects []string `json:"subjects,omitempty"`

	claimedRepository string
	claimedSource     material
}

func wrong(format string, args ...any) error {
	return problem.Refuse("the signature: "+format, args...)
}

// Attestation verifies one bundle of an Attestations document, whoever signed it.
func (v *Verifier) Attestation(ctx context.Context, raw []byte, artifact Artifact) (*Result, error) {
	return v.bundle(ctx, candidate{raw, true}, artifact, Signer{})
}

// A candidate is one signature in a file.
type candidate struct {
	raw     []byte
	fromNpm bool
}

func (v *Verifier) bundle(ctx context.Context, c candidate, artifact Artifact, signer Signer) (result *Result, err error) {
	b, err := parseBundle(c.raw, c.fromNpm)
	if err != nil {
		return nil, wrong("its bundle is malformed: %.300v", err)
	}
	logged := len(b.GetVerificationMaterial().GetTlogEntries()) > 0
	if signer.Key != nil && !logged {
		return verifyBundle(b, &root.BaseTrustedMaterial{}, artifact, signer, verify.WithNoObserverTimestamps())
	}
	err = v.sigstore.check(ctx, func(trusted *root.TrustedRoot) (err error) {
		options := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
		// A private Sigstore may run no certificate log.
		if signer.Key == nil && len(trusted.CTLogs()) > 0 {
			options = append(options, verify.WithSignedCertificateTimestamps(1))
		}
		result, err = verifyBundle(b, trusted, artifact, signer, options...)
		return err
	})
	return result, err
}

var timestampField = text.Pattern(`"signedTimestamp"\s*:\s*"[^"]*"`)

// parseBundle lets npm's bundles carry a root certificate, as its early ones do. Only the leaf is ever used.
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

func verifyBundle(
	b *bundle.Bundle, trusted root.TrustedMaterial, artifact Artifact, signer Signer, options ...verify.VerifierOption,
) (*Result, error) {
	// The identity is compared afterwards, where a mismatch can be worded.
	who := verify.WithoutIdentitiesUnsafe()
	if signer.Key != nil {
		key, err := signature.LoadDefaultVerifier(signer.Key)
		if err != nil {
			return nil, err
		}
		who = verify.WithKey()
		trusted = root.TrustedMaterialCollection{
			root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
				return root.NewExpiringKey(key, time.Time{}, time.Time{}), nil
			}), trusted,
		}
	}
	what, err := artifact.option()
	if err != nil {
		return nil, err
	}
	verifier, err := verify.NewVerifier(trusted, options...)
	if err != nil {
		return nil, err
	}
	verified, err := verifier.Verify(b, verify.NewPolicy(what, who))
	if err != nil {
		return nil, wrong("%v", err)
	}

	result := &Result{}
	if signer.Key != nil {
		result.Signer = keyring.ID(signer.Key)
	} else if verified.Signature == nil || verified.Signature.Certificate == nil {
		return nil, wrong("it was made with a key, not a certificate")
	} else {
		result.Evidence = evidenceOf(verified.Signature.Certificate)
	}
	if envelope := b.GetDsseEnvelope(); envelope != nil {
		if err := result.readStatement(envelope.GetPayload(), artifact); err != nil {
			return nil, err
		}
	}
	return result, signer.match(result)
}

func (a Artifact) option() (verify.ArtifactPolicyOption, error) {
	if a.Content != nil {
		_, err := a.Content.Seek(0, io.SeekStart)
		return verify.WithArtifact(a.Content), err
	}
	sum, err := hex.DecodeString(a.Digest)
	if err != nil {
		return nil, fmt.Errorf("the digest %q is not hex", a.Digest)
	}
	return verify.WithArtifactDigest(a.Algorithm, sum), nil
}

// evidenceOf reads the certificate, whose fields the identity provider vouches for, unlike a statement's.
func evidenceOf(c *certificate.Summary) manifest.Evidence {
	e := manifest.Evidence{
		Signer: c.SubjectAlternativeName, Issuer: c.Issuer,
		Repository: c.SourceRepositoryURI, Commit: c.SourceRepositoryDigest, Workflow: c.BuildConfigURI,
	}
	// Certificates from before spring 2023 have only GitHub's own fields.
	if e.Repository == "" && c.GithubWorkflowRepository != "" {
		e.Repository = "https://github.com/" + c.GithubWorkflowRepository
		e.Commit = c.GithubWorkflowSHA
		e.Workflow = c.SubjectAlternativeName
	}
	return e
}

func (s Signer) match(r *Result) error {
	for _, field := range []struct{ name, want, got string }{
		{"identity", s.Identity, r.Signer}, {"issuer", s.Issuer, r.Issuer},
		{"source repository", strings.ToLower(s.Repository), strings.ToLower(r.Repository)},
	} {
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(field.want), `\*`, ".*") + "$"
		if matches, _ := regexp.MatchString(pattern, field.got); field.want != "" && (!matches || field.got == "") {
			return wrong("its %s is %q, not %q", field.name, field.got, field.want)
		}
	}
	if s.Repository != "" {
		return r.CheckRepository()
	}
	return nil
}
