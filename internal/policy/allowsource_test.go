package policy

import (
	"slices"
	"strings"
	"testing"
)

func TestGrantNamesASource(t *testing.T) {
	text := []byte(BuiltIn)
	allow := func(grant string) error {
		edited, err := Allow(text, grant, Scope{Profile: DefaultProfile})
		if err == nil {
			text = edited
		}
		return err
	}
	for _, grant := range []string{"source:pypi:a=https://one.test", "source:pypi/corp:a=https://one.test", "source:pypi:b=https://one.test"} {
		if err := allow(grant); err != nil {
			t.Fatal(grant, err)
		}
	}
	p, err := Parse("sandbox.hcl", text)
	if err != nil || len(p.Sources) != 2 || p.Sources[1].Name != "corp" || p.Sources[1].URL != "https://one.test" || !slices.Equal(p.Sources[0].Owns, []string{"a", "b"}) {
		t.Fatalf("%v:\n%s", err, text)
	}
	if err := allow("source:pypi/Corp:c=https://two.test"); err == nil || !strings.Contains(err.Error(), `"corp" is already https://one.test`) {
		t.Fatalf("a login's name moved to another address: %v", err)
	}
}
