package pypi

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

const (
	publishPredicate = "https://docs.pypi.org/attestations/publish/v1"
	// maxProvenance is some hundred times the size of a real reply.
	maxProvenance = 4 << 20
)

// Attest verifies every attestation that the index has for a file.
func (r *registry) Attest(ctx context.Context, pin *ecosystem.Pin) (evidence []manifest.Evidence, err error) {
	found, _ := pin.Listed.Claims.(claims)
	if found.Provenance == "" || pin.Digest.Algorithm() != "sha256" {
		return nil, nil
	}
	// Many mirrors copy the link to the index that they mirror, which is not this name's source.
	address := found.Provenance
	if _, rest, standard := strings.Cut(address, "/integrity/"); standard {
		address = strings.TrimSuffix(pin.Source, "/simple") + "/integrity/" + rest
	}
	request := upstream.Request{
		URL: address, Source: pin.Source, Limit: maxProvenance, FixedLimit: true, Accept: "application/vnd.pypi.integrity.v1+json",
	}
	body, err := r.Client.Bytes(ctx, request)
	if err != nil {
		return nil, pin.WithoutAttestations(err)
	}
	var object provenance.PythonProvenance
	if err := json.Unmarshal(body, &object); err != nil {
		return nil, problem.Refuse("the provenance: it is not in PEP 740's form (%v)", err)
	}
	for _, bundle := range object.Bundles {
		for _, a := range bundle.Attestations {
			result, err := r.verify(ctx, a, pin.Package)
			if err != nil {
				return nil, err
			}
			if claimed := bundle.Publisher.Repository; !strings.HasSuffix(strings.ToLower(result.Repository), strings.ToLower(claimed)) {
				return nil, problem.Refuse("the provenance: the index names the publisher %s, but it was signed from %q", claimed, result.Repository)
			}
			// A publisher that is a mere account ties the file to no source.
			result.Kind = manifest.Attested
			if result.Repository != "" && evidence == nil {
				evidence = append(evidence, result.Evidence)
			}
		}
	}
	return evidence, nil
}

func (r *registry) verify(ctx context.Context, a provenance.PythonAttestation, pkg manifest.Package) (*provenance.Result, error) {
	bundle, err := a.Bundle()
	if err != nil {
		return nil, err
	}
	result, err := r.Verifier.Attestation(ctx, bundle, provenance.Artifact{Algorithm: "sha256", Digest: pkg.Digest.Hex()})
	switch {
	case err != nil:
		return nil, err
	case result.PredicateType != publishPredicate && !provenance.IsProvenance(result.PredicateType):
		return nil, problem.Refuse("the provenance: what is signed is %q", result.PredicateType)
	case !slices.ContainsFunc(result.Subjects, func(subject string) bool { return sameFile(pkg.Name, subject, pkg.File) }):
		return nil, problem.Refuse("the provenance: it is for %s", result.Subjects[0])
	case result.Repository != "":
		return result, result.CheckRepository()
	}
	return result, nil
}

// sameFile ignores how a name is spelt, and the order of a wheel's tags.
func sameFile(name, a, b string) bool {
	aTags, _ := tagsOf(a)
	bTags, _ := tagsOf(b)
	return strings.HasPrefix(normalize(a), name+"-") && isWheel(a) == isWheel(b) && sameVersion(versionOf(name, a), versionOf(name, b)) &&
		slices.Equal(aTags, bTags)
}
