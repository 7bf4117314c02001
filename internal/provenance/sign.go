package provenance

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"github.com/provgate/provgate/manifest"
)

const (
	// BundleType is the media type of what Sign returns.
	BundleType  = bundleTypes + ".v0.3+json"
	payloadType = "application/vnd.in-toto+json"
)

// Sign returns an in-toto statement about one artifact as a Sigstore bundle, on one line. The key is
// Ed25519, so the same statement always gives the same bytes. Nothing goes to a transparency log.
func Sign(key crypto.Signer, subject string, digest manifest.Digest, predicateType string, predicate any) ([]byte, error) {
	type object = map[string]any
	payload, err := json.Marshal(object{
		"_type": "https://in-toto.io/Statement/v1", "predicateType": predicateType, "predicate": predicate,
		"subject": []object{{"name": subject, "digest": object{digest.Algorithm(): digest.Hex()}}},
	})
	if err != nil {
		return nil, err
	}
	signature, err := key.Sign(rand.Reader, dsse.PAE(payloadType, payload), crypto.Hash(0))
	if err != nil {
		return nil, err
	}
	der, _ := x509.MarshalPKIXPublicKey(key.Public()) // it has just signed
	hint := sha256.Sum256(der)
	return json.Marshal(object{
		"mediaType":            BundleType,
		"verificationMaterial": object{"publicKey": object{"hint": hint[:]}},
		"dsseEnvelope":         object{"payloadType": payloadType, "payload": payload, "signatures": []object{{"sig": signature}}},
	})
}
