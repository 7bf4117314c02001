package policy

import (
	"crypto/ed25519"
	"fmt"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/manifest"
)

func TestAnImageGetsTheMostSpecificBlockOfItsOwnHost(t *testing.T) {
	var text string
	for _, pattern := range []string{"*.acme.test/*", "OCI.acme.test/acme/*", "oci.acme.test/acme/app", "debian"} {
		text += fmt.Sprintf("image %q {\n identity = %[1]q\n issuer = \"x\"\n}\n", pattern)
	}
	p, err := Parse("sandbox.hcl", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	for repository, want := range map[string]string{
		"eu.acme.test/x": "*.acme.test/*", "oci.acme.test/acme/web": "OCI.acme.test/acme/*", "oci.acme.test/acme/app": "oci.acme.test/acme/app",
		p.Images[3].Host + "/library/debian": "debian", "evil.test/x.acme.test/app": "", "evil.test/library/debian": "",
	} {
		block, err := p.Image(repository)
		if (err != nil) != (want == "") || (err == nil && block.Signers[0].Identity != want) {
			t.Errorf("%s: got %v, %v; want %q", repository, block, err, want)
		}
	}
}

func TestMistakesInAnImageBlockAreNamed(t *testing.T) {
	public, _, _ := ed25519.GenerateKey(nil)
	key := fmt.Sprintf("key = %q\n", keyring.Format(public))
	for text, want := range map[string]string{
		`image "a.test/b" {}`:                                              "needs a key",
		"image \"a.test/b\" {\nidentity = \"me\"\n}":                       "needs a key",
		"image \"a.test/b\" {\nkey = \"text\"\n}":                          "not a public key",
		"image \"a.test/b:1\" {\n" + key + "}":                             "not a pattern",
		"image \"a.test/b\" {\n" + key + "threshold = 2\n}":                "only 1 signer",
		"image \"a.test/b\" {\n" + key + "signer \"x\" {\n" + key + "}\n}": "listed twice",
	} {
		if _, err := Parse("sandbox.hcl", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestOneIdentityNeverStandsForTwoSigners(t *testing.T) {
	d := Demand{Threshold: 2, Signers: []Signer{{Identity: "*@acme.test", Issuer: "i"}, {Identity: "ada@acme.test", Issuer: "i"}}}
	ada := manifest.Evidence{Signer: "ada@acme.test", Issuer: "i"}
	bo := manifest.Evidence{Signer: "bo@acme.test", Issuer: "i"}
	if err := d.Unmet([]manifest.Evidence{ada, ada}); err == nil || !strings.Contains(err.Error(), "threshold is 2") {
		t.Errorf("one signer: %v", err)
	}
	if err := d.Unmet([]manifest.Evidence{ada, bo}); err != nil {
		t.Errorf("two signers: %v", err)
	}
}
