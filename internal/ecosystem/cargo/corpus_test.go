//go:build corpus

package cargo

import (
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/testenv"
)

func TestCorpusLockfiles(t *testing.T) {
	testenv.Lockfiles(t, func(t *testing.T, c testenv.Case, data []byte) {
		packages, _ := parseLockfile(data)
		dir := t.TempDir()
		request, err := Ecosystem{}.Read(ecosystem.Lockfile{Ecosystem: Ecosystem{}, Root: dir, Dir: dir, Data: data})
		if err != nil {
			t.Fatal(err)
		}
		counts := map[string]int{"packages": len(packages)}
		for _, pin := range request.Pins {
			if !pin.Registry {
				counts["git"] += 1 + len(pin.Bundles)
			} else if counts["registry"]++; pin.Digest != "" {
				counts["with_checksum"]++
			}
		}
		c.Counts(t, counts)
	}, "cargo")
}
