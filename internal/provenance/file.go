package provenance

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"io"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/sigstore/sigstore/pkg/signature"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// An Attestations document is what an npm registry sends.
type Attestations struct {
	Attestations []struct {
		PredicateType string          `json:"predicateType"`
		Bundle        json.RawMessage `json:"bundle"`
	} `json:"attestations"`
}

// File verifies an artifact against a file of signatures: a Sigstore bundle, a
// DSSE envelope, several of those one after another, npm's list of them, or a PEP 740
// file. One that holds is enough.
func (v *Verifier) File(ctx context.Context, file []byte, artifact Artifact, signer Signer) (*Result, error) {
	if signer.Key == nil && (signer.Issuer == "" || (signer.Identity == "" && signer.Repository == "")) {
		return nil, errors.New("anybody can sign, so a key is needed, or an issuer with an identity or a repository")
	}
	candidates, err := split(file)
	if err != nil {
		return nil, err
	}
	var failures problem.List
	for _, c := range candidates {
		result, err := v.one(ctx, c, artifact, signer)
		if err == nil {
			return result, nil
		}
		failures = append(failures, err)
	}
	return nil, failures.Err()
}

func (v *Verifier) one(ctx context.Context, c candidate, artifact Artifact, signer Signer) (*Result, error) {
	var envelope dsse.Envelope
	if json.Unmarshal(c.raw, &envelope) != nil || envelope.PayloadType == "" {
		return v.bundle(ctx, c, artifact, signer)
	}
	if signer.Key == nil {
		return nil, problem.Fail("cannot check a bare DSSE envelope by identity: it has no log entry or timestamp, " +
			"so nothing shows that its certificate was valid when it signed").
			Hint("ask its publisher for a Sigstore bundle, or give the signer's key")
	}
	key, err := signature.LoadDefaultVerifier(signer.Key)
	if err != nil {
		return nil, err
	}
	payload, err := envelope.DecodeB64Payload()
	if err != nil || envelope.PayloadType != payloadType {
		return nil, wrong("its envelope holds no in-toto statement")
	}
	for _, s := range envelope.Signatures {
		// Decoded as the payload is, in either alphabet that DSSE allows.
		decoded, err := (&dsse.Envelope{Payload: s.Sig}).DecodeB64Payload()
		if err == nil && key.VerifySignature(bytes.NewReader(decoded), bytes.NewReader(dsse.PAE(envelope.PayloadType, payload))) == nil {
			result := &Result{Evidence: manifest.Evidence{Signer: keyring.ID(signer.Key)}}
			if err := result.readStatement(payload, artifact); err != nil {
				return nil, err
			}
			return result, signer.match(result)
		}
	}
	return nil, wrong("that key did not make it")
}

func split(file []byte) (candidates []candidate, err error) {
	for values := json.NewDecoder(bytes.NewReader(text.TrimBOM(file))); ; {
		var value json.RawMessage
		if err := values.Decode(&value); err == io.EOF {
			break
		} else if err != nil {
			return nil, wrong("its file is not valid JSON: %v", err)
		}
		found, err := candidatesIn(value)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, found...)
	}
	if len(candidates) == 0 {
		return nil, wrong("its file is empty")
	}
	return candidates, nil
}

func candidatesIn(value []byte) (candidates []candidate, err error) {
	var list Attestations
	if json.Unmarshal(value, &list) == nil && list.Attestations != nil {
		for _, attestation := range list.Attestations {
			candidates = append(candidates, candidate{attestation.Bundle, true})
		}
		return candidates, nil
	}
	for _, attestation := range pythonAttestations(value) {
		bundle, err := attestation.Bundle()
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, candidate{bundle, false})
	}
	if candidates == nil {
		return []candidate{{value, false}}, nil
	}
	return candidates, nil
}

// All returns what each signature in a file proves under the key or, if that is nil, under anybody's certificate.
// The error is the first reason why one could not be checked.
func (v *Verifier) All(
	ctx context.Context, file []byte, artifact Artifact, key crypto.PublicKey,
) (evidence []manifest.Evidence, unchecked error) {
	candidates, _ := split(file) // a malformed file proves nothing
	for _, c := range candidates {
		if result, err := v.one(ctx, c, artifact, Signer{Key: key}); err == nil {
			evidence = append(evidence, result.Origin())
		} else if !problem.Refused(err) {
			unchecked = cmp.Or(unchecked, err)
		}
	}
	return evidence, unchecked
}
