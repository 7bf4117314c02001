package manifest

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"hash"
	"strings"
)

// A Digest is "sha256:" or "sha512:" followed by lower-case hex.
type Digest string

// ParseDigest validates s. The hex digits may be in either case.
func ParseDigest(s string) (Digest, error) {
	d := Digest(strings.ToLower(s))
	sum, err := hex.DecodeString(d.Hex())
	if h := d.NewHash(); err != nil || h == nil || len(sum) != h.Size() {
		return "", fmt.Errorf("%q is not a sha256: or sha512: digest", s)
	}
	return d, nil
}

// Sum returns the SHA-256 digest of data.
func Sum(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest("sha256:" + hex.EncodeToString(sum[:]))
}

// Algorithm returns the part before the colon.
func (d Digest) Algorithm() string {
	algorithm, _, _ := strings.Cut(string(d), ":")
	return algorithm
}

// Hex returns the part after the colon.
func (d Digest) Hex() string {
	_, digits, _ := strings.Cut(string(d), ":")
	return digits
}

// NewHash returns a hash of d's algorithm, or nil if d names no strong one.
func (d Digest) NewHash() hash.Hash {
	switch d.Algorithm() {
	case "sha256":
		return sha256.New()
	case "sha512":
		return sha512.New()
	}
	return nil
}

// Short abbreviates d for messages.
func (d Digest) Short() string {
	return fmt.Sprintf("%s:%.12s", d.Algorithm(), d.Hex())
}

// UnmarshalText validates a digest as it is decoded, since digests name files.
func (d *Digest) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDigest(string(text))
	return err
}
