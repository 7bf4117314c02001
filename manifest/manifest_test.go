package manifest

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"errors"
	"strings"
	"testing"
	"time"

	intoto "github.com/in-toto/in-toto-golang/in_toto"
	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/metablock"
)

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil)
	return key
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	now                         = time.Now()
	policy, alice, bob, mallory = newKey(), newKey(), newKey(), newKey()
	policyKeys                  = []crypto.PublicKey{policy.Public()}
	left                        = Package{PURL: "pkg:npm/left@1.0.0", Name: "left", Digest: Sum([]byte("left")), URL: "https://npm.acme.test/left.tgz"}
)

func layoutFor(threshold int) []byte {
	return must(SignLayout([]crypto.PublicKey{alice.Public(), bob.Public()}, threshold, now.Add(time.Hour), policy))
}

func encode(name string, packages ...Package) []byte {
	return must((&Manifest{Key: "npm-0a", Name: name, Expires: now.Add(time.Minute), Packages: packages}).Encode())
}

func TestVerifyNeedsEnoughApproversOfTheseBytes(t *testing.T) {
	layout := must(VerifyLayout(layoutFor(2), policyKeys, now))
	encoded := encode("app", left)
	link := func(key ed25519.PrivateKey) []byte { return must(SignLink(encoded, key)) }
	verified := must(Verify(encoded, [][]byte{link(alice), link(bob)}, layout, now))
	if !verified.Pins(left.Digest) || verified.Pins(Sum(nil)) || len(verified.Approvers()) != 2 || verified.Summary().Origins[0] != "https://npm.acme.test" {
		t.Fatalf("%+v", verified)
	}

	forged := bytes.Replace(must(SignLink([]byte("other"), bob)), []byte(Sum([]byte("other")).Hex()), []byte(Sum(encoded).Hex()), 1)
	for name, c := range map[string]struct {
		links  [][]byte
		at     time.Time
		reason string
	}{
		"no link":            {nil, now, "too few approvers"},
		"one approver twice": {[][]byte{link(alice), link(alice)}, now, "too few approvers"},
		"a stranger":         {[][]byte{link(alice), link(mallory)}, now, "too few approvers"},
		"the policy key":     {[][]byte{link(alice), link(policy)}, now, "too few approvers"},
		"an edited link":     {[][]byte{link(alice), forged}, now, "too few approvers"},
		"other bytes":        {[][]byte{must(SignLink([]byte("other"), alice)), must(SignLink([]byte("other"), bob))}, now, "approves other bytes"},
		"too late":           {[][]byte{link(alice), link(bob)}, now.Add(2 * time.Minute), "expired"},
	} {
		if _, err := Verify(encoded, c.links, layout, c.at); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestVerifyLayout(t *testing.T) {
	_, inspecting, _ := metablock.Read[intoto.Layout](layoutFor(1))
	inspecting.Inspect = []intoto.Inspection{{Run: []string{"touch", "ran"}}}
	for reason, raw := range map[string][]byte{
		"did not sign it": must(SignLayout(nil, 1, now.Add(time.Hour), alice)),
		"a threshold":     layoutFor(0),
		"no inspections":  must(metablock.Sign(inspecting, policy)),
		"expired":         must(SignLayout(nil, 1, now.Add(-time.Hour), policy)),
	} {
		if _, err := VerifyLayout(raw, policyKeys, now); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("want %q, got %v", reason, err)
		}
	}
}

func TestZeroValuesApproveNothing(t *testing.T) {
	if _, err := new(Verified).Packages(); !errors.Is(err, ErrRefused) || new(Verified).Pins("") {
		t.Error(err)
	}
	if _, err := Verify(encode("app"), nil, new(Layout), now); !errors.Is(err, ErrRefused) {
		t.Error(err)
	}
}

func TestUnknownFormatIsNamed(t *testing.T) {
	encoded := bytes.Replace(encode("app"), []byte("manifest/v1"), []byte("manifest/v2"), 1)
	_, err := Verify(encoded, [][]byte{must(SignLink(encoded, alice))}, must(VerifyLayout(layoutFor(1), policyKeys, now)), now)
	if err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Fatal(err)
	}
}

func TestAnyTextSurvivesOnOneLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.String().Draw(t, "name")
		encoded := encode(name, left)
		if summary, err := readSummary(encoded); err != nil || summary.Name != name || bytes.Count(encoded, []byte("\n")) != 1 {
			t.Fatalf("%q: %v", encoded, err)
		}
	})
}

func TestDigestIsNeverAPath(t *testing.T) {
	for _, bad := range []string{"", "sha256:", "sha1:" + strings.Repeat("a", 40), "sha256:../" + strings.Repeat("a", 61), "sha512:" + strings.Repeat("a", 64)} {
		if _, err := ParseDigest(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}
