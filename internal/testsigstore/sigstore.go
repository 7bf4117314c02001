// Package testsigstore is a Sigstore instance and an npm signing key for tests.
// Its signatures are real, so tests mock no cryptography.
package testsigstore

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"time"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/testing/ca"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

// Issuer is the identity provider of every certificate.
const Issuer = "https://ci.acme.test"

// Provenance is the predicate type of SLSA v1.
const Provenance = "https://slsa.dev/provenance/v1"

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func sign(key *ecdsa.PrivateKey, message []byte) []byte {
	sum := sha256.Sum256(message)
	return must(key.Sign(rand.Reader, sum[:], crypto.SHA256))
}

// An Authority certifies builds, logs their signatures, and signs for a registry.
type Authority struct {
	log         *ca.VirtualSigstore
	root        *x509.Certificate
	rootKey     *ecdsa.PrivateKey
	registryKey *ecdsa.PrivateKey
}

// New makes an authority with new keys.
func New() *Authority {
	root, key, err := ca.GenerateRootCa()
	return &Authority{must(ca.NewVirtualSigstore()), must(root, err), key, newKey()}
}

// TrustedRoot returns its trusted_root.json.
func (a *Authority) TrustedRoot() []byte {
	logs := a.log.RekorLogs()
	for id, log := range logs {
		log.ID = must(hex.DecodeString(id))
	}
	authorities := []root.CertificateAuthority{&root.FulcioCertificateAuthority{Root: a.root, ValidityPeriodStart: time.Now().Add(-time.Hour)}}
	return must(must(root.NewTrustedRoot(root.TrustedRootMediaType01, authorities, nil, nil, logs)).MarshalJSON())
}

// RegistryKeys returns its npm keys, as Sigstore's TUF repository lists them. expires may be zero.
func (a *Authority) RegistryKeys(expires time.Time) []byte {
	key := object{"rawBytes": must(x509.MarshalPKIXPublicKey(a.registryKey.Public())), "validFor": object{"end": expires}}
	return must(json.Marshal(object{"keys": []object{{"keyId": "SHA256:test", "keyUsage": "npm:signatures", "publicKey": key}}}))
}

// RegistrySignatures returns a release's dist.signatures.
func (a *Authority) RegistrySignatures(message string) []object {
	return []object{{"keyid": "SHA256:test", "sig": sign(a.registryKey, []byte(message))}}
}

// A Build is what a workflow attests.
type Build struct {
	Subject       string
	Digest        map[string]string
	PredicateType string
	Predicate     object
	Repository    string
	Commit        string
}

// Identity is the signer of the build.
func (b Build) Identity() string { return b.Repository + "/release.yml@refs/heads/main" }

func (b Build) envelope(key *ecdsa.PrivateKey) (envelope *dsse.Envelope, signature []byte) {
	payload := must(json.Marshal(object{
		"_type": "https://in-toto.io/Statement/v1", "subject": []object{{"name": b.Subject, "digest": b.Digest}},
		"predicateType": b.PredicateType, "predicate": b.Predicate,
	}))
	const payloadType = "application/vnd.in-toto+json"
	signature = sign(key, dsse.PAE(payloadType, payload))
	return &dsse.Envelope{
		PayloadType: payloadType, Payload: base64.StdEncoding.EncodeToString(payload),
		Signatures: []dsse.Signature{{Sig: base64.StdEncoding.EncodeToString(signature)}},
	}, signature
}

// SignWithKey returns a bare DSSE envelope and the public key that made it.
func (b Build) SignWithKey() (envelope, publicKey []byte) {
	key := newKey()
	signed, _ := b.envelope(key)
	return must(json.Marshal(signed)), must(cryptoutils.MarshalPublicKeyToPEM(key.Public()))
}

// Publication is the predicate type of an npm registry's word that it has published a release.
const Publication = "https://github.com/npm/attestation/tree/main/specs/publish/v0.1"

// AttestAsRegistry returns a bundle that the registry's key has signed, with no log entry.
func (a *Authority) AttestAsRegistry(b Build) json.RawMessage {
	envelope, _ := b.envelope(a.registryKey)
	return must(json.Marshal(object{
		"mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1", "dsseEnvelope": envelope,
		"verificationMaterial": object{"publicKey": object{"hint": "SHA256:test"}},
	}))
}

// Attest returns a Sigstore bundle.
func (a *Authority) Attest(b Build) json.RawMessage {
	leaf, envelope, entry := a.certify(b)
	return must(json.Marshal(object{
		"mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1", "dsseEnvelope": envelope,
		"verificationMaterial": object{
			"x509CertificateChain": object{"certificates": []object{{"rawBytes": leaf}}}, "tlogEntries": []object{entry},
		},
	}))
}

// AttestForPyPI returns an attestation as PEP 740 has it.
func (a *Authority) AttestForPyPI(b Build) json.RawMessage {
	leaf, envelope, entry := a.certify(b)
	a.prove(entry)
	return must(json.Marshal(object{
		"version": 1, "verification_material": object{"certificate": leaf, "transparency_entries": []object{entry}},
		"envelope": object{"statement": envelope.Payload, "signature": envelope.Signatures[0].Sig},
	}))
}

// prove adds an inclusion proof to a log entry.
func (a *Authority) prove(entry object) {
	proof := must(a.log.GetInclusionProof(must(base64.StdEncoding.DecodeString(entry["canonicalizedBody"].(string)))))
	entry["inclusionProof"] = object{
		"logIndex": 0, "treeSize": 1, "rootHash": must(hex.DecodeString(*proof.RootHash)), "checkpoint": object{"envelope": *proof.Checkpoint},
	}
}

// issue certifies a fresh key for a build's workflow.
func (a *Authority) issue(b Build, now time.Time) (leaf []byte, key *ecdsa.PrivateKey) {
	key = newKey()
	extension := func(id asn1.ObjectIdentifier, value string) pkix.Extension {
		return pkix.Extension{Id: id, Value: must(asn1.MarshalWithParams(value, "utf8"))}
	}
	return must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		URIs: []*url.URL{must(url.Parse(b.Identity()))}, NotBefore: now.Add(-time.Minute), NotAfter: now.Add(10 * time.Minute),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
		ExtraExtensions: []pkix.Extension{
			{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, 1}, Value: []byte(Issuer)}, // the older form, which cosign reads
			extension(certificate.OIDIssuerV2, Issuer),
			extension(certificate.OIDSourceRepositoryURI, b.Repository),
			extension(certificate.OIDSourceRepositoryDigest, b.Commit),
			extension(certificate.OIDBuildConfigURI, b.Identity()),
		},
	}, a.root, key.Public(), a.rootKey)), key
}

// certify signs a build with a fresh certificate, and logs that.
func (a *Authority) certify(b Build) (leaf []byte, envelope *dsse.Envelope, logged object) {
	now := time.Now()
	leaf, key := a.issue(b, now)
	envelope, signature := b.envelope(key)
	entry := must(a.log.GenerateTlogEntry(must(x509.ParseCertificate(leaf)), envelope, signature, now.Unix(), false))
	logID := must(a.log.RekorLogID())
	promise := must(a.log.RekorSignPayload(tlog.RekorPayload{Body: entry.Body(), IntegratedTime: now.Unix(), LogID: logID}))
	return leaf, envelope, object{
		"logIndex": 0, "logId": object{"keyId": must(hex.DecodeString(logID))}, "kindVersion": object{"kind": "dsse", "version": "0.0.1"},
		"integratedTime": now.Unix(), "inclusionPromise": object{"signedEntryTimestamp": promise}, "canonicalizedBody": entry.Body(),
	}
}
