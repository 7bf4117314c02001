package sandbox

import (
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

var architecture = arch.AARCH64

// replaceCall makes a stopped thread enter another system call, with value as
// its first argument. Number -1 skips the call, and value is its result.
func replaceCall(tid int, number, value int64) error {
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(tid, &registers); err != nil {
		return err
	}
	registers.Regs[0] = uint64(value)
	if err := unix.PtraceSetRegs(tid, &registers); err != nil {
		return err
	}
	const systemCallRegister = 0x404 // NT_ARM_SYSTEM_CALL
	call := int32(number)
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(&call)), Len: 4}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SETREGSET, uintptr(tid),
		systemCallRegister, uintptr(unsafe.Pointer(&vector)), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
