package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// LayoutPrefix starts a reference to a folder: oci:DIR, oci:DIR:TAG or oci:DIR@DIGEST.
const LayoutPrefix = "oci:"

const refName, fullName = "org.opencontainers.image.ref.name", "io.containerd.image.name"

// A Layout is a folder in the OCI image layout.
type Layout struct {
	dir     string
	entries []v1.Descriptor
}

// OpenLayout returns the layout that a reference points into, and the image there. locate makes a path absolute.
func OpenLayout(ctx context.Context, given string, locate func(string) string) (l *Layout, r Reference, err error) {
	place, digest, pinned := strings.Cut(strings.TrimPrefix(given, LayoutPrefix), "@sha")
	dir, tag, _ := strings.Cut(place, ":")
	l = &Layout{dir: locate(dir)}
	raw, err := ecosystem.ReadProjectFile(l.dir, "index.json", ecosystem.MaxDeclaring)
	if err != nil {
		return nil, r, problem.Fail("%s is no OCI layout: %w", dir, err)
	}
	index, err := parseManifest(raw, manifest.Sum(raw))
	if err != nil {
		return nil, r, problem.Fail("%s is no OCI layout: %v", dir, strings.TrimPrefix(err.Error(), "refused "))
	}
	l.entries = index.Manifests
	images := slices.DeleteFunc(slices.Clone(l.entries), func(entry v1.Descriptor) bool {
		return (tag != "" && !hasTag(entry, tag)) || l.holdsSignatures(ctx, entry)
	})
	if pinned {
		r.Digest, err = manifest.ParseDigest("sha" + digest)
	} else if images = slices.CompactFunc(images, sameDigest); len(images) != 1 {
		return nil, r, problem.Fail("%s matches %d images", given, len(images)).Hint("choose one with :TAG or @DIGEST")
	} else {
		r.Digest = digestOf(images[0])
	}
	// The name is only shown. It proves nothing.
	if len(images) == 1 {
		written := cmp.Or(images[0].Annotations[fullName], images[0].Annotations[refName])
		if named, err := ParseReference(written); err == nil && strings.Contains(written, "/") {
			r.Repository = named.Repository
		}
	}
	return l, r, err
}

func hasTag(entry v1.Descriptor, tag string) bool {
	return entry.Annotations[refName] == tag || strings.HasSuffix(entry.Annotations[refName], ":"+tag)
}

func (l *Layout) holdsSignatures(ctx context.Context, entry v1.Descriptor) bool {
	d, err := readManifest(ctx, l, string(digestOf(entry)))
	return err == nil &&
		(d.Subject != nil || slices.ContainsFunc(d.Layers, isSignature) || strings.Contains(entry.Annotations[refName], "sha256-"))
}

func (*Layout) repository() string { return "" }

// BlobPath returns where a file lies in a layout. Bundles and shared stores use the same names.
func BlobPath(digest manifest.Digest) string {
	return path.Join(blobs, digest.Algorithm(), digest.Hex())
}

func (l *Layout) get(_ context.Context, _, reference string, limit int64) ([]byte, error) {
	if at := slices.IndexFunc(l.entries, func(entry v1.Descriptor) bool { return hasTag(entry, reference) }); at >= 0 &&
		!strings.Contains(reference, ":") {
		reference = string(digestOf(l.entries[at]))
	}
	digest, err := manifest.ParseDigest(reference)
	if err != nil {
		return nil, upstream.ErrNotFound
	}
	file, size, err := ecosystem.OpenProjectFile(l.dir, BlobPath(digest))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s in the layout: %w", digest.Short(), upstream.ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, min(size, limit))) // one that is cut short fails its digest
}

// attached returns every manifest that holds signatures, since tools list those in ways of their own. cosign does not list
// referrers at all.
func (l *Layout) attached(ctx context.Context, image manifest.Digest) (found []v1.Descriptor, err error) {
	for _, entry := range l.entries {
		if d, err := readManifest(ctx, l, string(digestOf(entry))); err == nil && d.Subject == nil && l.holdsSignatures(ctx, entry) {
			found = append(found, entry)
		}
	}
	files, _ := os.ReadDir(path.Join(l.dir, blobs, "sha256")) // the image itself has been found
	for _, file := range files {
		if info, err := file.Info(); err != nil || info.Size() > maxReferrer {
			continue
		}
		if d, err := readManifest(ctx, l, "sha256:"+file.Name()); err == nil && d.Subject != nil && digestOf(*d.Subject) == image {
			found = append(found, v1.Descriptor{Digest: v1.Hash{Algorithm: "sha256", Hex: file.Name()}})
		}
	}
	return found, nil
}

// Entries returns the digests of all that the layout lists.
func (l *Layout) Entries() []manifest.Digest { return digestsOf(l.entries) }

// Each passes those of the pinned files that the layout has to consume, which must check their digests.
func (l *Layout) Each(pins []manifest.Package, consume func(io.Reader, manifest.Digest) error) error {
	for _, pin := range pins {
		file, _, err := ecosystem.OpenProjectFile(l.dir, BlobPath(pin.Digest))
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		if err == nil {
			err = errors.Join(consume(file, pin.Digest), file.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
