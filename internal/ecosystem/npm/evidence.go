package npm

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// maxAttestations is some hundred times the size of a real reply.
const maxAttestations = 4 << 20

// Attest verifies the registry's signature and the provenance that a release's metadata claims.
func (r registry) Attest(ctx context.Context, pin *ecosystem.Pin) (evidence []manifest.Evidence, err error) {
	claims, _ := pin.Listed.Claims.(dist)
	// Both are over the listed digest, so they say nothing about bytes that were pinned by another.
	if pin.Listed.Digest != pin.Digest {
		return nil, nil
	}
	if len(claims.Signatures) > 0 {
		keyID, err := r.Verifier.Registry(ctx, pin.String()+":"+claims.Integrity, claims.Signatures, pin.Listed.Published)
		if err == nil {
			evidence = append(evidence, manifest.Evidence{Kind: manifest.Registry, Signer: keyID})
		} else if !errors.Is(err, provenance.ErrUnknownKeys) {
			return nil, err
		}
	}
	if claims.Attestations == nil {
		return evidence, nil
	}

	// Asked of the package's own source, whatever address the metadata gives.
	var reply provenance.Attestations
	address := pin.Source + "/-/npm/v1/attestations/" + strings.Replace(pin.String(), "/", "%2f", 1)
	err = r.Client.Get(ctx, upstream.Request{URL: address, Limit: maxAttestations, Accept: upstream.JSON}, func(body io.Reader) error {
		return json.NewDecoder(body).Decode(&reply)
	})
	if errors.Is(err, upstream.ErrNotFound) {
		return evidence, nil // many mirrors copy the claim but not the attestations
	}
	if err != nil {
		return nil, err
	}
	for _, attestation := range reply.Attestations {
		if !provenance.IsProvenance(attestation.PredicateType) {
			continue // npm's own "publish" attestation repeats its signature
		}
		result, err := r.Verifier.Attestation(ctx, attestation.Bundle,
			provenance.Artifact{Algorithm: pin.Digest.Algorithm(), Digest: pin.Digest.Hex()})
		switch {
		case err != nil:
			return nil, err
		case result.PredicateType != attestation.PredicateType:
			return nil, problem.Refuse("the provenance: what is signed is %q", result.PredicateType)
		case !slices.ContainsFunc(result.Subjects, func(subject string) bool { return policy.Identify(subject) == policy.Identify(pin.PURL) }):
			return nil, problem.Refuse("the provenance: it is for %s", result.Subjects[0])
		}
		return append(evidence, result.Evidence), result.CheckRepository()
	}
	return evidence, nil
}
