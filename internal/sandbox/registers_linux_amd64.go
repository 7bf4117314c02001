package sandbox

import (
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

var architecture = arch.X86_64

// replaceCall makes a stopped thread enter another system call, with value as
// its first argument. Number -1 skips the call, and value is its result.
func replaceCall(tid int, number, value int64) error {
	var registers unix.PtraceRegs
	if err := unix.PtraceGetRegs(tid, &registers); err != nil {
		return err
	}
	registers.Orig_rax = uint64(number)
	if number < 0 {
		registers.Rax = uint64(value)
	} else {
		registers.Rdi = uint64(value)
	}
	return unix.PtraceSetRegs(tid, &registers)
}

// currentCall returns the number of the system call that a stopped thread is in, or -1.
func currentCall(tid int) (int32, error) {
	var number uint64
	err := ptraceAt(unix.PTRACE_PEEKUSR, tid, unsafe.Offsetof(unix.PtraceRegs{}.Orig_rax), unsafe.Pointer(&number))
	return int32(number), err
}
