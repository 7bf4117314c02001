package sandbox

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// owners remembers which chain connected each socket, by the kernel's cookie for
// it. Searching /proc after the accept would miss a client that has exited, and
// blame a child that inherited the socket.
type owners struct {
	mu            sync.Mutex
	recent, older map[uint64]Chain
}

// Connections between the sandbox's own processes are never asked about, so old entries are dropped.
const ownersKept = 1 << 15

func (o *owners) note(cookie uint64, chain Chain) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.recent == nil || len(o.recent) >= ownersKept {
		o.recent, o.older = map[uint64]Chain{}, o.recent
	}
	o.recent[cookie] = chain
}

func (o *owners) of(cookie uint64) Chain {
	o.mu.Lock()
	defer o.mu.Unlock()
	if chain := o.recent[cookie]; chain != nil {
		return chain
	}
	return o.older[cookie]
}

// connecting handles a connect before the kernel does. The address can still
// change, so it serves the log only: rights are judged where the connection arrives.
func (o *owners) connecting(tid int, chain Chain, args [6]uint64) {
	raw := readMemory(tid, args[1], unix.SizeofSockaddrInet6)
	var ip netip.Addr
	switch {
	case len(raw) >= 8 && binary.NativeEndian.Uint16(raw) == unix.AF_INET:
		ip = netip.AddrFrom4([4]byte(raw[4:]))
	case len(raw) >= 24 && binary.NativeEndian.Uint16(raw) == unix.AF_INET6:
		ip = netip.AddrFrom16([16]byte(raw[8:])).Unmap()
	default:
		return
	}
	socket, err := borrow(tid, int(args[0]))
	if err != nil {
		return // an unknown socket gets no grant
	}
	defer unix.Close(socket)
	// Resolvers connect datagram sockets just to sort addresses.
	if kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE); kind != unix.SOCK_STREAM {
		return
	}
	if cookie, err := unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_COOKIE); err == nil {
		o.note(cookie, chain)
	}
	chain.Connect(netip.AddrPortFrom(ip, binary.BigEndian.Uint16(raw[2:])))
}

// borrow duplicates a thread's descriptor.
func borrow(tid, fd int) (int, error) {
	const pidfdThread = unix.O_EXCL
	process, err := unix.PidfdOpen(tid, pidfdThread)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.9, only a leader will do
		process, err = unix.PidfdOpen(int(statusField(readProc(tid, "status", 512), "Tgid")), 0)
	}
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}

// Owner returns the chain that made a connection which one of the sandbox's
// listeners accepted. It is nil if that is unknown, as it is without tracing.
func (s *Sandbox) Owner(conn net.Conn) Chain {
	lookup, err := s.lookup()
	if err != nil {
		return nil
	}
	cookie, err := lookup.cookie(conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort())
	if err != nil {
		return nil
	}
	return s.owners.of(cookie)
}

// Serves reports whether anything in the sandbox listens on a TCP port of loopback.
func (s *Sandbox) Serves(port uint16) bool {
	lookup, err := s.lookup()
	if err != nil {
		return true
	}
	// Asked about a peer that does not exist, the kernel finds the listener.
	return slices.ContainsFunc([]string{"127.0.0.1", "::1"}, func(loopback string) bool {
		address := netip.MustParseAddr(loopback)
		_, err := lookup.cookie(netip.AddrPortFrom(address, port), netip.AddrPortFrom(address, 0))
		return err == nil
	})
}

// A peerLookup asks the sandbox's network stack, through sock_diag, for a socket's cookie.
type peerLookup struct {
	mu sync.Mutex
	fd int
}

func (s *Sandbox) newPeerLookup() (*peerLookup, error) {
	fd, err := s.socket(unix.AF_NETLINK, unix.SOCK_DGRAM, unix.NETLINK_SOCK_DIAG)
	return &peerLookup{fd: fd}, err
}

// socketID is the kernel's inet_diag_sockid.
type socketID struct {
	FromPort, ToPort [2]byte
	From, To         [16]byte
	Interface        uint32
	Cookie           uint64
}

func (p *peerLookup) cookie(from, to netip.AddrPort) (uint64, error) {
	request := struct {
		Header                   unix.NlMsghdr
		Family, Protocol, _, Pad uint8
		States                   uint32
		ID                       socketID
	}{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: 1<<32 - 1, ID: socketID{Cookie: 1<<64 - 1}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if from.Addr().Unmap().Is4() {
		request.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(request.ID.FromPort[:], from.Port())
	binary.BigEndian.PutUint16(request.ID.ToPort[:], to.Port())
	copy(request.ID.From[:], from.Addr().Unmap().AsSlice())
	copy(request.ID.To[:], to.Addr().Unmap().AsSlice())
	encoded, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return 0, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := unix.Write(p.fd, encoded); err != nil {
		return 0, err
	}
	buffer := make([]byte, 1024)
	n, err := unix.Read(p.fd, buffer)
	if err != nil {
		return 0, err
	}
	var reply struct {
		Header unix.NlMsghdr
		_      [4]byte
		ID     socketID
	}
	if _, err := binary.Decode(buffer[:n], binary.NativeEndian, &reply); err != nil || reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		return 0, errors.New("the kernel does not know that socket")
	}
	return reply.ID.Cookie, nil
}
