package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/sandbox/pid1"
)

// socket returns a socket of the sandbox's network. As the owner of its user
// namespace, provgate may then bind and configure it from outside.
func (s *Sandbox) socket(family, kind, protocol int) (int, error) {
	return s.request(pid1.Socket, strconv.Itoa(family), strconv.Itoa(kind), strconv.Itoa(protocol))
}

func (s *Sandbox) raiseLoopback() error {
	return s.configure("lo", func(fd int, request *unix.Ifreq) error {
		request.SetUint16(unix.IFF_UP)
		return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
	})
}

// AddAddresses makes an IPv4 range local to the sandbox. It leads nowhere unless provgate listens in it.
func (s *Sandbox) AddAddresses(prefix netip.Prefix) error {
	if !prefix.Addr().Is4() {
		return fmt.Errorf("%s: give the host a name or an IPv4 address", prefix.Addr())
	}
	return s.configure(fmt.Sprintf("lo:%x", prefix.Addr().AsSlice()), func(fd int, request *unix.Ifreq) error {
		set := func(what uint, value []byte) error {
			return errors.Join(request.SetInet4Addr(value), unix.IoctlIfreq(fd, what, request))
		}
		return errors.Join(set(unix.SIOCSIFADDR, prefix.Addr().AsSlice()), set(unix.SIOCSIFNETMASK, net.CIDRMask(prefix.Bits(), 32)))
	})
}

func (s *Sandbox) configure(device string, apply func(fd int, request *unix.Ifreq) error) error {
	fd, err := s.socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq(device)
	if err == nil {
		err = apply(fd, request)
	}
	if err != nil {
		return fmt.Errorf("setting up the sandbox's loopback: %w", err)
	}
	return nil
}

// Listen accepts the sandbox's TCP connections to an address.
func (s *Sandbox) Listen(address netip.AddrPort) (net.Listener, error) {
	return inside(s, unix.SOCK_STREAM, address, net.FileListener, func(fd int, to unix.Sockaddr) error {
		if err := unix.Bind(fd, to); err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
}

// ListenPacket receives the sandbox's UDP packets to an address.
func (s *Sandbox) ListenPacket(address netip.AddrPort) (net.PacketConn, error) {
	return inside(s, unix.SOCK_DGRAM, address, net.FilePacketConn, unix.Bind)
}

// Dial connects to a server inside the sandbox.
func (s *Sandbox) Dial(address netip.AddrPort) (net.Conn, error) {
	return inside(s, unix.SOCK_STREAM, address, net.FileConn, unix.Connect)
}

func inside[T any](
	s *Sandbox, kind int, address netip.AddrPort, wrap func(*os.File) (T, error), use func(int, unix.Sockaddr) error,
) (result T, err error) {
	family := unix.AF_INET6
	to := unix.Sockaddr(&unix.SockaddrInet6{Port: int(address.Port()), Addr: address.Addr().As16()})
	if address.Addr().Is4() {
		family = unix.AF_INET
		to = &unix.SockaddrInet4{Port: int(address.Port()), Addr: address.Addr().As4()}
	}
	fd, err := s.socket(family, kind, 0)
	if err != nil {
		return result, err
	}
	f := os.NewFile(uintptr(fd), address.String())
	defer f.Close()
	if err := use(fd, to); err != nil {
		return result, fmt.Errorf("%s in the sandbox: %w", address, err)
	}
	return wrap(f)
}
