package oci

import (
	"context"
	"maps"
	"slices"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// Platforms returns the manifests that an image lists, at any depth. It verifies no signature.
// With an error, it returns those that it had found.
func Platforms(ctx context.Context, source Source, image manifest.Digest) (found []manifest.Digest, err error) {
	for queue := []manifest.Digest{image}; len(queue) > 0; queue = queue[1:] {
		index, err := readManifest(ctx, source, string(queue[0]))
		if err != nil {
			return found, err
		}
		for _, listed := range index.Manifests {
			if len(found) == maxManifests {
				return found, problem.Fail("it lists more than %d manifests, which is the limit", maxManifests)
			}
			found = append(found, digestOf(listed))
			if listed.MediaType.IsIndex() {
				queue = append(queue, digestOf(listed))
			}
		}
	}
	return found, nil
}

// Platforms returns the manifests below an approved image, without its signatures.
func (p Plan) Platforms() (found []manifest.Digest) {
	others := slices.AppendSeq([]manifest.Digest{p.Image, p.Signed}, maps.Values(p.Signatures))
	for _, referrer := range p.Referrers {
		others = append(others, referrer.Digest)
	}
	for digest, file := range p.Files {
		if file.MediaType != "" && !slices.Contains(others, digest) {
			found = append(found, digest)
		}
	}
	return found
}
