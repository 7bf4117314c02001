package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/provgate/provgate/manifest"
)

func TestRunscIsPinnedAndRequired(t *testing.T) {
	first := manifest.Sum([]byte("amd64"))
	second := manifest.Sum([]byte("arm64"))
	one, oneErr := Parse("sandbox.hcl", fmt.Appendf(nil, "runtime \"runsc\" { digest = %q }\nprofile \"p\" { runtime = \"runsc\" }", first))
	both, bothErr := Parse("sandbox.hcl", fmt.Appendf(nil, "runtime \"runsc\" { digest = [%q, %q] }\nprofile \"p\" {}", first, second))
	if oneErr != nil || bothErr != nil {
		t.Fatal(oneErr, bothErr)
	}
	if !one.Runsc.Pins(first) || one.Runsc.Pins(second) || !both.Runsc.Pins(second) {
		t.Errorf("the pins are %v and %v", one.Runsc, both.Runsc)
	}
	if changes := Compare(one, both); len(changes) != 2 || !changes[0].Widened || !changes[1].Widened {
		t.Errorf("another pin and a dropped requirement must both widen: %v", changes)
	}
}

func TestMistakesAboutRuntimesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`runtime "runsc" {}`:                                              `needs the key "digest"`,
		`runtime "runsc" { digest = ["sha256:12"] }`:                      "not a sha256: digest",
		`runtime "kata" { digest = "` + string(manifest.Sum(nil)) + `" }`: "unknown runtime",
		`profile "p" { runtime = "runc" }`:                                "unknown runtime",
	} {
		if _, err := Parse("sandbox.hcl", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
