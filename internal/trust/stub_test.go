package trust

import (
	"errors"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/manifest"
)

func TestRevokedManifestStaysRevokedOnceItExpires(t *testing.T) {
	key := "npm-" + manifest.Sum(nil).Hex()
	r := must(create(t).Approve(sample(key)))
	_, stub, err := Signed(r, key)
	if err != nil {
		t.Fatal(err)
	}
	r = must(r.Revoke(map[string]string{string(stub.Digest()): ""}, nil))
	stub.summary.Expires = time.Now().Add(-time.Hour)
	if err := stub.Stands(r); !errors.Is(err, policy.ErrRevoked) {
		t.Errorf("got %v", err)
	}
}
