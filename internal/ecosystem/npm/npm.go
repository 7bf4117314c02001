// Package npm is the npm ecosystem: package-lock.json and npm-shrinkwrap.json,
// the registry protocol, and npm's hoisted node_modules.
package npm

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	packageurl "github.com/package-url/packageurl-go"

	"github.com/provgate/provgate/manifest"
)

// Ecosystem implements ecosystem.Ecosystem.
type Ecosystem struct{}

// Name returns the purl type.
func (Ecosystem) Name() string { return "npm" }

// Lockfiles lists the shrinkwrap first, because npm prefers it.
func (Ecosystem) Lockfiles() []string { return []string{"npm-shrinkwrap.json", "package-lock.json"} }

// published is how JSON.parse reads what strangers wrote: the last duplicate wins, and bad UTF-8 passes.
var published = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func purlOf(name, version string, qualifiers ...packageurl.Qualifier) string {
	scope, base := path.Split(name)
	return packageurl.NewPackageURL("npm", strings.TrimSuffix(scope, "/"), base, version, qualifiers, "").ToString()
}

// validName accepts what the registry has ever accepted, which is safe in a URL and a path.
func validName(name string) bool {
	parts := []string{name}
	if scoped, ok := strings.CutPrefix(name, "@"); ok {
		if parts = strings.Split(scoped, "/"); len(parts) != 2 {
			return false
		}
	}
	for _, part := range parts {
		if part == "" || part == "." || part == ".." || !only(part, "-_.!~*'()") {
			return false
		}
	}
	return name[0] != '.' && name != modules
}

func validVersion(version string) bool {
	return version != "" && version[0] >= '0' && version[0] <= '9' && only(version, "-.+")
}

// only reports whether s holds nothing but ASCII letters, digits and the given marks.
func only(s, marks string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(marks, r)
	})
}

// parseIntegrity returns the strongest digest in a Subresource Integrity string, and its SHA-1.
func parseIntegrity(sri string) (strong manifest.Digest, sha1 string, err error) {
	for token := range strings.FieldsSeq(sri) {
		algorithm, encoded, _ := strings.Cut(token, "-")
		encoded, _, _ = strings.Cut(encoded, "?")
		sum, decodeErr := base64.StdEncoding.DecodeString(encoded)
		digest, digestErr := manifest.ParseDigest(algorithm + ":" + hex.EncodeToString(sum))
		switch {
		case decodeErr == nil && algorithm == "sha1" && len(sum) == 20:
			sha1 = hex.EncodeToString(sum)
		case decodeErr != nil || digestErr != nil:
			return "", "", fmt.Errorf("its integrity %q is not a sha512, sha256 or sha1 digest", token)
		case strong.Algorithm() != "sha512":
			strong = digest
		}
	}
	return strong, sha1, nil
}

func integrityOf(d manifest.Digest) string {
	sum, _ := hex.DecodeString(d.Hex()) // validated when it was parsed
	return d.Algorithm() + "-" + base64.StdEncoding.EncodeToString(sum)
}

// withoutCredentials keeps a password in a lockfile out of manifests and messages.
func withoutCredentials(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.User == nil || !strings.Contains(u.Scheme, "http") {
		return address
	}
	u.User = nil
	return u.String()
}
