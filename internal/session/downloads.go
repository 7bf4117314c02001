package session

import (
	"fmt"
	"strings"

	"github.com/provgate/provgate/manifest"
)

const downloadPrefix = "download-"

// DownloadKey is that of the manifest for a file that an install script downloads. Each has its own, found by its address.
func DownloadKey(address string) string { return downloadPrefix + manifest.Sum([]byte(address)).Hex() }

// IsDownloadKey reports whether a key is a download's.
func IsDownloadKey(key string) bool { return strings.HasPrefix(key, downloadPrefix) }

// Download returns the pin for an address.
func (s *Session) Download(address string) (*manifest.Verified, manifest.Package, error) {
	verified, err := s.Repo.Manifest(DownloadKey(address))
	if err != nil {
		return nil, manifest.Package{}, err
	}
	packages, err := verified.Packages()
	if err != nil || len(packages) != 1 {
		return nil, manifest.Package{}, fmt.Errorf("the manifest for %s does not pin one file: %w", address, err)
	}
	return verified, packages[0], nil
}
