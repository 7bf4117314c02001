package npm

import (
	"crypto/sha1" //nolint:gosec // older pins have it, and the source's own digest is checked as well
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"hash"
	"io"
	"math"
	"os"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

var corepackHashes = map[string]func() hash.Hash{
	"sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
}

func isCorepackHash(pinned string) bool {
	algorithm, sum, _ := strings.Cut(pinned, ".")
	return corepackHashes[algorithm] != nil && sum != ""
}

// checkPinnedHash holds a manager against the ALGORITHM.HEX in its pin's Checksum. That is of the tarball or, for berry,
// of the one file that Corepack downloads. It is the project's word and no fact about the package, so the manifest does not keep it.
func checkPinnedHash(pin *ecosystem.Pin, tarball *os.File) error {
	algorithm, pinned, _ := strings.Cut(pin.Checksum, ".")
	sum := func(content io.Reader) (string, error) {
		h := corepackHashes[algorithm]()
		_, err := io.Copy(h, content)
		return hex.EncodeToString(h.Sum(nil)), err
	}
	found, err := sum(io.NewSectionReader(tarball, 0, math.MaxInt64))
	if err == nil && pin.Name == berryPackage && !strings.EqualFold(found, pinned) {
		found, err = sumOfFile(pin, "bin/yarn.js", sum)
	}
	if err != nil {
		return err
	}
	if !strings.EqualFold(found, pinned) {
		return problem.Refuse("%s: package.json pins %s.%.12s, but what %s has is %s.%.12s",
			pin, algorithm, pinned, pin.Source, algorithm, found).
			Hint("find out who changed the pin, or why the registry changed")
	}
	pin.Checksum = ""
	return nil
}

func sumOfFile(pin *ecosystem.Pin, name string, sum func(io.Reader) (string, error)) (string, error) {
	files, err := pin.Files()
	if err != nil {
		return "", err
	}
	file, err := files.Open(name)
	if err != nil {
		return "", problem.Refuse("%s: it has no %s to check the pinned hash against", pin, name)
	}
	defer file.Close()
	return sum(file)
}
