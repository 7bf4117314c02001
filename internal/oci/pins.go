package oci

import (
	"cmp"
	"context"
	"errors"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A Plan is what a registry must know of an approved image, beside its files' bytes.
type Plan struct {
	Image manifest.Digest `json:"image"`
	// Signed is Image, or the index that covers it. Signatures and Referrers are about that.
	Signed     manifest.Digest            `json:"signed"`
	Signatures map[string]manifest.Digest `json:"signatures,omitempty"` // by tag
	Referrers  []Referrer                 `json:"referrers,omitempty"`
	Files      map[manifest.Digest]File   `json:"files"`
}

// A File has a media type only if it is a manifest.
type File struct {
	MediaType string `json:"mediaType,omitzero"`
	Size      int64  `json:"size"`
}

// A Referrer is one entry of the referrers API's answer.
type Referrer struct {
	File         `json:",inline"`
	Digest       manifest.Digest   `json:"digest"`
	ArtifactType string            `json:"artifactType,omitzero"`
	Annotations  map[string]string `json:"annotations,omitempty"`
}

// Pins are all that a manifest says of an image.
type Pins struct {
	// Packages starts with the image itself. Its other files are metadata, which the policy does not judge.
	Packages []manifest.Package
	Plan     Plan
	// Read holds the files that have been downloaded. A registry may drop a .sig manifest once another signer has replaced it.
	Read map[manifest.Digest][]byte
}

// Package returns the image as the policy and revocations see it.
func (v *Verified) Package() manifest.Package {
	pkg := pin(v.Pinned, v.source, manifests, v.Pinned.Digest)
	pkg.Metadata = false
	pkg.Evidence = v.Evidence
	return pkg
}

func pin(image Reference, source Source, kind string, digest manifest.Digest) manifest.Package {
	url := address(cmp.Or(source.repository(), image.Repository), kind, string(digest))
	return manifest.Package{
		PURL: ecosystem.PURL(Name, path.Base(image.Repository), string(image.Digest),
			"file", string(digest), "repository_url", image.Repository),
		Name: image.Repository, Version: string(image.Digest), File: string(digest), Metadata: true,
		Source: ecosystem.Origin(url), URL: url, Digest: digest,
	}
}

// Pins reads every platform's manifest, and no layer.
func (v *Verified) Pins(ctx context.Context) (*Pins, error) {
	p := &Pins{
		Plan: Plan{
			Image: v.image.digest, Signed: v.signed.digest,
			Signatures: map[string]manifest.Digest{}, Files: map[manifest.Digest]File{},
		},
		Read: map[manifest.Digest][]byte{},
	}
	add := func(source Source, d *document, files ...v1.Descriptor) {
		p.add(pin(v.Pinned, source, manifests, d.digest), File{string(d.MediaType), int64(len(d.raw))})
		for _, file := range files {
			p.add(pin(v.Pinned, source, blobs, digestOf(file)), File{Size: file.Size})
		}
		p.Read[d.digest] = d.raw
	}
	asked := 0
	for queue := []*document{v.image}; len(queue) > 0; queue = queue[1:] {
		add(v.source, queue[0], queue[0].files()...)
		for _, listed := range queue[0].Manifests {
			asked++
			if asked > maxManifests {
				return nil, problem.Refuse("%s: it lists more than %d manifests, which is the limit", v.Pinned, maxManifests)
			}
			// A copy may hold only some platforms.
			if child, err := readManifest(ctx, v.source, string(digestOf(listed))); err == nil {
				queue = append(queue, child)
			} else if !errors.Is(err, upstream.ErrNotFound) {
				return nil, err
			}
		}
	}
	add(v.source, v.signed)
	for _, s := range v.signatures {
		h := s.holder
		// Whoever can push can add to a holder, so its other layers are left out, and its configuration is too small to hide much.
		if h.Config.Size > maxReferrer {
			continue
		}
		_, added := p.Plan.Files[h.digest]
		if h.tag != "" {
			p.Plan.Signatures[h.tag] = h.digest
		} else if !added {
			p.Plan.Referrers = append(p.Plan.Referrers, Referrer{
				File{string(h.MediaType), int64(len(h.raw))}, h.digest, cmp.Or(h.ArtifactType, string(h.Config.MediaType)), h.Annotations,
			})
		}
		add(h.source, h.document, *h.Config, s.listed)
		p.Read[digestOf(s.listed)] = s.Content
	}
	p.Packages[0] = v.Package()
	return p, nil
}

func (p *Pins) add(pkg manifest.Package, file File) {
	if _, added := p.Plan.Files[pkg.Digest]; !added {
		p.Packages = append(p.Packages, pkg)
		p.Plan.Files[pkg.Digest] = file
	}
}

// Contents returns an approved image's files and plan.
func Contents(m *manifest.Verified) (files map[manifest.Digest]manifest.Package, plan Plan, err error) {
	packages, packagesErr := m.Packages()
	encoded, planErr := m.Plan()
	if err := errors.Join(packagesErr, planErr); err != nil {
		return nil, plan, err
	}
	files = map[manifest.Digest]manifest.Package{}
	for _, p := range packages {
		files[p.Digest] = p
	}
	plan, err = ecosystem.DecodePlan[Plan](encoded)
	return files, plan, err
}
