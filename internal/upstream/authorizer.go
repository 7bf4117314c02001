package upstream

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/klauspost/compress/gzhttp"
)

// An authorizer picks the credential and the client certificate anew for each hop, so none follows a redirect elsewhere.
type authorizer struct {
	Access
	// transports go by the prefix of their certificate, which belongs to a connection. The one for "" has none.
	transports map[string]http.RoundTripper
}

// requestKey finds the Request in the context of each of its hops.
type requestKey struct{}

func requestOf(hop *http.Request) Request {
	request, _ := hop.Context().Value(requestKey{}).(Request)
	return request
}

func newAuthorizer(access Access) authorizer {
	transport := func(certificates ...tls.Certificate) http.RoundTripper {
		return gzhttp.Transport(access.transport(certificates...), gzhttp.TransportEnableZstd(false))
	}
	a := authorizer{access, map[string]http.RoundTripper{"": transport()}}
	for prefix, certificate := range access.Certificates {
		a.transports[prefix] = transport(certificate)
	}
	return a
}

func (a authorizer) RoundTrip(r *http.Request) (*http.Response, error) {
	request := requestOf(r)
	header := a.headerFor(r.URL, request.ByAddress)
	prefix := longestPrefix(a.transports, addressOf(r.URL))
	// A source may keep its files under another path than its index, and expects the same login there.
	source, err := url.Parse(request.Source + "/")
	if err == nil && source.Scheme == r.URL.Scheme && strings.EqualFold(source.Host, r.URL.Host) {
		header = cmp.Or(header, a.headerFor(source, false))
		prefix = cmp.Or(prefix, longestPrefix(a.transports, addressOf(source)))
	}
	if header != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", header)
	}
	return a.transports[prefix].RoundTrip(r)
}

// headerFor returns the Authorization header for an address, or "".
func (a authorizer) headerFor(u *url.URL, byAddress bool) string {
	// A project chose this address, so it gets no login, and a credential only over https or on this machine.
	if byAddress && u.Scheme != "https" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return ""
	}
	address := addressOf(u)
	credential := longestPrefix(a.Credentials, address)
	if byAddress {
		return a.Credentials[credential]
	}
	if login := longestPrefix(a.Logins, address); len(login) > len(credential) {
		return a.Logins[login]
	}
	anyPort := "//" + strings.ToLower(u.Hostname()) + u.EscapedPath()
	return cmp.Or(a.Credentials[credential], a.Logins[longestPrefix(a.Logins, anyPort)])
}

func addressOf(u *url.URL) string { return "//" + strings.ToLower(u.Host) + u.EscapedPath() }

// longestPrefix returns the longest key with which an address starts, or "".
func longestPrefix[V any](byPrefix map[string]V, address string) (longest string) {
	for prefix := range byPrefix {
		if strings.HasPrefix(address, prefix) && len(prefix) > len(longest) {
			longest = prefix
		}
	}
	return longest
}
