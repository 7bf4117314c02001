package upstream

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"strings"
	"testing"
)

// echo answers with the login and the number of certificates that it got. /to?URL redirects.
func echo(t *testing.T) (server *httptest.Server, prefix string) {
	server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			http.Redirect(w, r, r.URL.RawQuery, http.StatusFound)
			return
		}
		fmt.Fprintf(w, "%s/%d", r.Header.Get("Authorization")+r.Header.Get("Job-Token"), len(r.TLS.PeerCertificates))
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, strings.TrimPrefix(server.URL, "https:")
}

func TestLoginsAndCertificatesGoOnlyWhereTheyBelong(t *testing.T) {
	source, prefix := echo(t)
	other, _ := echo(t)
	trusted := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw})
	own := New(Access{
		CAs:          trusted,
		Credentials:  map[string]string{prefix + "/index/": "token"},
		Certificates: map[string]tls.Certificate{prefix + "/index/": source.TLS.Certificates[0]},
	}, false)
	netrc := New(Access{CAs: trusted, Logins: map[string]string{"//127.0.0.1/": "login"}}, false)
	job := New(Access{
		CAs:         trusted,
		Credentials: map[string]string{prefix + "/index/": "set"},
		Headers:     map[string]textproto.MIMEHeader{"set": {"Job-Token": {"job"}}},
	}, false)
	index := source.URL + "/index"
	for name, c := range map[string]struct {
		client  *Client
		request Request
		want    string
	}{
		"below the source":                     {own, Request{URL: index + "/a"}, "token/1"},
		"another path that the source gave":    {own, Request{URL: source.URL + "/files/a", Source: index}, "token/1"},
		"another path that a project gave":     {own, Request{URL: source.URL + "/files/a", ByAddress: true}, "/0"},
		"another source on the same host":      {own, Request{URL: source.URL + "/public/a", Source: source.URL + "/public"}, "/0"},
		"another port that the source gave":    {own, Request{URL: other.URL + "/index/a", Source: index}, "/0"},
		"a redirect to another port":           {own, Request{URL: index + "/to?" + other.URL + "/index/a", Source: index}, "/0"},
		"a header below the source":            {job, Request{URL: index + "/a"}, "job/0"},
		"a header and a redirect elsewhere":    {job, Request{URL: index + "/to?" + other.URL + "/index/a", Source: index}, "/0"},
		"a header and a project's address":     {job, Request{URL: source.URL + "/files/a", ByAddress: true}, "/0"},
		"netrc on any port":                    {netrc, Request{URL: index + "/a"}, "login/0"},
		"netrc and a file on another port":     {netrc, Request{URL: other.URL + "/a", Source: index}, "/0"},
		"netrc and a redirect to another port": {netrc, Request{URL: index + "/to?" + other.URL}, "/0"},
		"netrc and a project's address":        {netrc, Request{URL: index + "/a", ByAddress: true}, "/0"},
	} {
		c.request.Limit = 100
		if got, err := c.client.Bytes(t.Context(), c.request); err != nil || string(got) != c.want {
			t.Errorf("%s: got %q, want %q: %v", name, got, c.want, err)
		}
	}
}

func TestSourceOverHTTPSCannotHaveItsLoginSentInTheClear(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization"))
	}))
	defer proxy.Close()
	access := Access{Credentials: map[string]string{"//npm.acme.test/": "token"}}
	access.Proxy.HTTPProxy = proxy.URL
	for source, want := range map[string]string{"https://npm.acme.test": "", "http://npm.acme.test": "token"} {
		got, err := New(access, false).Bytes(t.Context(), Request{URL: "http://npm.acme.test/a.tgz", Source: source, Limit: 100})
		if err != nil || string(got) != want {
			t.Errorf("%s: got %q, want %q: %v", source, got, want, err)
		}
	}
}
