package ecosystem

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/upstream"
)

func TestMirrorCannotDirectACredential(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	defer other.Close()
	const mirror = "https://127.0.0.1:1/npm"
	config := NewConfig(mirror)
	config.Logins["//127.0.0.1/"] = "secret"
	told := Sourcing{Version: 1, Sources: map[string]string{EveryName: other.URL}}
	for want, stated := range map[string][]policy.Source{"": nil, "secret": {{URL: other.URL}}} {
		behind := config.Behind(mirror, told, stated)
		if refused := behind.Err != nil; refused != (stated == nil) {
			t.Errorf("with the sources %v, approving fails with %v", stated, behind.Err)
		}
		client := upstream.New(behind.Access, false)
		got, err := client.Bytes(t.Context(), upstream.Request{URL: other.URL + "/left", Source: other.URL, Limit: 100})
		if err != nil || string(got) != want {
			t.Errorf("it was sent %q, want %q: %v", got, want, err)
		}
	}
}
