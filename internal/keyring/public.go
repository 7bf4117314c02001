package keyring

import (
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"os"
	"strings"

	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

const prefix = "ed25519:"

// Format writes a public key as people pass it on.
func Format(public crypto.PublicKey) string {
	key, _ := public.(ed25519.PublicKey)
	return prefix + base64.RawURLEncoding.EncodeToString(key)
}

// IsPublic reports whether given is meant as a key, and not as the name of a file.
func IsPublic(given string) bool { return strings.HasPrefix(strings.TrimSpace(given), prefix) }

// ParsePublic reads what Format wrote, or a file that holds it.
func ParsePublic(given string) (crypto.PublicKey, error) {
	key, _, err := ParseCommented(given)
	return key, err
}

// ParseCommented is ParsePublic, and also returns what follows the key on its line.
func ParseCommented(given string) (public crypto.PublicKey, comment string, err error) {
	written := strings.TrimSpace(given)
	// A key is never taken for a file's name: the current folder may be a stranger's project.
	if !strings.HasPrefix(written, prefix) {
		content, _ := os.ReadFile(given) // the error below covers that
		written = strings.TrimSpace(string(text.UTF8(content)))
	}
	if at := strings.IndexAny(written, " \t"); at >= 0 {
		comment = strings.TrimLeft(written[at:], " \t#")
		written = written[:at]
	}
	encoded, marked := strings.CutPrefix(written, prefix)
	key, err := base64.RawURLEncoding.DecodeString(encoded)
	// A second key would else be lost without a word.
	if !marked || err != nil || len(key) != ed25519.PublicKeySize || strings.Contains(comment, prefix) {
		return nil, "", problem.Fail("%.60q is no public key, and no file that holds one", given).
			Hint("provgate trust key prints them; they start with %s", prefix)
	}
	return ed25519.PublicKey(key), comment, nil
}

// DecodePublic reads somebody's public key of any kind: PEM, or what Format wrote.
func DecodePublic(content []byte) (crypto.PublicKey, error) {
	written := strings.TrimSpace(string(text.Unix(text.UTF8(content))))
	if strings.HasPrefix(written, prefix) {
		return ParsePublic(written)
	}
	public, err := cryptoutils.UnmarshalPEMToPublicKey([]byte(written))
	if err != nil {
		return nil, problem.Fail("the key is not a public key: %w", err).
			Hint("give PEM, such as cosign.pub, or a key that starts with %s", prefix)
	}
	return public, nil
}

// ID names a key in evidence, however it was written down.
func ID(public crypto.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(public) // every caller has a parsed key
	return "key " + string(manifest.Sum(der))
}

// PEM writes a parsed key as other tools read it.
func PEM(public crypto.PublicKey) []byte {
	encoded, _ := cryptoutils.MarshalPublicKeyToPEM(public)
	return encoded
}
