package gate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

var errDialled = errors.New("dialled")

// fakeOutside resolves every name to addresses, and connects to nothing.
func fakeOutside(dialled *[]string, addresses ...string) Outside {
	return Outside{
		Resolve: func(context.Context, string) (resolved []netip.Addr, _ error) {
			for _, address := range addresses {
				resolved = append(resolved, netip.MustParseAddr(address))
			}
			return resolved, nil
		},
		Dial: func(_ context.Context, address netip.AddrPort) (net.Conn, error) {
			*dialled = append(*dialled, address.String())
			return nil, errDialled
		},
	}
}

func TestPrivateAddressNeedsAGrantThatSaysSo(t *testing.T) {
	const public = "203.0.113.7"
	to := policy.Endpoint{Scheme: "https", Host: "api.acme.test", Port: 443}
	for _, address := range strings.Fields("10.1.2.3 172.16.0.1 192.168.1.1 127.0.0.1 169.254.1.1 100.64.0.1 0.0.0.0 ::1 fe80::1 fd00::1 ::ffff:10.1.2.3 64:ff9b::a01:203") {
		var dialled []string
		_, err := fakeOutside(&dialled, public, address).connect(t.Context(), to, false)
		if !problem.Refused(err) || len(dialled) > 0 || !strings.Contains(problem.Hints(err)[0], "allow private_net:https://api.acme.test") {
			t.Errorf("%s: %v after dialling %v", address, err, dialled)
		}
		if _, err := fakeOutside(&dialled, address).connect(t.Context(), to, true); !errors.Is(err, errDialled) {
			t.Errorf("%s with the grant: %v", address, err)
		}
	}
	var dialled []string
	_, _ = fakeOutside(&dialled, public).connect(t.Context(), to, false)
	if len(dialled) != 1 || dialled[0] != public+":443" {
		t.Fatalf("want the address that was checked, got %v", dialled)
	}
}

// deafNetwork lets the gate listen nowhere.
type deafNetwork struct{ Network }

func (deafNetwork) Listen(netip.AddrPort) (net.Listener, error) { return nil, errors.ErrUnsupported }

func newResolver(t *testing.T) *Gate {
	return &Gate{addresses: map[string]netip.Addr{}, names: map[netip.Addr]string{}, Config: Config{
		Network: deafNetwork{}, Grants: []policy.Endpoint{{Scheme: "https", Host: "api.acme.test", Port: 443}},
		Outside: Outside{Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
			t.Errorf("the query for %s left the gate", host)
			return nil, nil
		}},
	}}
}

func query(g *Gate, name string, kind dnsmessage.Type) (reply dnsmessage.Message) {
	packet, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	packet, _ = g.answer(packet)
	reply.Unpack(packet)
	return reply
}

func TestDNSCarriesNothingOutAndCannotBeFlooded(t *testing.T) {
	g := newResolver(t)
	if reply := query(g, "secret.api.acme.test.", dnsmessage.TypeTXT); len(reply.Answers) > 0 {
		t.Fatal(reply)
	}
	for i := range 2 * maxNames {
		query(g, fmt.Sprintf("secret%d.acme.test.", i), dnsmessage.TypeA)
	}
	reply := query(g, "API.acme.test.", dnsmessage.TypeA)
	if address := netip.AddrFrom4(reply.Answers[0].Body.(*dnsmessage.AResource).A); g.names[address] != "api.acme.test" || len(g.names) > maxNames {
		t.Fatalf("%v among %d names", address, len(g.names))
	}
}

func TestAnyPacketGetsAReplyOrAnError(t *testing.T) {
	g := newResolver(t)
	rapid.Check(t, func(t *rapid.T) {
		if reply, err := g.answer(rapid.SliceOfN(rapid.ByteRange(0, 3), 0, 40).Draw(t, "packet")); err == nil && new(dnsmessage.Message).Unpack(reply) != nil {
			t.Fatalf("%x", reply)
		}
	})
}

// A trustedCaller has every grant.
type trustedCaller struct {
	Caller
	refused []string
}

func (*trustedCaller) Reach(policy.Endpoint) (bool, error) { return false, nil }

func (*trustedCaller) Connected(string) {}

func (c *trustedCaller) RefusedConnection(to string, _ error) { c.refused = append(c.refused, to) }

func (c *trustedCaller) RefusedPackage(what string, _ error) { c.refused = append(c.refused, what) }

func TestRawTCPReachesNoRegistryThatAPatternCovers(t *testing.T) {
	for _, c := range []struct {
		pattern, grant string
		open           bool
	}{
		{"*.acme.test", "tcp://oci.acme.test:443", false}, {"oci.*.test", "tcp://oci.acme.test:80", false},
		{"*.acme.test:5000", "tcp://oci.acme.test:5000", false}, {"*", "tcp://oci.acme.test:443", false},
		{"*.acme.test", "tcp://other.test:443", true}, {"*.acme.test", "tcp://db.acme.test:5432", true}, {"*", "tcp://db.acme.test:5432", true},
	} {
		to, _ := policy.ParseEndpoint(c.grant)
		var dialled []string
		caller := &trustedCaller{}
		address := netip.AddrPortFrom(NameServer.Next(), to.Port)
		g := &Gate{ctx: t.Context(), names: map[netip.Addr]string{address.Addr(): to.Host}, Config: Config{
			ImageBlocks: []policy.Image{{Host: c.pattern, Path: "*"}}, Grants: []policy.Endpoint{to},
			Outside: fakeOutside(&dialled, "203.0.113.7"), Caller: func(net.Conn) Caller { return caller },
		}}
		client, server := net.Pipe()
		go client.Write([]byte("hello"))
		g.out = &outbound{Outside: g.Outside, ctx: g.ctx}
		g.receive(server, address)
		if (len(dialled) > 0) != c.open || (len(caller.refused) == 0) != c.open {
			t.Errorf("%s under image %q: dialled %v, refused %v", c.grant, c.pattern, dialled, caller.refused)
		}
	}
}

func TestAWebGrantReachesNoImageHoweverItsPathIsSpelled(t *testing.T) {
	g := &Gate{Config: Config{
		ImageBlocks: []policy.Image{{Host: "*.acme.test", Path: "*"}}, Images: func() (*Images, error) { return NewImages(nil, nil, nil) },
	}}
	to := policy.Endpoint{Scheme: "https", Host: "oci.acme.test", Port: 443}
	for path, kept := range map[string]bool{
		"/v2/app/manifests/1": true, "/v2/app/manifests/1/": true, "//v2/app/manifests/1": true, "/x/../v2/app/manifests/./1": true, "/v2/users/ada": false,
	} {
		if g.serveImage(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, to.String()+path, nil), to, &trustedCaller{}) != kept {
			t.Errorf("%s: want it kept from the grants: %t", path, kept)
		}
	}
}

func TestACatalogThatCannotBeReadIsReported(t *testing.T) {
	g := &Gate{Config: Config{
		ImageBlocks: []policy.Image{{Host: "*", Path: "*"}}, Images: func() (*Images, error) { return nil, errors.ErrUnsupported },
		Services: []Service{{Catalog: func() (Catalog, error) { return nil, errors.ErrUnsupported }}},
	}}
	to := policy.Endpoint{Scheme: "https", Host: "acme.test", Port: 443}
	caller := &trustedCaller{}
	g.serveImage(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/v2/", nil), to, caller)
	g.servePackage(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/left", nil), to, caller)
	if len(caller.refused) != 2 {
		t.Fatal(caller.refused)
	}
}
