package oci

import (
	"bufio"
	"bytes"
	"context"
	"crypto"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/upstream"
)

// An Attestation is a predicate with its type.
type Attestation struct {
	PredicateType string          `json:"predicateType"`
	Predicate     json.RawMessage `json:"predicate"`
}

// Push sends an image of one layer, which has no date, and then its signature and attestations as referrers.
func Push(
	ctx context.Context, client *upstream.Client, to Reference, writeTar func(io.Writer) error,
	key crypto.Signer, attestations []Attestation,
) (Reference, error) {
	tag, err := name.NewTag(to.String())
	if err != nil {
		return to, err
	}
	staged, err := os.CreateTemp("", "provgate-layer-")
	if err != nil {
		return to, err
	}
	defer staged.Close()
	_ = os.Remove(staged.Name()) // it lives on while it is open
	layer, contents, err := compress(staged, writeTar)
	if err != nil {
		return to, err
	}
	config, _ := json.Marshal(map[string]any{ // plain values
		"os": runtime.GOOS, "architecture": runtime.GOARCH, "config": struct{}{},
		"rootfs": v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{contents}},
	})
	image, err := push(ctx, client, tag, v1.Manifest{}, static.NewLayer(config, types.OCIConfigJSON), layer)
	if err != nil {
		return to, err
	}
	pinned := Reference{Repository: to.Repository, Digest: digestOf(image)}
	for _, a := range append(attestations, Attestation{provenance.ImageSignature, json.RawMessage("{}")}) {
		bundle, err := provenance.Sign(key, to.Repository, pinned.Digest, a.PredicateType, a.Predicate)
		if err != nil {
			return to, err
		}
		referrer := v1.Manifest{ArtifactType: provenance.BundleType, Subject: &image, Annotations: map[string]string{
			"dev.sigstore.bundle.content": "dsse-envelope", "dev.sigstore.bundle.predicateType": a.PredicateType,
		}}
		if _, err := push(ctx, client, tag, referrer, static.NewLayer([]byte("{}"), "application/vnd.oci.empty.v1+json"),
			static.NewLayer(bundle, provenance.BundleType)); err != nil {
			return to, err
		}
	}
	return pinned, nil
}

// push completes a manifest with its two files. A referrer goes under its digest, and anything else under the tag.
func push(ctx context.Context, client *upstream.Client, tag name.Tag, m v1.Manifest, config, layer v1.Layer) (v1.Descriptor, error) {
	configEntry, configErr := partial.Descriptor(config)
	layerEntry, layerErr := partial.Descriptor(layer)
	if err := errors.Join(configErr, layerErr); err != nil {
		return v1.Descriptor{}, err
	}
	m.SchemaVersion = 2
	m.MediaType = types.OCIManifestSchema1
	m.Config = *configEntry
	m.Layers = []v1.Descriptor{*layerEntry}
	raw, _ := json.Marshal(m)                          // plain values
	digest, size, _ := v1.SHA256(bytes.NewReader(raw)) // it reads from memory
	pushed := v1.Descriptor{MediaType: m.MediaType, Size: size, Digest: digest}
	to := name.Reference(tag)
	if m.Subject != nil {
		to = tag.Context().Digest(pushed.Digest.String())
	}
	return pushed, client.Push(ctx, to, raw, config, layer)
}

// compress returns the layer that it writes to file, and the digest of the tar archive in it.
func compress(file *os.File, writeTar func(io.Writer) error) (layer v1.Layer, contents v1.Hash, err error) {
	outer := sha256.New()
	inner := sha256.New()
	buffered := bufio.NewWriterSize(file, 1<<20)
	compressor := gzip.NewWriter(io.MultiWriter(buffered, outer))
	if err := errors.Join(writeTar(io.MultiWriter(compressor, inner)), compressor.Close(), buffered.Flush()); err != nil {
		return nil, contents, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, contents, err
	}
	layer, err = partial.CompressedToLayer(stagedLayer{file, size, v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", outer.Sum(nil))}})
	return layer, v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", inner.Sum(nil))}, err
}

type stagedLayer struct {
	file   *os.File
	size   int64
	digest v1.Hash
}

func (l stagedLayer) Digest() (v1.Hash, error)          { return l.digest, nil }
func (l stagedLayer) Size() (int64, error)              { return l.size, nil }
func (stagedLayer) MediaType() (types.MediaType, error) { return types.OCILayer, nil }

func (l stagedLayer) Compressed() (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(l.file, 0, l.size)), nil
}
