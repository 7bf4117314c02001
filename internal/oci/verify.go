package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/manifest"
)

// A Check holds images against one demand.
type Check struct {
	Source Source
	// Separate are further places to look for signatures.
	Separate []Source
	Demand   policy.Demand
	Verifier *provenance.Verifier
	// Unsigned are the digests that pass with no evidence.
	Unsigned []manifest.Digest
	// Limit bounds the bytes of an image's signatures.
	Limit int64
	// Indexes returns those that may cover an image which has no signature of its own.
	Indexes func() []manifest.Digest
}

// Verified is an image whose evidence meets a demand.
type Verified struct {
	// Pinned has the digest that the reference stood for.
	Pinned   Reference
	Evidence []manifest.Evidence
	// Unsigned says that it passed by its digest alone.
	Unsigned bool

	source Source
	// signed is image, or an index that lists it.
	image, signed *document
	signatures    []*signature
}

// Verify resolves a tag once, and checks that digest.
func (c Check) Verify(ctx context.Context, r Reference) (*Verified, error) {
	image, err := readManifest(ctx, c.Source, cmp.Or(string(r.Digest), r.Tag))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r, err)
	}
	v := &Verified{Pinned: Reference{Repository: r.Repository, Digest: image.digest}, source: c.Source, image: image}
	if slices.Contains(c.Unsigned, image.digest) {
		v.Unsigned = true
		v.signed = image
		return v, nil
	}
	verdict := c.weigh(ctx, v, image)
	if r.Digest == "" || !problem.Refused(verdict) {
		return v, verdict
	}
	for _, candidate := range append([]manifest.Digest{manifest.Digest(r.Tag)}, c.Indexes()...) {
		if candidate == "" {
			continue
		}
		index, err := optional(ctx, c.Source, string(candidate))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r, err)
		}
		if index != nil && slices.Contains(digestsOf(index.Manifests), r.Digest) {
			if verdict = c.weigh(ctx, v, index); verdict == nil {
				break
			}
		}
	}
	return v, verdict
}

// Resolve returns the digest that a tag has now. It verifies nothing.
func Resolve(ctx context.Context, source Source, r Reference) (manifest.Digest, error) {
	image, err := readManifest(ctx, source, r.Tag)
	if err != nil {
		return "", fmt.Errorf("%s: %w", r, err)
	}
	return image.digest, nil
}

// weigh fills in the evidence for signed, and returns what that lacks.
func (c Check) weigh(ctx context.Context, v *Verified, signed *document) error {
	var holders []holder
	for _, source := range append([]Source{c.Source}, c.Separate...) {
		found, err := findHolders(ctx, source, signed.digest)
		if err != nil {
			return fmt.Errorf("%s: %w", v.Pinned, err)
		}
		holders = append(holders, found...)
	}
	signatures, err := readSignatures(ctx, holders, c.Limit)
	if err != nil {
		return fmt.Errorf("%s: %w", v.Pinned, err)
	}
	var evidence []manifest.Evidence
	var invalid, unchecked error
	v.signed = signed
	v.signatures = nil
	for _, s := range signatures {
		for _, key := range c.Demand.Checks() {
			switch e, err := c.Verifier.Image(ctx, s.Layer, signed.digest, key); {
			case err == nil:
				evidence = append(evidence, e)
				if c.Demand.Trusts(e) {
					v.signatures = append(v.signatures, s)
				}
			case !problem.Refused(err):
				unchecked = err
			case invalid == nil || errors.Is(invalid, provenance.ErrOtherSigner):
				invalid = err
			}
		}
	}
	slices.SortFunc(evidence, func(a, b manifest.Evidence) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	v.Evidence = slices.DeleteFunc(slices.Compact(slices.Clone(evidence)), func(e manifest.Evidence) bool { return !c.Demand.Trusts(e) })
	switch unmet := c.Demand.Unmet(evidence); {
	case unmet == nil:
		return nil
	case unchecked != nil:
		return fmt.Errorf("%s: %w", v.Pinned, unchecked)
	case len(evidence) == 0 && invalid != nil:
		return problem.Refuse("%s: it has a signature, but %s", v.Pinned, strings.TrimPrefix(invalid.Error(), "refused the signature: "))
	default:
		return problem.Refuse("%s: %w", v.Pinned, unmet)
	}
}

// A Child is an image that an index covers.
type Child struct {
	Digest   manifest.Digest `json:"digest"`
	Platform string          `json:"platform,omitzero"`
}

// Covers lists an index's children.
func (v *Verified) Covers() (children []Child) {
	for _, child := range v.image.Manifests {
		children = append(children, Child{digestOf(child), cmp.Or(child.Platform, &v1.Platform{}).String()})
	}
	return children
}

// Through returns the index whose signatures cover the image, or "" if it has its own.
func (v *Verified) Through() manifest.Digest {
	if v.signed == v.image {
		return ""
	}
	return v.signed.digest
}

// Digests returns those of the image, of all that it lists, and of the index that covers it.
func (v *Verified) Digests() []manifest.Digest {
	return slices.Concat([]manifest.Digest{v.image.digest, v.signed.digest}, digestsOf(v.image.Manifests), digestsOf(v.image.files()))
}
