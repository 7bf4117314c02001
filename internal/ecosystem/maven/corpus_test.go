//go:build corpus

package maven

import (
	"path"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

func TestCorpusLockfiles(t *testing.T) {
	testenv.Lockfiles(t, func(t *testing.T, c testenv.Case, data []byte) {
		var p pom
		var modules []string
		var digests map[string]string
		var err error
		switch path.Base(c.Name) {
		case pomFile:
			err = decodeXML(data, &p)
		case path.Base(verificationFile):
			digests, err = parseVerification(data)
		default:
			modules, err = parseGradleLock(data)
		}
		if err != nil {
			t.Fatal(err)
		}
		c.Counts(t, map[string]int{"dependencies": len(p.Dependencies), "managed": len(p.Managed), "modules": len(modules), "artifact": len(digests)})
	}, "pom", "gradle")
}
