package library

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	cosignbundle "github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/oci"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/cosign/v2/pkg/types"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore/pkg/signature"

	"github.com/provgate/provgate/internal/sigstore"
)

// A layer is one of a .sig or .att tag, with how cosign checks its kind.
type layer struct {
	signed  oci.Signature
	image   v1.Hash
	options cosign.CheckOpts
	check   func(context.Context, oci.Signature, v1.Hash, *cosign.CheckOpts) (bool, error)
}

func aboutLayer(q sigstore.Question) sigstore.Answer {
	var certified []static.Option
	if q.Key == nil {
		leaf := q.Annotations[static.CertificateAnnotationKey]
		if leaf == "" {
			return sigstore.Answer{Verdict: sigstore.OtherSigner}
		}
		var entry cosignbundle.RekorBundle
		err := json.Unmarshal([]byte(q.Annotations[static.BundleAnnotationKey]), &entry)
		// cosign would panic at any other body, and at a certificate that is only white space.
		if _, isText := entry.Payload.Body.(string); err != nil || !isText || strings.TrimSpace(leaf) == "" {
			return refused("it has no log entry, so nothing shows that its certificate was valid when it signed")
		}
		certified = []static.Option{static.WithCertChain([]byte(leaf), nil), static.WithBundle(&entry)}
	}
	l, err := newLayer(q, certified)
	switch {
	case err != nil:
		return failed(err)
	case l.options.ClaimVerifier(l.signed, l.image, nil) != nil:
		return sigstore.Answer{Verdict: sigstore.OtherImage}
	case q.Task == sigstore.ReadLayer:
		return sigstore.Answer{Verdict: sigstore.Passed}
	case q.Key != nil:
		return l.byKey(q.Key)
	}
	return l.byCertificate(q.Root)
}

func newLayer(q sigstore.Question, certified []static.Option) (l *layer, err error) {
	l = &layer{image: v1.Hash{Algorithm: q.Algorithm, Hex: q.Digest}, options: cosign.CheckOpts{Offline: true}}
	// Without a ClaimVerifier, cosign accepts a signature that was made for another image.
	if q.MediaType == types.DssePayloadType {
		l.options.ClaimVerifier = cosign.IntotoSubjectClaimVerifier
		l.check = cosign.VerifyBlobAttestation
		l.signed, err = static.NewAttestation(q.Signed, certified...)
		return l, err
	}
	l.options.ClaimVerifier = cosign.SimpleClaimVerifier
	l.check = cosign.VerifyImageSignature
	l.signed, err = static.NewSignature(q.Signed, q.Annotations[static.SignatureAnnotationKey], certified...)
	return l, err
}

func (l *layer) byKey(der []byte) sigstore.Answer {
	key, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return failed(err)
	}
	if l.options.SigVerifier, err = signature.LoadVerifier(key, crypto.SHA256); err != nil {
		return failed(err)
	}
	l.options.IgnoreTlog = true
	if _, err := l.check(context.Background(), l.signed, l.image, &l.options); err != nil {
		return sigstore.Answer{Verdict: sigstore.OtherSigner}
	}
	return sigstore.Answer{Verdict: sigstore.Passed}
}

func (l *layer) byCertificate(rawRoot []byte) sigstore.Answer {
	trusted, err := parseRoot(rawRoot)
	if err != nil {
		return failed(err)
	}
	l.options.TrustedMaterial = trusted
	l.options.IgnoreSCT = len(trusted.CTLogs()) == 0
	if _, err := l.check(context.Background(), l.signed, l.image, &l.options); err != nil {
		return refused("%v", err)
	}
	leaf, err := l.signed.Cert()
	if err != nil {
		return refused("%v", err)
	}
	summary, err := certificate.SummarizeCertificate(leaf)
	if err != nil {
		return refused("%v", err)
	}
	return sigstore.Answer{Verdict: sigstore.Passed, Certified: evidenceOf(&summary)}
}
