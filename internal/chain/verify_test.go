package chain

import (
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/metablock"
	"github.com/provgate/provgate/manifest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestLayoutIsCheckedAsItWasSigned(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	owner := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(public))})
	dir := t.TempDir()
	digest := manifest.Sum([]byte("a tool"))
	name, link, err := SignLink(Build, Product{Name: "tool", Digests: []manifest.Digest{digest}, Source: digest}, private)
	must(0, err)
	must(0, os.WriteFile(filepath.Join(dir, name), link, 0o600))

	// Older Python in-toto and in-toto-rs write an empty private key beside each public one.
	usual := must(SignLayout([]crypto.PublicKey{public}, 0, time.Now().Add(time.Hour), private))
	var block struct{ Signed json.RawMessage }
	must(0, json.Unmarshal([]byte(strings.Replace(string(usual), `"public":`, `"private":"","public":`, 1)), &block))
	signed := string(must(metablock.Sign(block.Signed, private)))

	for layout, want := range map[string]string{
		signed: "",
		strings.Replace(signed, `"private":"",`, "", 1):              "that key did not sign it",
		strings.Replace(signed, `"keys":{`, `"keys":{},"keys":{`, 1): "duplicate",
		strings.Replace(signed, `"threshold":1`, `"threshold":2`, 1): "that key did not sign it",
	} {
		file := filepath.Join(dir, "root.layout")
		must(0, os.WriteFile(file, []byte(layout), 0o600))
		_, err := VerifySteps(file, [][]byte{owner}, dir)
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
