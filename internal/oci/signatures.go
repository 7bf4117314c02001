package oci

import (
	"bytes"
	"context"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/manifest"
)

// parallel is how many requests go to one registry at once.
const parallel = 8

// A holder is a manifest whose layers are signatures.
type holder struct {
	*document
	source Source
	// tag is set for cosign's .sig and .att.
	tag string
}

func isSignature(layer v1.Descriptor) bool { return provenance.IsSignature(string(layer.MediaType)) }

// optional reads a manifest that may be missing or malformed: anybody who can push can attach one.
func optional(ctx context.Context, source Source, reference string) (*document, error) {
	d, err := readManifest(ctx, source, reference)
	if problem.Refused(err) {
		return nil, nil
	}
	return d, ecosystem.IgnoreMissing(err)
}

// findHolders looks in every place at once.
func findHolders(ctx context.Context, source Source, image manifest.Digest) ([]holder, error) {
	prefix := strings.Replace(string(image), ":", "-", 1)
	found := []holder{{tag: prefix + ".sig"}, {tag: prefix + ".att"}, {tag: prefix}}
	var referrers []v1.Descriptor
	var asking errgroup.Group
	asking.SetLimit(parallel)
	asking.Go(func() (err error) {
		referrers, err = source.attached(ctx, image)
		return err
	})
	for i := range found {
		asking.Go(func() (err error) {
			found[i].document, err = optional(ctx, source, found[i].tag)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	if fallback := found[2].document; fallback != nil {
		referrers = append(referrers, fallback.Manifests...)
	}
	slices.SortFunc(referrers, func(a, b v1.Descriptor) int { return strings.Compare(a.Digest.Hex, b.Digest.Hex) })
	referrers = slices.CompactFunc(referrers, sameDigest)
	if len(referrers) > maxManifests {
		return nil, problem.Refuse("%s: it has more than %d referrers, which is the limit", image.Short(), maxManifests)
	}
	found = append(found[:2], make([]holder, len(referrers))...)
	for i, referrer := range referrers {
		asking.Go(func() (err error) {
			found[2+i].document, err = optional(ctx, source, string(digestOf(referrer)))
			return err
		})
	}
	err := asking.Wait()
	found = slices.DeleteFunc(found, func(h holder) bool { return h.document == nil || !slices.ContainsFunc(h.Layers, isSignature) })
	for i, h := range found {
		// A layout lists these without their tags.
		found[i].source = source
		if h.tag == "" && h.Subject == nil {
			found[i].tag = prefix + ".sig"
			if strings.Contains(string(h.Layers[0].MediaType), "dsse") {
				found[i].tag = prefix + ".att"
			}
		}
	}
	return found, err
}

// A signature is one layer of a holder.
type signature struct {
	provenance.Layer
	holder holder
	listed v1.Descriptor
}

// readSignatures downloads at most limit bytes in all. A layer that is missing or altered is left out.
func readSignatures(ctx context.Context, holders []holder, limit int64) (all []*signature, err error) {
	for _, h := range holders {
		for _, layer := range h.Layers {
			if !isSignature(layer) {
				continue
			}
			if limit -= min(max(layer.Size, 0), limit+1); limit < 0 || len(all) == maxManifests {
				return nil, problem.Refuse("its signatures: there are more than %d, or they are over the limit for a document",
					maxManifests)
			}
			all = append(all, &signature{provenance.Layer{MediaType: string(layer.MediaType), Annotations: layer.Annotations}, h, layer})
		}
	}
	var reading errgroup.Group
	reading.SetLimit(parallel)
	for _, s := range all {
		reading.Go(func() error {
			content, err := s.holder.source.get(ctx, blobs, string(digestOf(s.listed)), s.listed.Size)
			if err == nil && Hash(bytes.NewReader(content), digestOf(s.listed)) == nil {
				s.Content = content
			}
			if problem.Refused(err) {
				return nil
			}
			return ecosystem.IgnoreMissing(err)
		})
	}
	err = reading.Wait()
	return slices.DeleteFunc(all, func(s *signature) bool { return s.Content == nil }), err
}
