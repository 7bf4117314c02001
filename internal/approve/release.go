package approve

import (
	"strings"

	"github.com/provgate/provgate/manifest"
)

const releasePrefix = "release-"

// ReleaseKey is that of the manifest for one package that a mirror's client has asked for. Each has its own, found by its purl.
func ReleaseKey(purl string) string { return releasePrefix + manifest.Sum([]byte(purl)).Hex() }

// IsReleaseKey reports whether a key is that of such a manifest.
func IsReleaseKey(key string) bool { return strings.HasPrefix(key, releasePrefix) }
