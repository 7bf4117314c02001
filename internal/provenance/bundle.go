package provenance

import (
	"context"
	"crypto"
	"crypto/x509"
	"io"
	"regexp"
	"strings"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sigstore"
	"github.com/provgate/provgate/manifest"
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

// ask returns an answer that has passed, and an error for any other.
func ask(ctx context.Context, q sigstore.Question) (sigstore.Answer, error) {
	answer, err := sigstore.Ask(ctx, q)
	if err != nil {
		return sigstore.Answer{}, err
	}
	switch answer.Verdict {
	case sigstore.Passed:
		return answer, nil
	case sigstore.Refused:
		return sigstore.Answer{}, wrong("%s", answer.Reason)
	case sigstore.OtherSigner:
		return sigstore.Answer{}, wrong("%w", ErrOtherSigner)
	case sigstore.OtherImage:
		return sigstore.Answer{}, errOtherImage
	}
	return sigstore.Answer{}, problem.Fail("%s", answer.Reason)
}

// read returns what a bundle says, none of which is verified.
func (c candidate) read(ctx context.Context) (sigstore.Answer, error) {
	return ask(ctx, sigstore.Question{Task: sigstore.ReadBundle, Signed: c.raw, FromNpm: c.fromNpm})
}

func (v *Verifier) bundle(ctx context.Context, c candidate, artifact Artifact, signer Signer) (result *Result, err error) {
	// No root is fetched for a bundle that is malformed, or that needs none.
	if signer.Key != nil || !v.sigstore.atHand() {
		unverified, err := c.read(ctx)
		if err != nil {
			return nil, err
		}
		if signer.Key != nil && !unverified.Logged {
			return c.verify(ctx, nil, artifact, signer)
		}
	}
	err = v.sigstore.check(ctx, func(root []byte) (err error) {
		result, err = c.verify(ctx, root, artifact, signer)
		return err
	})
	return result, err
}

// verify takes no root for a key that is trusted for itself.
func (c candidate) verify(ctx context.Context, root []byte, artifact Artifact, signer Signer) (*Result, error) {
	q, err := artifact.question(sigstore.VerifyBundle, signer.Key)
	if err != nil {
		return nil, err
	}
	q.Signed = c.raw
	q.FromNpm = c.fromNpm
	q.Root = root
	verified, err := ask(ctx, q)
	if err != nil {
		return nil, err
	}
	result := resultOf(verified, signer.Key)
	if verified.Envelope != nil {
		if err := result.readStatement(verified.Envelope.Payload, artifact); err != nil {
			return nil, err
		}
	}
	return result, signer.match(result)
}

// question begins one about whether the key, or with nil a certificate, has signed the artifact.
func (a Artifact) question(task sigstore.Task, key crypto.PublicKey) (q sigstore.Question, err error) {
	q = sigstore.Question{Task: task, Algorithm: a.Algorithm, Digest: a.Digest}
	if key != nil {
		if q.Key, err = x509.MarshalPKIXPublicKey(key); err != nil {
			return q, err
		}
	}
	if a.Content != nil {
		q.Content = a.Content
		_, err = a.Content.Seek(0, io.SeekStart)
	}
	return q, err
}

func resultOf(verified sigstore.Answer, key crypto.PublicKey) *Result {
	if key != nil {
		return &Result{Evidence: manifest.Evidence{Signer: keyring.ID(key)}}
	}
	return &Result{Evidence: verified.Certified}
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
