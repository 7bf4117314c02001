//go:build linux

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// npm is given the public registry's own addresses, and puts its registry's host in them, but not its path.
// No test can approve from the public registry, so a relay restores the addresses of the loopback one.
func TestMirrorServesNpmALockfileWithNoAddresses(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	packages := []*pkg{w.publish("left"), w.publish("@acme/right"), w.publish("npm"), w.publish("cargo")}
	entries := JSON{}
	for _, p := range packages {
		entries["node_modules/"+p.Name] = p.Locked(JSON{"resolved": nil})
	}
	w.lockWith(nil, entries, packages...)
	w.host("sh", "-ec", "npm ci; rm -r node_modules").ok()
	w.pg("approve", "--yes").ok()
	m := w.serveMirror()
	target, _ := url.Parse(m.url)
	relay := httputil.NewSingleHostReverseProxy(target)
	relay.ModifyResponse = func(response *http.Response) error {
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		response.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), "http://"+response.Request.Host+"/npm", w.public.URL)))
		response.Header.Del("Content-Length")
		return err
	}
	front := httptest.NewServer(relay)
	defer front.Close()
	client := m.client("npm", ".npmrc", "package.json", "package-lock.json")
	client.host("npm", "ci", "--registry", front.URL+"/npm/").ok()
	client.host("cat", "node_modules/left/index.js", "node_modules/npm/index.js").ok().prints("left@1.0.0", "npm@1.0.0")
	m.ask("/left/-/left-1.0.0.tgz", "User-Agent: npm/11").exits(200)
	m.ask("/stranger/-/stranger-1.0.0.tgz", "User-Agent: npm/11").exits(403)
	m.stop().prints(`"/@acme/right/-/right-1.0.0.tgz"`)
}

func TestMirrorNamesTheEncodingOfItsTokenFile(t *testing.T) {
	w := newWorld(t)
	w.mirrorApproves(w.publish("left"))
	w.write(w.root+"/tokens", "\xff\xfe\x00\x00"+strings.Join(strings.Split("ci "+mirrorToken+"\n", ""), "\x00\x00\x00")) // UTF-32
	w.pg("serve", "--listen", "127.0.0.1:0", "--token-file", w.root+"/tokens").exits(125).says("no text in UTF-8 or UTF-16")
}
