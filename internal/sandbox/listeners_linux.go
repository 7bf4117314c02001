package sandbox

import (
	"encoding/binary"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// LoopbackPorts returns the TCP ports on which something in a sandbox can be reached at localhost.
// It asks sock_diag, because /proc/net/tcp would walk every connection of the machine.
func LoopbackPorts(s *Sandbox) (ports []uint16, err error) {
	lookup, err := s.lookup()
	if err != nil {
		return nil, err
	}
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		listeners, err := lookup.listeners(family)
		if err != nil {
			return nil, err
		}
		for _, id := range listeners {
			address := netip.AddrFrom16(id.From).Unmap()
			if family == unix.AF_INET {
				address = netip.AddrFrom4([4]byte(id.From[:]))
			}
			if address.IsUnspecified() || address == netip.IPv6Loopback() || address == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
				ports = append(ports, binary.BigEndian.Uint16(id.FromPort[:]))
			}
		}
	}
	return ports, nil
}

func (p *peerLookup) listeners(family uint8) (found []socketID, err error) {
	request := struct {
		Header                   unix.NlMsghdr
		Family, Protocol, _, Pad uint8
		States                   uint32
		ID                       socketID
	}{Family: family, Protocol: unix.IPPROTO_TCP, States: 1 << unix.BPF_TCP_LISTEN}
	request.Header = unix.NlMsghdr{
		Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP,
	}
	encoded, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := unix.Write(p.fd, encoded); err != nil {
		return nil, err
	}
	buffer := make([]byte, 32<<10)
	for {
		n, err := unix.Read(p.fd, buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			if message.Header.Type != unix.SOCK_DIAG_BY_FAMILY { // the end, or a kernel with no IPv6
				return found, nil
			}
			var reply struct {
				_  [4]byte
				ID socketID
			}
			if _, err := binary.Decode(message.Data, binary.NativeEndian, &reply); err == nil {
				found = append(found, reply.ID)
			}
		}
	}
}
