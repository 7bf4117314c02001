package upstream

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/provgate/provgate/internal/problem"
)

func TestAProxyIsNotAskedForALinkLocalAddress(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the proxy was asked for %s", r.URL) }))
	defer proxy.Close()
	client := New(Access{Proxy: httpproxy.Config{HTTPProxy: proxy.URL}}, false)
	for _, host := range []string{"169.254.7.7", "0xa9fe0707", "１６９.254.7.７", "[fe80::1]"} {
		if _, err := client.Bytes(t.Context(), Request{URL: "http://" + host + "/a", Limit: 1}); !problem.Refused(err) {
			t.Errorf("%s: %v", host, err)
		}
	}
}
