// Package oci is the ecosystem of container images. No lockfile asks for them, so
// it is no ecosystem.Ecosystem: an image is verified and approved by its reference.
//
// An image's manifest pins every file that a client may pull: the index, each
// platform's manifest, configuration and layers, and the verified signatures.
package oci

import (
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// Name is the purl type.
const Name = policy.ImageEcosystem

// RegistryPrefix may start a reference, as it does for skopeo.
const RegistryPrefix = "docker://"

// A Reference names an image. With both a Tag and a Digest, the digest decides.
type Reference struct {
	// Repository includes the registry's host. It is empty for a layout that has not been named.
	Repository string
	Tag        string
	Digest     manifest.Digest
}

// ParseReference fills in what Docker would: its default registry, and the tag "latest".
func ParseReference(given string) (r Reference, err error) {
	bad := func(cause error) error {
		return problem.Fail("%q is no image reference: %w", given, cause).
			Hint("write it like oci.acme.test/acme/app:1.4, or with @sha256:HEX")
	}
	base, digest, pinned := strings.Cut(strings.TrimPrefix(strings.TrimSpace(given), RegistryPrefix), "@")
	if pinned {
		if r.Digest, err = manifest.ParseDigest(digest); err != nil {
			return r, bad(err)
		}
	}
	if host, path, found := strings.Cut(base, "/"); found && strings.ContainsAny(host, ".:") {
		base = strings.ToLower(host) + "/" + path
	}
	tag, err := name.NewTag(base)
	if err != nil {
		return r, bad(err)
	}
	if strings.Contains(tag.RepositoryStr()+"/", "./") || strings.Contains("/"+tag.RepositoryStr()+"/", "//") {
		return r, bad(problem.Fail("its path has an empty part, or one that ends in a dot"))
	}
	r.Repository = tag.Context().Name()
	if !pinned || strings.HasSuffix(base, ":"+tag.TagStr()) {
		r.Tag = tag.TagStr()
	}
	return r, nil
}

func (r Reference) String() string {
	if r.Digest != "" {
		return r.Repository + "@" + string(r.Digest)
	}
	return r.Repository + ":" + r.Tag
}

// Key returns the key of the manifest that approves the reference.
func (r Reference) Key() string { return Name + "-" + manifest.Sum([]byte(r.String())).Hex() }

// IsKey reports whether a manifest's key is an image's.
func IsKey(key string) bool { return strings.HasPrefix(key, Name+"-") }

// address returns the URL of a repository's manifests, blobs or referrers.
func address(repository, kind, reference string) string {
	host, path, _ := strings.Cut(repository, "/")
	registry, _ := name.NewRegistry(host) // it has been parsed before
	return registry.Scheme() + "://" + host + "/v2/" + path + "/" + kind + "/" + reference
}
