//go:build linux

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

var hostingNames = []string{"github.com", "codeload.github.com", "api.github.com", "raw.githubusercontent.com"}

// playHostingService puts a stand-in behind the world's proxy, with the repositories of acme.
// It returns a way to run provgate in which those names are not even looked up.
func (h *gitHost) playHostingService() func(args ...string) result {
	w := h.w
	testenv.Need(w.T, "unshare")
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "hosting"}, DNSNames: hostingNames, NotAfter: time.Now().Add(time.Hour),
		NotBefore: time.Now().Add(-time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.check(err)
	service := httptest.NewUnstartedServer(http.HandlerFunc(h.serveAsHostingService))
	service.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	service.StartTLS()
	w.Cleanup(service.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		far, _ := net.Dial("tcp", service.Listener.Addr().String())
		near, _, _ := http.NewResponseController(rw).Hijack()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { io.Copy(far, near); far.Close() }()
		io.Copy(near, far)
		near.Close()
	}))
	w.Cleanup(proxy.Close)
	ca := w.root + "/hosting.pem"
	w.write(ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	w.write(w.root+"/hosts", "127.0.0.1 localhost "+strings.Join(hostingNames, " ")+"\n")
	w.env = append(w.env, "HTTPS_PROXY="+proxy.URL, "SSL_CERT_FILE="+ca, "GIT_SSL_CAINFO="+ca)
	return func(args ...string) result {
		script := "mount --bind " + w.root + `/hosts /etc/hosts && exec provgate "$@"`
		return w.host("unshare", append([]string{"-Urm", "sh", "-c", script, "-"}, args...)...)
	}
}

func (h *gitHost) serveAsHostingService(rw http.ResponseWriter, r *http.Request) {
	name, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/repos"), "/acme/"), "/")
	name = strings.TrimSuffix(name, ".git")
	git := func(args ...string) {
		output, _ := exec.Command("git", append([]string{"--git-dir", h.dir + "/" + name + ".git/.git"}, args...)...).Output()
		rw.Write(output)
	}
	switch archive := regexp.MustCompile(`^(?:(?:legacy.)?tar.gz|tarball|archive)/(.+?)(?:\.tar\.gz)?$`).FindStringSubmatch(rest); {
	case archive != nil:
		commit, _ := exec.Command("git", "--git-dir", h.dir+"/"+name+".git/.git", "rev-parse", archive[1]+"^{commit}").Output()
		git("archive", "--format=tar.gz", fmt.Sprintf("--prefix=acme-%s-%.7s/", name, commit), archive[1])
	case strings.HasPrefix(r.Host, "raw."):
		git("show", strings.Replace(rest, "/", ":", 1))
	case rest != "":
		r.URL.Path = "/" + name + ".git/" + rest
		h.backend.ServeHTTP(rw, r)
	}
}

func TestHostedGitDependencies(t *testing.T) {
	test := func(w *world, tool, _ string) {
		h := w.gitHost()
		h.release("lib", "1.0.0")
		h.release("lib", "2.0.0")
		pg := h.playHostingService()
		w.write("package.json", reg.Encode(JSON{"name": "app", "private": true, "dependencies": JSON{"lib": "github:acme/lib#v1.0.0"}}))
		pg("approve", "--yes", "--", tool, "install").ok().says("1 new", "acme/lib")
		load := `node -p "require('lib')"`
		if tool == "npm" {
			load = "npm ci && " + load
		}
		pg("run", "--offline", "--", "sh", "-c", load).ok().prints("lib@1.0.0").never("refused")
	}
	eachManager(t, test)
	t.Run("npm", func(t *testing.T) { test(newWorld(t), "npm", "") })
}
