package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// ImageOptions are the flags of provgate image verify. With a signer, the policy's block is not used.
type ImageOptions struct {
	Options
	// As names the image in a layout.
	As string
	// Index may cover the image.
	Index manifest.Digest
}

// An Image is one that has been verified.
type Image struct {
	*oci.Verified
	// Reference is what it would be approved as.
	Reference oci.Reference
	layout    *oci.Layout
}

// OneImage checks an image in a registry or a layout.
func OneImage(ctx context.Context, s *session.Session, given string, o ImageOptions) (image Image, err error) {
	check := oci.Check{Verifier: verifier(s, o.TrustedRoot), Limit: s.Policy.Limits.Document}
	wanted, err := locateImage(ctx, s, given, o, &image, &check)
	if err != nil {
		return image, err
	}
	block, err := imageBlock(s, wanted, o.Options)
	if err != nil {
		return image, err
	}
	check.Demand = block.Demand
	check.Unsigned = block.Unsigned
	for _, separate := range slices.Compact([]string{block.Signatures, os.Getenv("COSIGN_REPOSITORY")}) {
		if separate == "" || image.layout != nil {
			continue
		}
		place, err := oci.ParseReference(separate)
		if err != nil {
			return image, err
		}
		check.Separate = append(check.Separate, oci.Registry(s.Sources.Images().Client, place.Repository))
	}
	image.Verified, err = check.Verify(ctx, wanted)
	if errors.Is(err, policy.ErrNotSigned) && !o.NamesSigner() {
		return image, refuseUnsigned(err, image.Pinned, block)
	}
	if err != nil {
		return image, err
	}
	if image.layout != nil {
		pins, err := image.Pins(ctx)
		if err == nil {
			err = image.layout.Each(pins.Packages, oci.Hash)
		}
		if err != nil {
			return image, err
		}
	}
	return image, imageRevoked(s, image)
}

// locateImage sets the check's source, and returns what to ask that for.
func locateImage(
	ctx context.Context, s *session.Session, given string, o ImageOptions, image *Image, check *oci.Check,
) (wanted oci.Reference, err error) {
	if !strings.HasPrefix(given, oci.LayoutPrefix) {
		wanted, err = oci.ParseReference(given)
		image.Reference = wanted
		check.Source = oci.Registry(s.Sources.Images().Client, wanted.Repository)
		check.Indexes = func() []manifest.Digest { return append(approvedDigests(s, wanted.Repository), o.Index) }
		return wanted, err
	}
	if image.layout, wanted, err = oci.OpenLayout(ctx, given, s.Project.Locate); err != nil {
		return wanted, err
	}
	// A layout's own word for its name is not signed, and must not choose its block.
	image.Reference = wanted
	if o.As == "" && !o.NamesSigner() {
		return wanted, problem.Fail("nothing says which image %s is, and so which block applies", given).
			Hint("name it: --as %s", cmp.Or(wanted.Repository, "REFERENCE"))
	}
	if o.As != "" {
		if image.Reference, err = oci.ParseReference(o.As); err != nil {
			return wanted, err
		}
		if named := image.Reference.Digest; named != "" && named != wanted.Digest {
			return wanted, problem.Refuse("%s: it is %s, not %s", given, wanted.Digest, named)
		}
		wanted.Repository = image.Reference.Repository
		if !strings.HasSuffix(o.As, ":"+image.Reference.Tag) {
			image.Reference.Digest = wanted.Digest
		}
	}
	place, _, _ := strings.Cut(strings.TrimPrefix(given, oci.LayoutPrefix), "@")
	place, _, _ = strings.Cut(place, ":")
	wanted.Repository = cmp.Or(wanted.Repository, oci.LayoutPrefix+place)
	check.Source = image.layout
	check.Indexes = image.layout.Entries
	return wanted, err
}

func imageBlock(s *session.Session, wanted oci.Reference, o Options) (block policy.Image, err error) {
	if !o.NamesSigner() {
		block, err = ImageBlock(s, wanted)
	} else {
		signer := policy.Signer{Identity: cmp.Or(o.Identity, "*"), Issuer: o.Issuer, Repository: o.Repository}
		if signer.Key, err = artifactKey(s, o.Key); signer.Key != nil {
			block.Repository = o.Repository
		}
		block.Signers = []policy.Signer{signer}
		block.Threshold = 1
	}
	if o.PredicateType != "" {
		block.Attestations = append(slices.Clip(block.Attestations), o.PredicateType)
	}
	return block, err
}

// imageRevoked looks at the image, its children, and the index that vouches for it.
func imageRevoked(s *session.Session, image Image) (err error) {
	pkg := image.Package()
	for _, digest := range image.Digests() {
		if s.Repo != nil && err == nil {
			pkg.Digest = digest
			err = s.Repo.Revoked(pkg)
		}
	}
	return err
}

// approvedDigests only says where to look: what it finds is verified anew.
func approvedDigests(s *session.Session, repository string) (digests []manifest.Digest) {
	if s.Repo == nil {
		return nil
	}
	keys, _ := session.ImageKeys(s.Repo)
	for _, key := range keys {
		if m, err := s.Repo.Approved(key); err == nil && strings.HasPrefix(m.Name, repository+"@") && len(m.Packages) > 0 {
			digests = append(digests, m.Packages[0].Digest)
		}
	}
	return digests
}

// Keep stores the files that verifying has read, and all those of a layout, which no registry may have.
func (image Image) Keep(store *treestore.Store, pins *oci.Pins) error {
	keep := func(content io.Reader, digest manifest.Digest) error {
		_, err := store.Put(content, digest)
		return err
	}
	for digest, content := range pins.Read {
		if err := keep(bytes.NewReader(content), digest); err != nil {
			return err
		}
	}
	if image.layout == nil {
		return nil
	}
	return image.layout.Each(pins.Packages, keep)
}
