package chain

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"testing"

	"github.com/provgate/provgate/manifest"
)

// Anybody can pad a link. If that copy were kept, it would replace the signer's with one too large to read, or to share.
func TestLinkIsReadInItsSignersSpelling(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	digest := manifest.Sum([]byte("a tool"))
	product := Product{
		Name: "tool", Digests: []manifest.Digest{digest}, Source: digest, Fetched: true,
		Command: []string{"a <\n"}, Dependencies: []Dependency{{"pkg:npm/a@1", digest}},
	}
	_, signed, err := SignLink(Rebuild, product, private)
	must(0, err)
	sig := signed[bytes.LastIndex(signed, []byte(`:"`)):]
	for name, raw := range map[string][]byte{
		"as signed":         signed,
		"with a line end":   append(bytes.Clone(signed), '\n'),
		"padded":            append([]byte(`{"padding":"x",`), signed[1:]...),
		"in capitals":       bytes.Replace(signed, sig, bytes.ToUpper(sig), 1),
		"with a stranger's": bytes.Replace(signed, []byte(`"signatures":[`), []byte(`"signatures":[{"keyid":"00","sig":"00"},`), 1),
	} {
		if link := ReadLink(raw, digest, []crypto.PublicKey{public}); link == nil || !bytes.Equal(link.Raw, signed) {
			t.Errorf("%s: it is not read as it was signed", name)
		}
	}
}
