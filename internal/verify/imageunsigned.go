package verify

import (
	"context"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// ByDigestAlone describes an image that passed with no evidence.
const ByDigestAlone = "the policy allows this digest without a signature"

// ImageBlock returns the policy's block for an image. If there is none, the hints give both ways to let the image in.
func ImageBlock(s *session.Session, wanted oci.Reference) (policy.Image, error) {
	block, err := s.Policy.Image(wanted.Repository)
	if err != nil {
		return block, offerUnsigned(err, wanted)
	}
	return block, nil
}

// refuseUnsigned words the refusal of an image for which no evidence was found. Without signers, none was looked at.
func refuseUnsigned(refusal error, pinned oci.Reference, block policy.Image) error {
	if len(block.Signers) == 0 {
		refusal = problem.Refuse("%s: %w", pinned, policy.ErrOtherDigest)
	}
	return offerUnsigned(refusal, pinned)
}

func offerUnsigned(refusal error, image oci.Reference) error {
	return problem.Fail("%w", refusal).Hint("to allow it unsigned: %s", problem.Command("allow", policy.Unsigned+":"+image.String()))
}

// ResolveTag returns the digest that a tag has now. It verifies nothing.
func ResolveTag(ctx context.Context, s *session.Session, tagged oci.Reference) (manifest.Digest, error) {
	return oci.Resolve(ctx, oci.Registry(s.Sources.Images().Client, tagged.Repository), tagged)
}

// PinGrants puts a digest in place of the tag in each grant for an unsigned image, since a policy holds only digests.
func PinGrants(ctx context.Context, s *session.Session, grants []string) ([]string, error) {
	pinned := slices.Clone(grants)
	for i, grant := range grants {
		given, isImage := strings.CutPrefix(grant, policy.Unsigned+":")
		image, err := oci.ParseReference(given)
		if !isImage || err != nil {
			continue // the policy reports a grant that is malformed
		}
		if image.Digest == "" {
			if image.Digest, err = ResolveTag(ctx, s, image); err != nil {
				return nil, err
			}
		}
		pinned[i] = policy.Unsigned + ":" + image.String()
	}
	return pinned, nil
}
