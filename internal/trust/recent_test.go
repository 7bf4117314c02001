package trust

import (
	"testing"

	"github.com/provgate/provgate/internal/unsigned"
	"github.com/provgate/provgate/manifest"
)

func TestManifestIsSharedOnlyWithTheSameBytesAndApprovers(t *testing.T) {
	first := must(sample("npm-01").Encode())
	signed := func(encoded []byte, approvers ...string) *manifest.Verified {
		return must(unsigned.Verified(encoded, approvers)).(*manifest.Verified)
	}
	var r recent
	earlier := r.share(signed(first, "ann", "bob"))
	if r.share(signed(first, "ann", "bob")) != earlier {
		t.Error("the same manifest is decoded twice")
	}
	if r.share(signed(first, "ann")) == earlier {
		t.Error("an approver who has left still counts")
	}
	if r.share(signed(must(sample("npm-02").Encode()), "ann", "bob")) == earlier {
		t.Error("one manifest stands for another")
	}
}
