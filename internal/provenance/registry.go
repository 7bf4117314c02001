package provenance

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/sigstore/sigstore/pkg/signature"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sigstore"
)

// A RegistrySignature is one entry of a release's dist.signatures.
type RegistrySignature struct {
	KeyID     string `json:"keyid"`
	Signature string `json:"sig"`
}

// ErrUnknownKeys means that no signature is by a known key, so they prove nothing either way.
var ErrUnknownKeys = errors.New("signed only with unknown keys")

type registryKey struct {
	id       string
	verifier signature.Verifier
	expires  time.Time
}

// parseRegistryKeys reads Sigstore's TUF target, and a registry's own /-/npm/v1/keys.
func parseRegistryKeys(raw []byte) (keys []registryKey, err error) {
	var file struct {
		Keys []struct {
			KeyID, KeyUsage string
			Key             []byte
			Expires         time.Time
			PublicKey       struct {
				RawBytes []byte
				ValidFor struct{ End time.Time }
			}
		}
	}
	if err := json.Unmarshal(raw, &file); err != nil {
		return nil, err
	}
	for _, k := range file.Keys {
		if k.KeyUsage != "" && k.KeyUsage != "npm:signatures" {
			continue
		}
		if k.Key == nil {
			k.Key = k.PublicKey.RawBytes
			k.Expires = k.PublicKey.ValidFor.End
		}
		public, err := x509.ParsePKIXPublicKey(k.Key)
		if err != nil {
			return nil, fmt.Errorf("key %s: %w", k.KeyID, err)
		}
		verifier, err := signature.LoadDefaultVerifier(public)
		if err != nil {
			return nil, fmt.Errorf("key %s: %w", k.KeyID, err)
		}
		keys = append(keys, registryKey{k.KeyID, verifier, k.Expires})
	}
	if len(keys) == 0 {
		return nil, errors.New("it lists no signing key")
	}
	return keys, nil
}

// Registry checks a registry's signatures over message, and returns the ID of a key that vouches for it.
// A key does not vouch for what was published after it expired. published may be zero.
func (v *Verifier) Registry(
	ctx context.Context, message string, signatures []RegistrySignature, published time.Time,
) (keyID string, err error) {
	err = v.registry.check(ctx, func(keys []registryKey) error {
		verdict := ErrUnknownKeys
		for _, s := range signatures {
			for _, key := range keys {
				if key.id != s.KeyID {
					continue
				}
				decoded, err := base64.StdEncoding.DecodeString(s.Signature)
				switch {
				case err != nil || key.verifier.VerifySignature(bytes.NewReader(decoded), strings.NewReader(message)) != nil:
					return problem.Refuse("the registry's signature: key %s did not sign this name, version and digest", key.id)
				case key.expires.IsZero() || !published.After(key.expires):
					keyID = key.id
					verdict = nil
				case verdict != nil:
					verdict = problem.Refuse("the registry's signature: key %s expired on %s, before this was published", key.id,
						key.expires.Format(time.DateOnly))
				}
			}
		}
		return verdict
	})
	return keyID, err
}

// Publication verifies the attestation in which an npm registry says that it has published an artifact.
// One by an unknown key proves nothing either way, but must still be about that artifact.
func (v *Verifier) Publication(ctx context.Context, raw []byte, artifact Artifact) (*Result, error) {
	unverified, err := candidate{raw, true}.read(ctx)
	if err != nil {
		return nil, err
	}
	envelope := cmp.Or(unverified.Envelope, &sigstore.Envelope{})
	var signatures []RegistrySignature
	for _, s := range envelope.Signatures {
		signatures = append(signatures, RegistrySignature{s.KeyID, base64.StdEncoding.EncodeToString(s.Bytes)})
	}
	signed := dsse.PAE(envelope.PayloadType, envelope.Payload)
	if _, err := v.Registry(ctx, string(signed), signatures, time.Time{}); err != nil && !errors.Is(err, ErrUnknownKeys) {
		return nil, err
	}
	result := &Result{}
	return result, result.readStatement(envelope.Payload, artifact)
}
