package gate

import (
	"errors"
	"net"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

// settled marks a program that has sent a request over TLS, or whose failure to is noted already.
type settled struct{}

// rejectsCertificate reports whether a handshake ended with the client's word that it does not accept the certificate.
func rejectsCertificate(err error) bool {
	var alert *net.OpError
	if errors.As(err, &alert) && alert.Op == "remote error" {
		return strings.Contains(alert.Err.Error(), "certificate")
	}
	return false
}

// Exited hears of a program's end. Some clients, such as wget and Node, judge a certificate after the handshake, and just
// hang up. So does one that had opened a spare connection, but it has sent other requests, or it does not fail.
func (g *Gate) Exited(caller Caller, status int) {
	const killed = 128
	greeting, _ := g.greeted.LoadAndDelete(caller)
	if to, unused := greeting.(policy.Endpoint); unused && status != 0 && status < killed {
		noteDistrust(g, caller, to)
	}
}

// noteDistrust tells the user what such a client never gets to hear. Trust would not help where the gate has nothing for it.
func noteDistrust(g *Gate, caller Caller, to policy.Endpoint) {
	if !g.servesWeb(to) {
		if _, err := g.admit(caller, to); err != nil {
			return
		}
	}
	caller.RefusedConnection(to.String(), problem.Fail("%s: the program hung up on the certificate; it does not trust this run's CA", to).
		Hint("have it trust %s, which $SSL_CERT_FILE names", ecosystem.CABundle))
}
