package testsigstore

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"time"

	"github.com/secure-systems-lab/go-securesystemslib/encrypted"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

// ImageSignature is the predicate type of a bundle that only signs an image.
const ImageSignature = "https://sigstore.dev/cosign/sign/v1"

// The annotations of cosign's legacy layers.
const (
	signatureAnnotation   = "dev.cosignproject.cosign/signature"
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	// LogAnnotation holds the log's promise.
	LogAnnotation = "dev.sigstore.cosign/bundle"
)

// A Key signs images.
type Key struct{ private *ecdsa.PrivateKey }

// NewKey makes one.
func NewKey() Key { return Key{newKey()} }

// Public returns cosign.pub.
func (k Key) Public() []byte { return must(cryptoutils.MarshalPublicKeyToPEM(k.private.Public())) }

// Private returns cosign.key, with an empty password and the cheapest derivation that cosign accepts.
func (k Key) Private() []byte {
	sealed := must(encrypted.EncryptWithCustomKDFParameters(must(x509.MarshalPKCS8PrivateKey(k.private)), nil, encrypted.Legacy))
	return cryptoutils.PEMEncode(cryptoutils.EncryptedSigstorePrivateKeyPEMType, sealed)
}

// SignImage returns a layer for the .sig tag.
func (k Key) SignImage(name, digest string) (payload []byte, annotations map[string]string) {
	payload = must(json.Marshal(object{"optional": nil, "critical": object{
		"type": "cosign container image signature", "identity": object{"docker-reference": name},
		"image": object{"docker-manifest-digest": digest},
	}}))
	return payload, map[string]string{signatureAnnotation: base64.StdEncoding.EncodeToString(sign(k.private, payload))}
}

// SignImage returns a layer for the .sig tag, which the build's workflow signed.
func (a *Authority) SignImage(b Build) (payload []byte, annotations map[string]string) {
	now := time.Now()
	leaf, key := a.issue(b, now)
	payload, annotations = Key{key}.SignImage(b.Subject, "sha256:"+b.Digest["sha256"])
	sum := sha256.Sum256(payload)
	body := must(json.Marshal(object{"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": object{
		"data":      object{"hash": object{"algorithm": "sha256", "value": hex.EncodeToString(sum[:])}},
		"signature": object{"content": annotations[signatureAnnotation], "publicKey": object{"content": certificatePEM(leaf)}},
	}}))
	return payload, a.annotate(annotations[signatureAnnotation], leaf, base64.StdEncoding.EncodeToString(body), now.Unix())
}

// AttestImage returns a layer for the .att tag.
func (a *Authority) AttestImage(b Build) (envelope []byte, annotations map[string]string) {
	leaf, signed, entry := a.certify(b)
	annotations = a.annotate("", leaf, entry["canonicalizedBody"], entry["integratedTime"].(int64))
	annotations["predicateType"] = b.PredicateType
	return must(json.Marshal(signed)), annotations
}

// BundleForImage returns a bundle of version 0.3, as a referrer carries it.
func (a *Authority) BundleForImage(b Build) []byte {
	leaf, envelope, entry := a.certify(b)
	a.prove(entry)
	return must(json.Marshal(object{
		"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "dsseEnvelope": envelope,
		"verificationMaterial": object{"certificate": object{"rawBytes": leaf}, "tlogEntries": []object{entry}},
	}))
}

func (a *Authority) annotate(signature string, leaf []byte, body any, integrated int64) map[string]string {
	logged := tlog.RekorPayload{Body: body, IntegratedTime: integrated, LogID: must(a.log.RekorLogID())}
	return map[string]string{
		signatureAnnotation:   signature,
		certificateAnnotation: string(certificatePEM(leaf)),
		LogAnnotation: string(must(json.Marshal(object{
			"SignedEntryTimestamp": must(a.log.RekorSignPayload(logged)), "Payload": logged,
		}))),
	}
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
