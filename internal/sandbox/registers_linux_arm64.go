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
	call := int32(number)
	return callRegister(unix.PTRACE_SETREGSET, tid, &call)
}

// currentCall returns the number of the system call that a stopped thread is in, or -1.
func currentCall(tid int) (number int32, err error) {
	err = callRegister(unix.PTRACE_GETREGSET, tid, &number)
	return number, err
}

// callRegister reads or writes the register that holds a system call's number.
func callRegister(request, tid int, number *int32) error {
	const systemCallRegister = 0x404 // NT_ARM_SYSTEM_CALL
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(number)), Len: 4}
	return ptraceAt(request, tid, systemCallRegister, unsafe.Pointer(&vector))
}
