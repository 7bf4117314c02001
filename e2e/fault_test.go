//go:build linux

package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"
)

const upstreamSecret = "s3cret-of-ada"

var upstreamLogin = base64.StdEncoding.EncodeToString([]byte("ada:" + upstreamSecret))

// A stall takes a minute, so internal/upstream tests that. Each reply repeats the credential, as debugging pages do.
var upstreamFaults = []struct {
	name, says string
	status     int
	requests   int32
	answer     http.HandlerFunc
}{
	{"truncated", "unexpected EOF", 125, 4, func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Length", "20")
		io.WriteString(rw, "cut")
	}},
	{"loop", "redirects in a loop", 125, 10, func(rw http.ResponseWriter, r *http.Request) {
		http.Redirect(rw, r, r.URL.Path+"?signature="+upstreamSecret, http.StatusFound)
	}},
	{"429", "answered 429", 125, 4, func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Retry-After", "0")
		http.Error(rw, r.Header.Get("Authorization"), http.StatusTooManyRequests)
	}},
	{"503", "answered 503", 125, 4, func(rw http.ResponseWriter, r *http.Request) {
		http.Error(rw, r.Header.Get("Authorization"), http.StatusServiceUnavailable)
	}},
	{"bad redirect", "Location header", 125, 4, func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Location", "http://storage.test:port/blob?signature="+upstreamSecret)
		rw.WriteHeader(http.StatusFound)
	}},
	{"other bytes", "but the pin is", 77, 1, func(rw http.ResponseWriter, _ *http.Request) { io.WriteString(rw, "other") }},
}

// keepsSecret checks a command's words, and all that provgate has written.
func (r result) keepsSecret() result {
	r.w.Helper()
	r.w.host("grep", "-rlF", "-e", upstreamSecret, "-e", upstreamLogin, r.w.state).exits(1)
	return r.never(upstreamSecret, upstreamLogin)
}

// An interceptor is a registry of either kind.
type interceptor interface {
	Intercept(func(http.ResponseWriter, *http.Request) bool)
}

// eachFault spoils the download of something that is approved already. prepare returns part of its path, and a command that needs it.
func eachFault(t *testing.T, prepare func(*world) (registry interceptor, host, path string, use func() result)) {
	t.Parallel()
	for _, fault := range upstreamFaults {
		t.Run(fault.name, func(t *testing.T) {
			w := newWorld(t)
			registry, host, path, use := prepare(w)
			var requests, spoiled atomic.Int32
			registry.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
				if user, password, _ := r.BasicAuth(); user != "ada" || password != upstreamSecret {
					rw.Header().Set("WWW-Authenticate", `Basic realm="acme"`)
					rw.WriteHeader(http.StatusUnauthorized)
					return true
				}
				if !strings.Contains(r.URL.Path, path) || requests.Add(1) > spoiled.Load() {
					return false
				}
				fault.answer(rw, r)
				return true
			})
			spoiled.Store(100)
			w.pg(collectAll...).ok()
			if r := use().exits(fault.status).says(fault.says, host, "hint: ").keepsSecret(); requests.Load() != fault.requests {
				r.fail("%d requests, want %d", requests.Load(), fault.requests)
			}
			w.pg("store", "check").ok()
			// A fault that passes before the last attempt goes unnoticed.
			requests.Store(0)
			spoiled.Store(min(fault.requests-1, 2))
			use().ok().keepsSecret()
		})
	}
}

func TestFaultyPackageRegistry(t *testing.T) {
	eachFault(t, func(w *world) (interceptor, string, string, func() result) {
		host := w.public.Listener.Addr().String()
		w.npmrc("//" + host + "/:_auth=" + upstreamLogin)
		w.lock(w.publish("left"))
		w.pg(approveAll...).ok().keepsSecret()
		return w.public, host, ".tgz", func() result { return w.loads("left") }
	})
}

func TestFaultyImageRegistry(t *testing.T) {
	eachFault(t, func(w *world) (interceptor, string, string, func() result) {
		s := w.shipyard(reg.NewImages())
		s.demand(s.keyLine("ci"))
		s.dockerLogin(upstreamSecret)
		program := imageFile("probe", w.read(binDir+"/probe"))
		program.Mode = 0o755
		own := uniqueLayer()
		app := s.signed("acme/app:1", reg.NewImage(nil, reg.PlainLayer(program), own))
		s.approveImage(app.ref).ok().keepsSecret()
		return s.images, s.images.Host, own.Digest(), func() result { return s.pg("run", "--image", app.ref, "--", "/probe", "nothing") }
	})
}

func TestCredentialInARegistrysAddressIsNeverShown(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.write(w.home+"/.npmrc", "registry=http://ada:"+upstreamSecret+"@"+w.public.Listener.Addr().String())
	w.run("true").ok().keepsSecret()
	w.pg(collectAll...).ok()
	w.takeDown(w.public.Server)
	w.run("true").exits(125).says("connection refused").keepsSecret()
}

// elsewhere is another host, which must see no credential.
func (w *world) elsewhere(answer http.HandlerFunc) (address string, visits *atomic.Int32) {
	visits = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		visits.Add(1)
		if body, _ := io.ReadAll(r.Body); r.Header.Get("Authorization") != "" || strings.Contains(string(body), upstreamSecret) {
			w.Errorf("a credential followed a redirect to another host: %s %s", r.Method, r.URL.Path)
		}
		answer(rw, r)
	}))
	w.Cleanup(server.Close)
	return strings.Replace(server.URL, "127.0.0.1", "localhost", 1), visits
}

// useTokens has the registry demand a token from its own /token. other, if it returns true, has answered a request that bears one.
func (s *shipyard) useTokens(issue http.HandlerFunc, other func(http.ResponseWriter, *http.Request) bool) {
	s.images.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/token":
			issue(rw, r)
		case r.Header.Get("Authorization") != "Bearer "+upstreamSecret:
			rw.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="acme"`, s.images.URL))
			rw.WriteHeader(http.StatusUnauthorized)
		default:
			return other != nil && other(rw, r)
		}
		return true
	})
}

func TestImageCredentialsStayWithTheirRegistry(t *testing.T) {
	s := newShipyard(t)
	s.demand(s.keyLine("ci"))
	app := s.signed("acme/app:1", uniqueImage())
	s.dockerLogin(upstreamSecret)
	issue := func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprintf(rw, `{"token": %q}`, upstreamSecret) }
	s.useTokens(issue, nil)
	s.verifyImage(app.ref).pins(app.pinned).keepsSecret()

	// Storage that asks for a login of its own gets none.
	storage, visits := s.elsewhere(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/login"`, r.Host))
		rw.WriteHeader(http.StatusUnauthorized)
	})
	away := func(rw http.ResponseWriter, r *http.Request) {
		http.Redirect(rw, r, storage+"/moved", http.StatusTemporaryRedirect)
	}
	s.useTokens(issue, func(rw http.ResponseWriter, r *http.Request) bool { away(rw, r); return true })
	if r := s.verifyImage(app.ref).exits(125).says("denied access").keepsSecret(); visits.Load() == 0 {
		r.fail("the redirect was not followed")
	}

	s.useTokens(func(rw http.ResponseWriter, r *http.Request) {
		http.Error(rw, r.Header.Get("Authorization"), http.StatusBadGateway)
	}, nil)
	s.verifyImage(app.ref).exits(125).says("failed 4 times", "502").keepsSecret()
	s.useTokens(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprintf(rw, `{"jwt": %q}`, upstreamSecret) }, nil)
	s.verifyImage(app.ref).exits(125).says("token").keepsSecret()

	s.useTokens(away, nil)
	s.verifyImage(app.ref).exits(125).keepsSecret()
}
