package gate

import (
	"context"
	"net"
	"net/netip"
	"slices"
)

// mostPorts keeps a sandbox from using up the host's ports, or provgate's descriptors.
const mostPorts = 64

// Ports are those of a sandbox that are open on the host's loopback for as long as a server inside has them.
type Ports struct {
	gate       *Gate
	dialInside func(netip.AddrPort) (net.Conn, error)
	open       map[uint16]context.CancelFunc
}

// NewPorts opens none yet. They close with the gate.
func NewPorts(g *Gate, dialInside func(netip.AddrPort) (net.Conn, error)) *Ports {
	return &Ports{gate: g, dialInside: dialInside, open: map[uint16]context.CancelFunc{}}
}

// Set opens the wanted ports and closes the others. It returns why any could not be opened.
func (p *Ports) Set(wanted []uint16) (failed map[uint16]error) {
	for port, shut := range p.open {
		if !slices.Contains(wanted, port) {
			shut()
			delete(p.open, port)
		}
	}
	failed = map[uint16]error{}
	for _, port := range wanted {
		if p.open[port] != nil || len(p.open) >= mostPorts || p.isGates(port) {
			continue
		}
		ctx, shut := context.WithCancel(p.gate.ctx)
		if err := p.gate.out.publish(ctx, port, p.dialInside); err != nil {
			shut()
			failed[port] = err
			continue
		}
		p.open[port] = shut
	}
	return failed
}

// isGates reports whether the gate itself listens there. It serves the sandbox alone.
func (p *Ports) isGates(port uint16) bool {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	return p.gate.listening[netip.AddrPortFrom(loopback4, port)] || p.gate.listening[netip.AddrPortFrom(loopback6, port)]
}
