package upstream

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/provgate/provgate/internal/testenv"
)

func TestImageRegistryThatStallsGetsBoundedRetries(t *testing.T) {
	testenv.Slow(t)
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	for _, step := range []string{"/v2/", "/token", "/v2/acme/app/blobs/x"} {
		var stalls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case step:
				stalls.Add(1)
				<-r.Context().Done()
			case "/token":
				io.WriteString(w, `{"token": "t"}`)
			default:
				w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token"`, r.Host))
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))
		client := ForImages(false)
		client.stall = 500 * time.Millisecond
		// On a busy machine an attempt may run out before it gets to the step.
		_, err := get(client, server.URL+"/v2/acme/app/blobs/x")
		if err == nil || !strings.Contains(err.Error(), "failed 4 times") || !strings.Contains(err.Error(), "sent nothing") || stalls.Load() == 0 || stalls.Load() > attempts {
			t.Errorf("%s: %v after %d stalls", step, err, stalls.Load())
		}
		server.Close()
	}
}

// inMemory answers for every host, with no connection.
type inMemory http.HandlerFunc

func (answer inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	answer(recorder, r)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func TestIdentityTokenFollowsNoRedirect(t *testing.T) {
	hosts := inMemory(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host != "login.acme.test" {
			t.Errorf("%s was sent %q", r.URL.Host, r.FormValue("refresh_token"))
			return
		}
		http.Redirect(w, r, "https://other.test/token", http.StatusTemporaryRedirect)
	})
	registry, _ := name.NewRegistry("oci.acme.test")
	challenge := &transport.Challenge{Scheme: "bearer", Parameters: map[string]string{"realm": "https://login.acme.test/token"}}
	_, err := transport.Exchange(t.Context(), registry, authn.FromConfig(authn.AuthConfig{IdentityToken: "secret"}), discreet{hosts}, nil, challenge)
	if err == nil || !strings.Contains(err.Error(), "redirects a login to other.test") {
		t.Fatal(err)
	}
}
