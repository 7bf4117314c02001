package upstream

import (
	"cmp"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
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
		return gzhttp.Transport(&firstAlone{RoundTripper: access.transport(certificates...)}, gzhttp.TransportEnableZstd(false))
	}
	a := authorizer{access, map[string]http.RoundTripper{"": transport()}}
	for prefix, certificate := range access.Certificates {
		a.transports[prefix] = transport(certificate)
	}
	return a
}

func (a authorizer) RoundTrip(r *http.Request) (*http.Response, error) {
	request := requestOf(r)
	source, err := url.Parse(cmp.Or(request.Source, request.URL))
	if err != nil {
		return nil, err
	}
	if slices.Contains(a.Hearsay, Origin(source.String())) || slices.Contains(a.Hearsay, Origin(r.URL.String())) {
		return a.transports[""].RoundTrip(r)
	}
	addresses := []string{addressOf(r.URL)}
	atSource := source.Scheme == r.URL.Scheme && strings.EqualFold(source.Host, r.URL.Host)
	// A source may keep its files under another path than its index, and expects the same login there.
	if atSource && request.Source != "" {
		addresses = append(addresses, addressOf(source)+"/")
	}
	var header, certificate string
	for _, address := range addresses {
		header = cmp.Or(header, a.headerFor(address, request.ByAddress))
		certificate = cmp.Or(certificate, longestPrefix(a.transports, address))
	}
	if atSource && !request.ByAddress {
		anyPort := "//" + strings.ToLower(r.URL.Hostname()) + r.URL.EscapedPath()
		header = cmp.Or(header, a.Logins[longestPrefix(a.Logins, anyPort)])
	}
	// Only the user can have a credential sent in the clear, by giving a source such an address.
	inTheClear := r.URL.Scheme != "https" && !net.ParseIP(r.URL.Hostname()).IsLoopback()
	if inTheClear && (request.ByAddress || source.Scheme == "https") {
		header = ""
	}
	if header != "" {
		r = r.Clone(r.Context())
		maps.Copy(r.Header, a.HeadersOf(header))
	}
	return a.transports[certificate].RoundTrip(r)
}

// headerFor returns the credential for an address, or "". One that a project chose gets no login.
func (a authorizer) headerFor(address string, byAddress bool) string {
	credential := longestPrefix(a.Credentials, address)
	if login := longestPrefix(a.Logins, address); len(login) > len(credential) && !byAddress {
		return a.Logins[login]
	}
	return a.Credentials[credential]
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
