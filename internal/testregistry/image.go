package testregistry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"
	"strings"
)

// The media types of OCI and cosign.
const (
	ManifestType  = "application/vnd.oci.image.manifest.v1+json"
	IndexType     = "application/vnd.oci.image.index.v1+json"
	SignatureType = "application/vnd.dev.cosign.simplesigning.v1+json"
	EnvelopeType  = "application/vnd.dsse.envelope.v1+json"
	BundleType    = "application/vnd.dev.sigstore.bundle.v0.3+json"

	configType = "application/vnd.oci.image.config.v1+json"
	layerType  = "application/vnd.oci.image.layer.v1.tar"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A Blob is anything that a descriptor names.
type Blob struct {
	MediaType   string
	Content     []byte
	Annotations map[string]string
}

// Digest returns sha256:HEX.
func (b Blob) Digest() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(b.Content)) }

// Descriptor returns what a manifest or an index says of it.
func (b Blob) Descriptor() JSON {
	descriptor := JSON{"mediaType": b.MediaType, "digest": b.Digest(), "size": len(b.Content)}
	if b.Annotations != nil {
		descriptor["annotations"] = b.Annotations
	}
	return descriptor
}

// Layer returns a gzipped layer.
func Layer(entries ...Entry) Blob {
	return Blob{MediaType: layerType + "+gzip", Content: Pack(entries...)}
}

// PlainLayer returns one that is not compressed, which is quicker when it is large.
func PlainLayer(entries ...Entry) Blob {
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	for _, e := range entries {
		e.Mode = cmp.Or(e.Mode, 0o644)
		e.Size = int64(len(e.Content))
		must(0, files.WriteHeader(&e.Header))
		must(io.WriteString(files, e.Content))
	}
	must(0, files.Close())
	return Blob{MediaType: layerType, Content: archive.Bytes()}
}

func (b Blob) diffID() string {
	if strings.HasSuffix(b.MediaType, "+gzip") {
		b.Content = must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(b.Content)))))
	}
	return b.Digest()
}

// An Image is a manifest with its blobs, or an index with its children.
type Image struct {
	Blob
	Config   Blob
	Layers   []Blob
	Children []*Image

	architecture string
}

// NewImage returns an image for this machine. settings are Env, User, Cmd and the like.
func NewImage(settings JSON, layers ...Blob) *Image {
	return NewImageFor(runtime.GOARCH, settings, layers...)
}

// NewImageFor is NewImage for any architecture.
func NewImageFor(architecture string, settings JSON, layers ...Blob) *Image {
	diffIDs := []string{}
	for _, layer := range layers {
		diffIDs = append(diffIDs, layer.diffID())
	}
	config := Encode(JSON{
		"os": "linux", "architecture": architecture, "config": Merge(settings), "rootfs": JSON{"type": "layers", "diff_ids": diffIDs},
	})
	image := newManifest(nil, Blob{MediaType: configType, Content: []byte(config)}, layers)
	image.architecture = architecture
	return image
}

func newManifest(fields JSON, config Blob, layers []Blob) *Image {
	descriptors := []JSON{}
	for _, layer := range layers {
		descriptors = append(descriptors, layer.Descriptor())
	}
	manifest := Encode(Merge(JSON{"schemaVersion": 2, "mediaType": ManifestType, "config": config.Descriptor(), "layers": descriptors},
		fields))
	return &Image{Blob: Blob{MediaType: ManifestType, Content: []byte(manifest)}, Config: config, Layers: layers}
}

// NewIndex returns an index of images.
func NewIndex(children ...*Image) *Image {
	descriptors := []JSON{}
	for _, child := range children {
		descriptor := child.Descriptor()
		if child.architecture != "" {
			descriptor["platform"] = JSON{"os": "linux", "architecture": child.architecture}
		}
		descriptors = append(descriptors, descriptor)
	}
	index := Encode(JSON{"schemaVersion": 2, "mediaType": IndexType, "manifests": descriptors})
	return &Image{Blob: Blob{MediaType: IndexType, Content: []byte(index)}, Children: children}
}

// Tag returns the tag under which cosign keeps what it says of the image. ending is ".sig", ".att", or "" for the referrers.
func (i *Image) Tag(ending string) string { return strings.Replace(i.Digest(), ":", "-", 1) + ending }
