package team

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

// platformOf and an image's digest stand in the reason of each platform that was revoked with it, so an undo needs no registry.
const platformOf = "[platform of "

func platformMark(image string) string { return platformOf + image + "] " }

// AddPlatforms adds the platforms of the images among what a user typed, since each may be signed and run by its own digest.
func AddPlatforms(ctx context.Context, s *session.Session, given []string, revocations map[string]string) error {
	reasons, err := s.Repo.Revocations()
	if err != nil {
		return err
	}
	maps.Copy(reasons, revocations)
	for _, what := range given {
		image := imageNamed(s, what)
		reason, named := revocations[string(image.Digest)]
		if !named {
			continue
		}
		platforms, err := platformsOf(ctx, s, image)
		if err != nil {
			s.UI.Notice("if %s is an image with several platforms, they may still run by their own digests: %v", what, err)
		}
		mark := platformMark(string(image.Digest))
		for _, platform := range platforms {
			before, revoked := reasons[string(platform)]
			if !revoked {
				before = reason
			} else if !strings.HasPrefix(before, platformOf) || strings.Contains(before, mark) {
				continue
			}
			reasons[string(platform)] = mark + before
			revocations[string(platform)] = mark + before
		}
	}
	return nil
}

// imageNamed has no digest for what cannot be an image, and no repository for a bare digest.
func imageNamed(s *session.Session, what string) (image oci.Reference) {
	if digest, err := manifest.ParseDigest(what); err == nil {
		if strings.HasPrefix(string(digest), "sha256:") {
			image.Digest = digest
		}
	} else if image, err = oci.ParseReference(what); err == nil {
		image.Digest = cmp.Or(image.Digest, s.ApprovedDigest(image))
	}
	return image
}

func platformsOf(ctx context.Context, s *session.Session, image oci.Reference) ([]manifest.Digest, error) {
	keys, _ := session.ImageKeys(s.Repo) // the registry may still know
	for _, key := range keys {
		if m, err := s.Repo.Approved(key); err == nil && len(m.Packages) > 0 && m.Packages[0].Digest == image.Digest {
			plan, err := ecosystem.DecodePlan[oci.Plan](m.Plan)
			return plan.Platforms(), err
		}
	}
	if image.Repository == "" {
		return nil, errors.New("no approved image has that digest, so revoke it as NAME@DIGEST")
	}
	host, _, _ := strings.Cut(image.Repository, "/")
	if !slices.ContainsFunc(s.Policy.Images, func(block policy.Image) bool { return block.NamesHost(host) }) {
		return nil, errors.New("it is not approved, and no image block names its registry")
	}
	return oci.Platforms(ctx, oci.Registry(s.Sources.Images().Client, image.Repository), image.Digest)
}

// releasePlatforms returns the platforms that are lifted with some images, and new reasons for those that another still holds.
func releasePlatforms(current map[string]string, images []string) (lifted []string, held map[string]string) {
	held = map[string]string{}
	for what, before := range current {
		if !strings.HasPrefix(before, platformOf) || slices.Contains(images, what) {
			continue
		}
		reason := before
		for _, image := range images {
			reason = strings.Replace(reason, platformMark(image), "", 1)
		}
		if !strings.HasPrefix(reason, platformOf) {
			lifted = append(lifted, what)
		} else if reason != before {
			held[what] = reason
		}
	}
	return lifted, held
}

// reworded returns the platforms that are revoked already, and whose entries give way to the new ones.
func reworded(current, revocations map[string]string) (replaced []string) {
	for what := range revocations {
		if strings.HasPrefix(current[what], platformOf) {
			replaced = append(replaced, what)
		}
	}
	return replaced
}
