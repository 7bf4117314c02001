package mirror

import (
	"crypto/tls"
	"net/textproto"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

func TestSourceWithAHeaderOrACertificateIsPrivate(t *testing.T) {
	s := section{config: ecosystem.NewConfig("")}
	s.config.Certificates["//acme.test/certified/"] = tls.Certificate{}
	s.config.Headers = map[string]textproto.MIMEHeader{"set": {"Job-Token": {"hush"}}}
	s.config.Authorize("https://acme.test/job", "set")
	for path, want := range map[string]bool{"certified": true, "job": true, "open": false} {
		if s.isPrivateSource("https://acme.test/"+path) != want {
			t.Errorf("%s: want private to be %v", path, want)
		}
	}
}
