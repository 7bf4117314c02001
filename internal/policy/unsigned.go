package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// Unsigned is the kind of grant that lets one image pass by its digest: unsigned:REPOSITORY@DIGEST.
const Unsigned = "unsigned"

// Why an image does not pass, where that grant would let it.
var (
	ErrNotSigned   = errors.New("it is not signed")
	ErrOtherDigest = errors.New("the policy names no signer for it, and allows only other digests")
)

func (i *Image) readUnsigned(written string) error {
	// A pattern would let whoever asks for an image choose where a registry is contacted.
	if strings.Contains(i.String(), "*") {
		return problem.Fail("unsigned takes a block for one repository, with no *").Hint("give that repository a block of its own")
	}
	digest, err := manifest.ParseDigest(written)
	i.Unsigned = append(i.Unsigned, digest)
	return err
}

func unsignedDigests(blocks []Image, repository string) []manifest.Digest {
	if at := slices.IndexFunc(blocks, func(image Image) bool { return image.String() == repository }); at >= 0 {
		return blocks[at].Unsigned
	}
	return nil
}

// addUnsigned takes REPOSITORY@DIGEST.
func addUnsigned(text []byte, pinned string) ([]byte, error) {
	name, digest, _ := strings.Cut(pinned, "@")
	host, path, nameErr := parseImagePattern(name)
	_, digestErr := manifest.ParseDigest(digest)
	if nameErr != nil || digestErr != nil || strings.Contains(name, "*") {
		return nil, problem.Fail("%q does not name one image", pinned).Hint("write it like unsigned:oci.acme.test/base/debian@sha256:HEX")
	}
	top, err := syntax("sandbox.hcl", text)
	if err != nil {
		return nil, err
	}
	for _, b := range top.body.Blocks {
		if b.Type != "image" {
			continue
		}
		// The block may spell the name another way.
		if itsHost, itsPath, err := parseImagePattern(b.Labels[0]); err == nil && itsHost == host && itsPath == path {
			edited, _, err := addToList(text, []blockName{{"image", b.Labels[0]}}, Unsigned, digest)
			return edited, err
		}
	}
	return appendBlock(text, blockName{"image", host + "/" + path}, fmt.Sprintf("%s = [%s]", Unsigned, quote(digest))), nil
}

func describeUnsigned(f facts, blocks []Image) {
	for _, image := range blocks {
		for _, digest := range image.Unsigned {
			f.permit("the image %s@%s needs no signature", image, digest)
		}
	}
}
