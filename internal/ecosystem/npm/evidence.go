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

const (
	publishPredicate = "https://github.com/npm/attestation/tree/main/specs/publish/v0.1"
	// maxAttestations is some hundred times the size of a real reply.
	maxAttestations = 4 << 20
)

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
	request := upstream.Request{URL: address, Limit: maxAttestations, FixedLimit: true, Accept: upstream.JSON}
	err = r.Client.Get(ctx, request, func(body io.Reader) error {
		return json.NewDecoder(body).Decode(&reply)
	})
	if err != nil {
		return evidence, pin.WithoutAttestations(err)
	}
	var built []manifest.Evidence
	for _, attestation := range reply.Attestations {
		result, err := r.verify(ctx, pin, attestation.PredicateType, attestation.Bundle)
		if err != nil {
			return nil, err
		}
		if provenance.IsProvenance(attestation.PredicateType) && built == nil {
			built = append(built, result.Evidence)
		}
	}
	return append(evidence, built...), nil
}

// verify returns nil for a kind of attestation that provgate does not know.
func (r registry) verify(ctx context.Context, pin *ecosystem.Pin, predicateType string, bundle []byte) (*provenance.Result, error) {
	check := r.Verifier.Attestation
	what := "the provenance"
	if predicateType == publishPredicate {
		check = r.Verifier.Publication
		what = "the registry's publish attestation"
	} else if !provenance.IsProvenance(predicateType) {
		return nil, nil
	}
	result, err := check(ctx, bundle, provenance.Artifact{Algorithm: pin.Digest.Algorithm(), Digest: pin.Digest.Hex()})
	switch {
	case err != nil:
		return nil, err
	case result.PredicateType != predicateType:
		return nil, problem.Refuse("%s: what is signed is %q", what, result.PredicateType)
	case !slices.ContainsFunc(result.Subjects, func(subject string) bool { return policy.Identify(subject) == policy.Identify(pin.PURL) }):
		return nil, problem.Refuse("%s: it is for %s", what, result.Subjects[0])
	case predicateType == publishPredicate:
		return result, nil
	}
	return result, result.CheckRepository()
}
