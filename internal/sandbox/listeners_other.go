//go:build !linux

package sandbox

// LoopbackPorts needs Linux.
func LoopbackPorts(*Sandbox) ([]uint16, error) { return nil, errNeedsLinux }
