package testregistry

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Debian is the path of a registry's apt repository, whose one suite is "stable main".
const Debian = "/debian"

// Archive publishes the packages as a suite that a new key signs, and returns the key's ring.
func (r *Registry) Archive(validFor time.Duration, packages ...*Release) (keyring []byte) {
	var index []byte
	for _, p := range packages {
		p.Version = cmp.Or(p.Version, "1.0")
		content := fmt.Appendf(nil, "!<arch>\ndebian-binary   %-12d0     0     100644  4         `\n2.0\n%s %s\n", p.published().Unix(), r.URL,
			p.Name)
		r.putArtifact(p, fmt.Sprintf("%s/pool/%s_%s_all.deb", Debian, p.Name, p.Version), content)
		index = fmt.Appendf(index,
			"Package: %s\nVersion: %s\nArchitecture: all\nFilename: pool/%s\nSize: %d\nSHA256: %s\nDescription: a package\n for tests\n\n",
			p.Name, p.Version, p.File, len(content), p.SHA256)
	}
	release := fmt.Sprintf("Suite: stable\nDate: %s\nValid-Until: %s\nArchitectures: amd64 arm64\nComponents: main\nSHA256:\n",
		time.Now().Add(-48*time.Hour).UTC().Format(time.RFC1123), time.Now().Add(validFor).UTC().Format(time.RFC1123))
	for _, architecture := range []string{"amd64", "arm64"} {
		r.Put(Debian+"/dists/stable/main/binary-"+architecture+"/Packages", index)
		release += fmt.Sprintf(" %x %d main/binary-%s/Packages\n", sha256.Sum256(index), len(index), architecture)
	}
	config := &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, Time: func() time.Time { return time.Now().Add(-time.Hour) }}
	key, err := openpgp.NewEntity("archive", "", "archive@debian.test", config)
	if err != nil {
		panic(err)
	}
	var signed, public bytes.Buffer
	w, _ := clearsign.Encode(&signed, key.PrivateKey, config)
	_, _ = w.Write([]byte(release))
	_ = w.Close()
	_ = key.Serialize(&public)
	r.Put(Debian+"/dists/stable/InRelease", append(signed.Bytes(), '\n'))
	return public.Bytes()
}
