package upstream

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
)

func get(c *Client, url string) (body string, err error) {
	err = c.Get(context.Background(), Request{URL: url, Limit: 100}, func(r io.Reader) error {
		read, err := io.ReadAll(r)
		body = string(read)
		return err
	})
	return body, err
}

func TestFaultsGetBoundedRetriesAndAClearError(t *testing.T) {
	for reason, c := range map[string]struct {
		requests int32
		fault    http.HandlerFunc
	}{
		"answered 429": {attempts, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		}},
		"answered 502": {attempts, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }},
		"unexpected EOF": {attempts, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9")
			io.WriteString(w, "cut")
		}},
		"in a loop":      {maxRedirects, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/again", http.StatusFound) }},
		"not found":      {1, http.NotFound},
		"over the limit": {1, func(w http.ResponseWriter, _ *http.Request) { w.(http.Flusher).Flush(); w.Write(make([]byte, 101)) }},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { requests.Add(1); c.fault(w, r) }))
			defer server.Close()
			if _, err := get(New(Access{}, false), server.URL); err == nil || !strings.Contains(err.Error(), reason) || requests.Load() != c.requests {
				t.Fatalf("%v after %d requests", err, requests.Load())
			}
		})
	}
}

// On a busy machine an attempt may run out before it gets to the server, so the requests are not counted.
func TestSourceThatStallsGetsBoundedRetries(t *testing.T) {
	testenv.Slow(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.(http.Flusher).Flush(); <-r.Context().Done() }))
	defer server.Close()
	client := New(Access{}, false)
	client.stall = 200 * time.Millisecond
	if _, err := get(client, server.URL); err == nil || !strings.Contains(err.Error(), "failed 4 times: it sent nothing") {
		t.Fatal(err)
	}
}

func TestConfiguredCAIsTrustedAndTLSIsNeverLeft(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "http://"+r.Host, http.StatusFound)
		}
		io.WriteString(w, r.Header.Get("Authorization"))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if _, err := get(New(Access{}, false), server.URL); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Fatal(err)
	}
	base := strings.TrimPrefix(server.URL, "https:")
	client := New(Access{
		CAs:         pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		Credentials: map[string]string{base + "/npm/": "outer", base + "/npm/team/": "inner"},
	}, false)
	for path, want := range map[string]string{"/npm/a": "outer", "/npm/team/a": "inner", "/npm-other/a": ""} {
		if got, err := get(client, server.URL+path); err != nil || got != want {
			t.Errorf("%s: %q, %v", path, got, err)
		}
	}
	if _, err := get(client, server.URL+"/away"); err == nil || !strings.Contains(err.Error(), "from https to http") {
		t.Fatal(err)
	}
	if _, err := get(New(Access{}, true), server.URL); !errors.Is(err, ErrOffline) {
		t.Fatal(err)
	}
}
