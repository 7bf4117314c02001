package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/textproto"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Access is what the user's tool configuration says about reaching sources.
type Access struct {
	// Credentials maps "//host[:port]/path/" to an Authorization header.
	Credentials map[string]string
	// Logins are like Credentials, but may be for any host that the user knows. They go to no address that a project gives.
	// One whose host has no port is also for a source on any port of that host, as in a netrc file.
	Logins map[string]string
	// Hearsay lists the origins of sources that only a mirror has named. They get no credential or certificate, nor does what they point to.
	Hearsay []string
	// Headers has the values of Credentials that stand for a set of headers, such as GitLab's Job-Token.
	Headers map[string]textproto.MIMEHeader
	// Certificates maps the same prefixes to a client certificate.
	Certificates map[string]tls.Certificate
	Proxy        httpproxy.Config
	// PEM, and files of PEM, trusted on top of the system's roots.
	CAs     []byte
	CAFiles []string
	// Notice, if set, tells the user of a long wait.
	Notice func(format string, args ...any)
}

// HeadersOf returns what is sent for a value of Credentials or Logins.
func (a Access) HeadersOf(credential string) textproto.MIMEHeader {
	if headers, isSet := a.Headers[credential]; isSet {
		return headers
	}
	return textproto.MIMEHeader{"Authorization": {credential}}
}

// Origin returns an address's scheme, host and port, or "" if it has none.
func Origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}

// LoadRoots starts to read the system's root certificates, which takes about as long as a request.
var LoadRoots = sync.OnceFunc(func() {
	go func() { _, _ = x509.SystemCertPool() }() // package x509 keeps the result, and any failure
})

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

func (a Access) transport(certificates ...tls.Certificate) http.RoundTripper {
	proxy := a.Proxy.ProxyFunc()
	return guarded{&http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DialContext:         dial,
		TLSClientConfig:     &tls.Config{RootCAs: a.roots(), Certificates: certificates, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: 15 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: Parallel,
		// The default of 4 MiB a stream would let parallel downloads fill memory.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20},
	}}
}
