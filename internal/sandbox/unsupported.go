//go:build !linux

package sandbox

import (
	"errors"
	"net"
	"net/netip"
)

var errNeedsLinux = errors.New("sandboxes need Linux; approve, status, materialize and store work here")

// A Sandbox cannot be entered on this system, so only New, Enter and Close are ever called.
type Sandbox struct{}

type hold struct{}

func New(Stdio) *Sandbox                                             { return &Sandbox{} }
func NewEmpty(Stdio) *Sandbox                                        { return &Sandbox{} }
func (*Sandbox) Enter(Spec) error                                    { return errNeedsLinux }
func (*Sandbox) Close()                                              {}
func (*Sandbox) End(error)                                           {}
func (*Sandbox) Run() (Result, error)                                { return Result{}, errNeedsLinux }
func (*Sandbox) AddLayer(string, func(string) error) error           { return errNeedsLinux }
func (*Sandbox) AddAddresses(netip.Prefix) error                     { return errNeedsLinux }
func (*Sandbox) Listen(netip.AddrPort) (net.Listener, error)         { return nil, errNeedsLinux }
func (*Sandbox) ListenPacket(netip.AddrPort) (net.PacketConn, error) { return nil, errNeedsLinux }
func (*Sandbox) Dial(netip.AddrPort) (net.Conn, error)               { return nil, errNeedsLinux }
func (*Sandbox) Identify(string) (FileID, string, error)             { return FileID{}, "", errNeedsLinux }
func (*Sandbox) Glob(string) []string                                { return nil }
func (*Sandbox) Serves(uint16) bool                                  { return false }
func (*Sandbox) Owner(net.Conn) Chain                                { return nil }
func (Program) Surroundings() ([]string, string)                     { return nil, "" }
func (Program) Loaded() string                                       { return "" }
func (Program) ExitWith(int)                                         {}
func (Program) Say(string)                                           {}
func (Program) Freeze(func())                                        {}
func (*Sandbox) AddMounts([]Mount) error                             { return errNeedsLinux }
func ResetScreen()                                                   {}
func WithFreshInput(func())                                          {}
func (Program) IsCut() bool                                          { return false }
func Gaps() []string                                                 { return nil }

func OpenRunsc() (*Runsc, error) { return nil, errNeedsLinux }

func DiagnoseRunsc(func(*Runsc) error) Finding {
	return Finding{Feature: "runsc", Detail: errNeedsLinux.Error()}
}

func Diagnose() []Finding {
	return []Finding{{Feature: "Linux", Required: true, Detail: errNeedsLinux.Error(), Cure: "run provgate in a Linux virtual machine"}}
}
