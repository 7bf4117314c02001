package policy

import (
	"strings"
	"testing"
)

func TestOnlyABlockForOneRepositoryAllowsDigests(t *testing.T) {
	digests := `unsigned = ["sha256:` + strings.Repeat("ab", 32) + `"]`
	for text, want := range map[string]string{
		`image "oci.acme.test/*" { ` + digests + ` }`:                   "with no *",
		`image "oci.acme.test/os" { unsigned = ["12"] }`:                "digest",
		"image \"oci.acme.test/os\" {\nsbom = true\n" + digests + "\n}": "needs a key",
	} {
		if _, err := Parse("sandbox.hcl", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAllowFindsAnImageBlockHoweverItIsSpelled(t *testing.T) {
	before := BuiltIn + "image \"OCI.acme.test/os\" {\n identity = \"ci\"\n issuer = \"x\"\n}\n"
	after, err := Allow([]byte(before), "unsigned:oci.acme.test/os@sha256:"+strings.Repeat("ab", 32), Scope{Profile: DefaultProfile})
	if err != nil || strings.Count(string(after), ".test/os") != 1 || !strings.Contains(string(after), "abab") {
		t.Fatalf("%v\n%s", err, after)
	}
}

func TestAWildcardNamesHostsOnlyWithinADomain(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"oci.acme.test", "oci.acme.test"}: true, {"*.acme.test", "oci.acme.test"}: true, {"*.acme.test", "oci.other.test"}: false,
		{"*", "oci.acme.test"}: false, {"*.test", "acme.test"}: false, {"*acme.test", "notacme.test"}: false,
		{"oci.*", "oci.other.test"}: false, {"*.0.1", "127.0.0.1"}: false, {"localhost:*", "localhost:22"}: false,
	} {
		if got := (Image{Host: pair[0]}).NamesHost(pair[1]); got != want {
			t.Errorf("%s names %s: %t", pair[0], pair[1], got)
		}
	}
}
