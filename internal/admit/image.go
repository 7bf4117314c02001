package admit

import (
	"context"
	"errors"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/verify"
	"github.com/provgate/provgate/manifest"
)

// An imageRequest asks to pin an image in a registry or a layout.
type imageRequest struct {
	given   string
	options verify.ImageOptions
	// verified is set once the request is established.
	verified verify.Image
}

func (r *imageRequest) establish(ctx context.Context, a admission) (*Candidate, error) {
	s := a.session
	image, err := verify.OneImage(ctx, s, r.given, r.options)
	if err != nil {
		return nil, err
	}
	r.verified = image
	pins, err := image.Pins(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range pins.Packages {
		if err := s.Repo.Check(p); err != nil {
			return nil, err
		}
	}
	if err := image.Keep(s.Store, pins); err != nil {
		return nil, err
	}
	found := manifest.Manifest{Key: image.Reference.Key(), Name: image.Reference.String(), Ecosystem: oci.Name, Packages: pins.Packages}
	found.Plan, err = ecosystem.EncodePlan(pins.Plan)
	return &Candidate{Change: imageChange(s, image), manifest: found}, err
}

func imageChange(s *session.Session, image verify.Image) approve.Change {
	change := approve.Change{Name: image.Reference.String(), Packages: 1}
	if before := s.ApprovedDigest(image.Reference); before != "" && before != image.Pinned.Digest {
		change.Changed = []approve.Upgrade{{Name: image.Pinned.Repository, From: string(before), To: string(image.Pinned.Digest)}}
		change.Notes = []string{"the tag has moved since it was approved"}
	} else {
		change.Added = []string{image.Pinned.String()}
	}
	if image.Unsigned {
		change.Notes = append(change.Notes, verify.ByDigestAlone)
	}
	for _, e := range image.Evidence {
		change.Signed = append(change.Signed, verify.DescribeEvidence(e))
	}
	return change
}

// ApprovedImage returns the approval of a reference, and contacts no registry if there is one.
func ApprovedImage(ctx context.Context, s *session.Session, given string, consent bool) (*manifest.Verified, error) {
	if strings.HasPrefix(given, oci.LayoutPrefix) {
		return nil, problem.Fail("a layout runs under a name").
			Hint("to give it one: %s", problem.Command("image", "approve", "--as", "REFERENCE", given))
	}
	wanted, err := oci.ParseReference(given)
	if err != nil {
		return nil, err
	}
	verified, err := s.Accepted(wanted.Key())
	if !needsApproval(s, wanted.Key(), err, consent) {
		return verified, err
	}
	if _, err := verify.ImageBlock(s, wanted); err != nil {
		return nil, err
	}
	if !consent && !s.UI.Interactive() {
		return nil, problem.Refuse("%s: it is not approved", wanted).Hint("to review it: %s", problem.Command("image", "approve", given))
	}
	_, approval, err := Image(ctx, s, given, "", consent)
	return approval.Manifest, err
}

// Image verifies an image and pins it. A tag gets a manifest beside that of its digest, which outlasts the tag's next move.
// as names the image in a layout.
func Image(ctx context.Context, s *session.Session, given, as string, consent bool) (image verify.Image, a session.Approval, err error) {
	request := &imageRequest{given: given, options: verify.ImageOptions{As: as}}
	candidate, err := Build(ctx, s, request, consent)
	if err != nil {
		return image, a, err
	}
	image = request.verified
	unsigned, err := unsignedOf(s, candidate, image)
	if err == nil && len(unsigned) > 0 {
		a.Change = &candidate.Change
		err = ask(s.UI, candidate.Change, consent)
	}
	if err == nil {
		err = SignAll(s, unsigned)
	}
	if err == nil {
		a.Manifest, err = s.Repo.Manifest(image.Reference.Key())
	}
	return image, a, err
}

// unsignedOf returns the manifests of an image's digest and tag, unless they are approved as they are.
func unsignedOf(s *session.Session, candidate *Candidate, image verify.Image) (unsigned []*Candidate, err error) {
	references := []oci.Reference{image.Pinned}
	if image.Reference.Key() != image.Pinned.Key() {
		references = append(references, image.Reference)
	}
	for _, reference := range references {
		filed := *candidate
		filed.manifest.Key = reference.Key()
		filed.manifest.Name = reference.String()
		_, lookup := s.Repo.Manifest(reference.Key())
		if errors.Is(lookup, policy.ErrRevoked) && s.ApprovedDigest(reference) == image.Pinned.Digest {
			return nil, lookup
		}
		current, _ := s.Repo.Approved(reference.Key())
		if lookup != nil || !sameButForDates(filed.manifest, current) {
			unsigned = append(unsigned, &filed)
		}
	}
	return unsigned, nil
}
