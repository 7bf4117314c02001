package oci

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

const (
	// maxManifest is the size that the distribution specification asks registries to accept.
	maxManifest = 4 << 20
	// maxManifests bounds an index's descendants, and an image's referrers and signatures.
	maxManifests = 512
	// maxReferrer is far more than a referrer's manifest or configuration takes.
	maxReferrer = 16 << 10

	manifests, blobs = "manifests", "blobs"
)

// A Source is a repository or a layout. What it lacks matches upstream.ErrNotFound.
type Source interface {
	// get reads a manifest by tag or digest, or a blob. The caller checks the digest.
	get(ctx context.Context, kind, reference string, limit int64) ([]byte, error)
	// attached lists the manifests that may hold an image's signatures, beside those under tags.
	attached(ctx context.Context, image manifest.Digest) ([]v1.Descriptor, error)
	// repository is empty for a layout.
	repository() string
}

// A document is an image's manifest or an index.
type document struct {
	MediaType    types.MediaType
	ArtifactType string
	Config       *v1.Descriptor
	Layers       []v1.Descriptor
	Manifests    []v1.Descriptor
	Subject      *v1.Descriptor
	Annotations  map[string]string

	raw    []byte
	digest manifest.Digest
}

func digestOf(d v1.Descriptor) manifest.Digest { return manifest.Digest(d.Digest.String()) }

func digestsOf(listed []v1.Descriptor) (digests []manifest.Digest) {
	for _, d := range listed {
		digests = append(digests, digestOf(d))
	}
	return digests
}

func sameDigest(a, b v1.Descriptor) bool { return a.Digest == b.Digest }

// Hash refuses content that differs from its digest.
func Hash(content io.Reader, want manifest.Digest) error {
	h := want.NewHash()
	if h == nil {
		return problem.Refuse("%q: it is no sha256 or sha512 digest", want)
	}
	if _, err := io.Copy(h, content); err != nil {
		return err
	}
	if fmt.Sprintf("%x", h.Sum(nil)) != want.Hex() {
		return problem.Refuse("%s: its bytes differ from its digest", want)
	}
	return nil
}

func readManifest(ctx context.Context, source Source, reference string) (*document, error) {
	raw, err := source.get(ctx, manifests, reference, maxManifest)
	if err != nil {
		return nil, err
	}
	digest := manifest.Sum(raw)
	if strings.Contains(reference, ":") {
		digest = manifest.Digest(reference)
	}
	return parseManifest(raw, digest)
}

func parseManifest(raw []byte, digest manifest.Digest) (*document, error) {
	if err := Hash(bytes.NewReader(raw), digest); err != nil {
		return nil, err
	}
	d := &document{raw: raw, digest: digest}
	if err := json.Unmarshal(raw, d); err != nil {
		return nil, problem.Refuse("the manifest %s: it is malformed (%.200v)", digest.Short(), err)
	}
	// Clients disagree on what a document that is both would be.
	if isImage := d.Config != nil; isImage == (d.Manifests != nil) || (!isImage && d.Layers != nil) {
		return nil, problem.Refuse("the manifest %s: it is neither an image nor an index", digest.Short())
	}
	if slices.ContainsFunc(slices.Concat(d.Manifests, d.files()), func(listed v1.Descriptor) bool { return listed.Digest.Hex == "" }) {
		return nil, problem.Refuse("the manifest %s: it lists a file without a digest", digest.Short())
	}
	if d.Config != nil {
		d.MediaType = cmp.Or(d.MediaType, types.OCIManifestSchema1)
	}
	d.MediaType = cmp.Or(d.MediaType, types.OCIImageIndex)
	return d, nil
}

// files returns an image's configuration and layers.
func (d *document) files() []v1.Descriptor {
	if d.Config == nil {
		return nil
	}
	return append([]v1.Descriptor{*d.Config}, d.Layers...)
}

type registry struct {
	client *upstream.Client
	name   string
}

// Registry returns a repository, by its full name, as a source.
func Registry(client *upstream.Client, repository string) Source { return registry{client, repository} }

func (r registry) repository() string { return r.name }

func (r registry) get(ctx context.Context, kind, reference string, limit int64) ([]byte, error) {
	return r.client.Bytes(ctx, upstream.Request{URL: address(r.name, kind, reference), Limit: limit, FixedLimit: kind == "manifests"})
}

func (r registry) attached(ctx context.Context, image manifest.Digest) (referrers []v1.Descriptor, err error) {
	next := address(r.name, "referrers", string(image))
	for pages := 0; next != "" && max(pages, len(referrers)) <= maxManifests; pages++ {
		var reply upstream.Reply
		raw, err := r.client.Bytes(ctx, upstream.Request{URL: next, Limit: maxManifest, FixedLimit: true, Reply: &reply})
		// Registries without this API answer in many ways.
		if errors.Is(err, upstream.ErrNotFound) || errors.Is(err, upstream.ErrRejected) {
			break
		}
		if err != nil {
			return nil, err
		}
		var page document
		_ = json.Unmarshal(raw, &page) // some answer with a web page
		referrers = append(referrers, page.Manifests...)
		next = reply.Next
	}
	return referrers, nil
}
