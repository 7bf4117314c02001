package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Access is what the user's tool configuration says about reaching sources.
type Access struct {
	// Credentials maps "//host[:port]/path/" to an Authorization header.
	Credentials map[string]string
	// Logins are like Credentials, but may be for any host that the user knows. They go to no address that a project gives.
	Logins map[string]string
	Proxy  httpproxy.Config
	// PEM, and files of PEM, trusted on top of the system's roots.
	CAs     []byte
	CAFiles []string
}

// roots returns nil for the system's, which are then read only when a certificate is checked.
func (a Access) roots() *x509.CertPool {
	if len(a.CAs)+len(a.CAFiles) == 0 {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(a.CAs)
	for _, file := range slices.Compact(slices.Clone(a.CAFiles)) {
		pem, _ := os.ReadFile(file) // npm and Node ignore a missing one too
		roots.AppendCertsFromPEM(pem)
	}
	return roots
}

func (a Access) transport() http.RoundTripper {
	proxy := a.Proxy.ProxyFunc()
	return guarded{&http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DialContext:         dial,
		TLSClientConfig:     &tls.Config{RootCAs: a.roots(), MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: 15 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: Parallel,
		// The default of 4 MiB a stream would let parallel downloads fill memory.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20},
	}}
}

// An authorizer picks the credential anew for each hop, so none follows a redirect elsewhere.
type authorizer struct {
	Access
	next http.RoundTripper
}

type byAddressKey struct{}

func (a authorizer) RoundTrip(r *http.Request) (*http.Response, error) {
	lists := []map[string]string{a.Logins, a.Credentials}
	if r.Context().Value(byAddressKey{}) == true {
		// A project chose this address, so it gets no login, and a credential only over https or to this machine.
		lists = lists[1:]
		if r.URL.Scheme != "https" && !net.ParseIP(r.URL.Hostname()).IsLoopback() {
			lists = nil
		}
	}
	address := "//" + strings.ToLower(r.URL.Host) + r.URL.EscapedPath()
	longest := ""
	for _, list := range lists {
		for prefix, header := range list {
			if strings.HasPrefix(address, prefix) && len(prefix) >= len(longest) {
				r = r.Clone(r.Context())
				longest = prefix
				r.Header.Set("Authorization", header)
			}
		}
	}
	return a.next.RoundTrip(r)
}
