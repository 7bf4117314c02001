package policy

import (
	"cmp"
	"testing"
)

// The order is that of dpkg --compare-versions.
func TestDebianVersionsAreInDpkgsOrder(t *testing.T) {
	rising := []string{
		"1.0~~", "1.0~rc1-1", "1.0", "1.0-1~bpo12+1", "1.0-1", "1.0-1+deb12u2", "1.0-1+deb12u10", "1.0-2", "1.0a", "1.0+dfsg-1", "1.0.1",
		"1.09", "1.10", "1:0.1",
	}
	for i, a := range rising {
		for j, b := range rising {
			if got := CompareVersions("deb", a, b); got != cmp.Compare(i, j) {
				t.Errorf("%s against %s: %d", a, b, got)
			}
		}
	}
}
