package verify

import (
	"context"
	"crypto"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/session"
)

// Options are the flags of provgate verify. Bundle, Key and TrustedRoot are paths.
type Options struct {
	Bundle, Key, TrustedRoot                    string
	Identity, Issuer, Repository, PredicateType string
}

var signatureEndings = []string{
	".sigstore.json", ".sigstore", ".intoto.jsonl", ".build.slsa", ".bundle", ".publish.attestation", ".provenance",
}

// File checks a file, or ALGORITHM:DIGEST, against its signature.
func File(ctx context.Context, s *session.Session, subject string, o Options) (*provenance.Result, error) {
	var artifact provenance.Artifact
	file, err := os.Open(s.Project.Locate(subject))
	if algorithm, digest, isDigest := strings.Cut(subject, ":"); errors.Is(err, fs.ErrNotExist) && isDigest && digest != "" {
		artifact.Algorithm = algorithm
		artifact.Digest = digest
	} else if err != nil {
		return nil, err
	} else {
		defer file.Close()
		artifact.Content = file
	}
	for _, ending := range signatureEndings {
		if _, err := os.Stat(s.Project.Locate(subject + ending)); o.Bundle == "" && err == nil {
			o.Bundle = subject + ending
		}
	}
	if o.Bundle == "" {
		return nil, problem.Refuse("%s: there is no signature beside it", subject).Hint("name one with --bundle")
	}
	signatures, err := s.ReadDocument(o.Bundle)
	if err != nil {
		return nil, err
	}
	signer := provenance.Signer{Identity: o.Identity, Issuer: o.Issuer, Repository: o.Repository}
	if signer.Key, err = artifactKey(s, o.Key); err != nil {
		return nil, err
	}
	result, err := verifier(s, o.TrustedRoot).File(ctx, signatures, artifact, signer)
	if err == nil && o.PredicateType != "" && result.PredicateType != o.PredicateType {
		return nil, problem.Refuse("the signature: its predicate type is %q, not %q", result.PredicateType, o.PredicateType)
	}
	return result, err
}

// NamesSigner reports whether the flags say who should have signed.
func (o Options) NamesSigner() bool { return o.Key+o.Identity+o.Issuer+o.Repository != "" }

// artifactKey reads the public key in a file, if one is named.
func artifactKey(s *session.Session, file string) (crypto.PublicKey, error) {
	if file == "" {
		return nil, nil
	}
	content, err := s.ReadDocument(file)
	if err != nil {
		return nil, err
	}
	key, err := keyring.DecodePublic(content)
	if err != nil || s.Repo == nil {
		return key, err
	}
	return key, s.Repo.CheckArtifactKey(key)
}

func verifier(s *session.Session, trustedRoot string) *provenance.Verifier {
	if trustedRoot != "" {
		return provenance.New(func(context.Context, string, bool) ([]byte, error) { return s.ReadDocument(trustedRoot) })
	}
	return approve.NewVerifier(s.Repo, s.Policy, s.Sources.Downloads().Client)
}
