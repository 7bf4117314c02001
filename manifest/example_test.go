package manifest_test

import (
	"crypto"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/provgate/provgate/manifest"
)

// The layout asks for two approvers, so one signature is not enough.
func Example() {
	now := time.Now()
	policy := newKey()
	ada := newKey()
	bo := newKey()
	signed, err := manifest.SignLayout([]crypto.PublicKey{ada.Public(), bo.Public()}, 2, now.Add(time.Hour), policy)
	check(err)
	layout, err := manifest.VerifyLayout(signed, []crypto.PublicKey{policy.Public()}, now)
	check(err)

	tarball := []byte("the bytes of left")
	m := manifest.Manifest{Key: "npm-00", Name: "app", Expires: now.Add(time.Hour), Packages: []manifest.Package{
		{PURL: "pkg:npm/left@1.0.0", Name: "left", Version: "1.0.0", URL: "https://npm.acme.test/left.tgz", Digest: manifest.Sum(tarball)},
	}}
	encoded, err := m.Encode()
	check(err)
	adas, err := manifest.SignLink(encoded, ada)
	check(err)
	bos, err := manifest.SignLink(encoded, bo)
	check(err)

	_, err = manifest.Verify(encoded, [][]byte{adas}, layout, now)
	fmt.Println("refused with one link:", errors.Is(err, manifest.ErrRefused))

	verified, err := manifest.Verify(encoded, [][]byte{adas, bos}, layout, now)
	check(err)
	fmt.Println("pins the tarball:", verified.Pins(manifest.Sum(tarball)))
	fmt.Println("pins other bytes:", verified.Pins(manifest.Sum([]byte("other"))))
	// Output:
	// refused with one link: true
	// pins the tarball: true
	// pins other bytes: false
}

func newKey() ed25519.PrivateKey {
	_, key, err := ed25519.GenerateKey(nil)
	check(err)
	return key
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
