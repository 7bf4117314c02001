package gate

import (
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// Names get addresses from a range that is reserved for benchmarks, so none is anybody's real one.
var (
	// NameServer is where the sandbox finds the gate's DNS.
	NameServer = netip.MustParseAddr("198.18.0.1")
	nameRange  = netip.PrefixFrom(NameServer, 16)
)

// maxNames bounds the listeners that a command can make the gate open by asking for names.
const maxNames = 256

// serveDNS answers every name with an address of its own, and asks nobody: so a
// query carries nothing out, and a refusal can later say which host was meant.
func (g *Gate) serveDNS(socket net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		n, client, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		if reply, err := g.answer(packet[:n]); err == nil {
			_, _ = socket.WriteTo(reply, client) // the client will ask again
		}
	}
}

func (g *Gate) answer(query []byte) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{question},
	}
	if question.Type == dnsmessage.TypeA {
		if address, ok := g.addressOf(strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))); ok {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 3600},
				Body:   &dnsmessage.AResource{A: address.As4()},
			}}
		} else {
			reply.RCode = dnsmessage.RCodeNameError
		}
	}
	return reply.Pack()
}

// addressOf listens at a name's address before giving it out.
func (g *Gate) addressOf(name string) (netip.Addr, bool) {
	if strings.HasSuffix(name, ".localhost") {
		return loopback4, true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if address, known := g.addresses[name]; known {
		return address, true
	}
	ports := []uint16{443, 80}
	for _, e := range g.endpoints() {
		if e.CoversHost(name) {
			ports = append(ports, e.Port)
		}
	}
	// Unknown names must not crowd out the ones that the gate serves.
	n := len(g.addresses) + 2
	if (n > maxNames && len(ports) == 2) || n > 16*maxNames {
		return netip.Addr{}, false
	}
	address := netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)})
	g.addresses[name] = address
	g.names[address] = name
	for _, port := range ports {
		_ = g.listen(netip.AddrPortFrom(address, port)) // a server inside may have the port; Missed reports the attempt
	}
	return address, true
}
