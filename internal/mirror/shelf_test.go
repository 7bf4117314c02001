package mirror

import (
	"crypto/tls"
	"net/textproto"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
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

func TestPolicysQueueAddsNothingToNamedManifests(t *testing.T) {
	named := []string{"app"}
	for want, options := range map[string][]Options{
		"":      {{Manifests: named}},
		"/team": {{}, {Manifests: named, Admit: true}, {Manifests: named, Queue: "/team"}},
	} {
		for _, o := range options {
			if got := (&server{Options: o}).queueLocation(&policy.Policy{Queue: "/team"}); got != want {
				t.Errorf("%+v: its queue is %q", o, got)
			}
		}
	}
}
