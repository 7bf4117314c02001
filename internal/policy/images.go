package policy

import (
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// ImageEcosystem is the purl type of an image.
const ImageEcosystem = "oci"

// An Image block says what the images of some repositories must have.
type Image struct {
	// Host and Path may hold *.
	Host, Path string
	Demand
	// Signatures is a further repository to look for them in.
	Signatures string
	// Unsigned are the digests that need no signature. A block that has nothing else leaves the signers to other blocks.
	Unsigned []manifest.Digest
}

func (i Image) String() string { return i.Host + "/" + i.Path }

func (p *Policy) readImage(b *block) {
	image := Image{Demand: readDemand(b)}
	var err error
	if image.Host, image.Path, err = parseImagePattern(b.labels[0]); err != nil {
		b.fail(b.at, err)
	}
	onlyUnsigned := b.list("unsigned", image.readUnsigned) && len(b.body.Attributes) == 1
	if len(image.Signers) == 0 && !onlyUnsigned && len(*b.mistakes) == 0 {
		b.fail(b.at, errNoSigner)
	}
	if slices.ContainsFunc(p.Images, func(other Image) bool { return other.String() == image.String() }) {
		b.fail(b.at, problem.Fail("another image block is for %s too", image).Hint("merge the two"))
	}
	b.text("signatures", func(s string) error {
		repository, err := name.NewRepository(s)
		image.Signatures = repository.Name()
		return err
	})
	p.Images = append(p.Images, image)
}

// parseImagePattern fills in what Docker would.
func parseImagePattern(pattern string) (host, path string, err error) {
	if pattern = strings.ToLower(strings.TrimSpace(pattern)); pattern == "*" {
		return "*", "*", nil
	}
	host, path, found := strings.Cut(pattern, "/")
	if !found || (!strings.ContainsAny(host, ".:*") && host != "localhost") {
		host = name.DefaultRegistry
		path = pattern
	}
	registry, err := name.NewRegistry(host)
	if err != nil || path == "" || strings.Trim(path, "abcdefghijklmnopqrstuvwxyz0123456789_-./*") != "" ||
		(!found && strings.Contains(path, ".")) {
		return "", "", problem.Fail("%q is not a pattern of image repositories", pattern).
			Hint(`write it like "oci.acme.test/acme/*", with no scheme, tag or digest`)
	}
	if host = registry.RegistryStr(); host == name.DefaultRegistry && !strings.Contains(path, "/") && path != "*" {
		path = "library/" + path
	}
	return host, path, nil
}

// signedImages returns the blocks that name signers.
func signedImages(blocks []Image) []Image {
	return slices.DeleteFunc(slices.Clone(blocks), func(image Image) bool { return len(image.Signers) == 0 })
}

// Image returns the most specific block with signers for a repository's full name, and in it the digests that need no signature.
// If the policy has only such digests for the repository, the block has no signers.
func (p *Policy) Image(repository string) (Image, error) {
	host, path, _ := strings.Cut(repository, "/")
	var chosen Image
	best := -1
	for _, image := range signedImages(p.Images) {
		if specific := specificity(image.String()); specific > best && Glob(image.Host, host) && Glob(image.Path, path) {
			chosen = image
			best = specific
		}
	}
	chosen.Unsigned = unsignedDigests(p.Images, repository)
	if best < 0 && len(chosen.Unsigned) == 0 {
		return chosen, problem.Refuse("%s: the policy has no image block for it", repository).
			Hint(`say who signs it, with provgate policy edit: image %s { key = file("cosign.pub") }`, quote(repository))
	}
	return chosen, nil
}

// NamesHost reports whether the block is for that registry by name, or by its domain as in *.acme.test.
// A wider pattern, such as *, also matches whatever host a stranger makes up.
func (i Image) NamesHost(host string) bool {
	fixedEnd := i.Host[strings.LastIndex(i.Host, "*")+1:]
	withinDomain := strings.HasPrefix(fixedEnd, ".") && strings.Count(fixedEnd, ".") > 1 && strings.Trim(fixedEnd, ".:0123456789") != ""
	return i.Host == host || (withinDomain && Glob(i.Host, host))
}

// judgeImage holds the evidence that was recorded at approval against today's block.
func (p *Policy) judgeImage(pkg manifest.Package) error {
	image, err := p.Image(pkg.Name)
	if err != nil {
		return err
	}
	if slices.Contains(image.Unsigned, pkg.Digest) {
		return nil
	}
	if len(image.Signers) == 0 {
		return problem.Refuse("%s: %w", pkg, ErrOtherDigest)
	}
	if err := image.Unmet(pkg.Evidence); err != nil {
		return problem.Refuse("%s: %w", pkg, err).Hint("if it has been signed since, approve it again")
	}
	return nil
}
