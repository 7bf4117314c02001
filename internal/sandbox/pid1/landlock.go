//go:build linux

package pid1

import (
	"syscall"
	"unsafe"
)

// What can be read is decided by what is mounted. Landlock is the second wall
// for writes, and the only one for the host's sockets inside granted folders.
const (
	accessWriteFile   = 1 << 1
	accessChangeDir   = 0x3ff << 4 // removing, making and moving every kind of entry
	accessTruncate    = 1 << 14    // from ABI 3
	accessResolveUnix = 1 << 16    // from ABI 9
	scopeAll          = 3          // abstract sockets and signals, from ABI 6
)

func (s *server) makeRuleset(abi int) (err error) {
	var attr struct{ files, network, scoped uint64 }
	attr.files = accessWriteFile | accessChangeDir
	if abi >= 3 {
		attr.files |= accessTruncate
	}
	if abi >= 6 {
		attr.scoped = scopeAll
	}
	if abi >= 9 {
		attr.files |= accessResolveUnix
	}
	if s.runsc != 0 { // any rule on files would forbid its mounts
		attr.files = 0
		s.ruleset = -1
		if attr.scoped == 0 {
			return nil
		}
	}
	if s.ruleset, err = call(sysLandlockCreateRuleset, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr)); err != nil || attr.files == 0 {
		return err
	}
	for _, path := range s.writable {
		fd, err := s.open(path)
		if err != nil {
			continue // covered by a later mount
		}
		err = s.allowWriting(fd, attr.files)
		_ = syscall.Close(fd)
		if err != nil {
			return err
		}
	}
	// "> /dev/stderr" opens the file behind a descriptor again. Pipes take no rule.
	for fd := 1; fd <= 2; fd++ {
		var stat syscall.Stat_t
		flags, _ := call(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFL)
		if syscall.Fstat(fd, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFREG && flags&syscall.O_ACCMODE != syscall.O_RDONLY {
			_ = s.allowWriting(fd, attr.files) // nor does a memfd
		}
	}
	return nil
}

func (s *server) allowWriting(fd int, handled uint64) error {
	var stat syscall.Stat_t
	if err := syscall.Fstat(fd, &stat); err != nil {
		return err
	}
	access := uint64(accessWriteFile | accessTruncate)
	switch stat.Mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		access |= accessChangeDir
	case syscall.S_IFSOCK: // granted by name
		access |= accessResolveUnix
	}
	const pathBeneath = 1
	rule := struct {
		access uint64
		fd     int32
	}{access & handled, int32(fd)}
	_, err := call(sysLandlockAddRule, uintptr(s.ruleset), pathBeneath, uintptr(unsafe.Pointer(&rule)))
	return err
}
