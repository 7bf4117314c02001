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
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
)

// Unlike an api's, its certificate names an issuer, which curl insists on.
func (w *world) serverWithKeyInItsCAFile() *api {
	a := &api{ca: w.root + "/ca.pem"}
	a.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(rw, "api answered")
	}))
	a.Config.ErrorLog = log.New(io.Discard, "", 0)
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "acme"}, DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	w.check(err)
	a.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	a.StartTLS()
	w.Cleanup(a.Close)
	_, a.port, _ = net.SplitHostPort(a.Listener.Addr().String())
	a.URL = "https://localhost:" + a.port
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	encode := func(kind string, data []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
	}
	w.write(a.ca, encode("PRIVATE KEY", key)+encode("CERTIFICATE", certificate))
	return a
}

func TestTheHostsPrivateCAHoldsWhereTLSPassesThrough(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "curl", "node")
	for _, grant := range []string{"net:tcp://localhost:", "host_port:"} {
		t.Run(grant, func(t *testing.T) {
			w := newWorld(t)
			a := w.serverWithKeyInItsCAFile()
			clients := "curl -sS " + a.URL + ` && node -e 'fetch(process.argv[1]).then(r => console.log("node got", r.status))' ` + a.URL
			w.pg("allow", grant+a.port).ok()
			w.sh(clients).exits(60).says("certificate")

			w.env = append(w.env, "SSL_CERT_FILE="+a.ca, "NODE_EXTRA_CA_CERTS="+a.ca)
			w.host("sh", "-c", clients).ok().prints("api answered", "node got 200")
			w.sh(clients).ok().prints("api answered", "node got 200")
			w.sh(`grep -h BEGIN "${SSL_CERT_FILE%/*}"/*.pem`).ok().prints("CERTIFICATE").never("PRIVATE KEY")
		})
	}
}

func TestJavaTrustsTheHostsPrivateCAWhereTLSPassesThrough(t *testing.T) {
	testenv.Need(t, "java", "javac")
	w := newWorld(t)
	a := w.serverWithKeyInItsCAFile()
	w.write("Get.java", `class Get { public static void main(String[] args) throws Exception {
		java.net.URI.create(args[0]).toURL().openStream().transferTo(System.out); } }`)
	w.pg("allow", "net:tcp://localhost:"+a.port).ok()
	w.env = append(w.env, "SSL_CERT_FILE="+a.ca)
	w.run("java", "Get.java", a.URL).ok().prints("api answered")
}
