package ecosystem

import (
	"maps"
	"testing"

	"github.com/provgate/provgate/internal/policy"
)

func TestLoginByNameGoesOnlyToASourceThatWasGivenThatName(t *testing.T) {
	config := NewConfig("https://public.test")
	config.LoginByName = func(name string) string { return map[string]string{"corp": "secret", "acme": "other"}[name] }
	config.Adopt([]policy.Source{{Name: "corp", URL: "https://pypi.acme.test"}, {Name: "acme", URL: "http://acme"}})
	if want := map[string]string{"//pypi.acme.test/": "secret"}; !maps.Equal(config.Credentials, want) {
		t.Fatal(config.Credentials)
	}
}
