//go:build linux

package pid1

import (
	"syscall"
	"unsafe"
)

// Newer than package syscall. The numbers are the same on amd64 and arm64.
const (
	sysOpenTree              = 428
	sysMoveMount             = 429
	sysFsopen                = 430
	sysFsconfig              = 431
	sysFsmount               = 432
	sysCloseRange            = 436
	sysOpenat2               = 437
	sysMountSetattr          = 442
	sysLandlockCreateRuleset = 444
	sysLandlockAddRule       = 445
	sysLandlockRestrictSelf  = 446

	atWorkingDir      = -100
	atEmptyPath       = 0x1000
	atRecursive       = 0x8000
	oPath             = 0x200000
	closeRangeCloexec = 4
)

// call makes a system call. The directive keeps pointers passed as uintptr alive and in place.
//
//go:uintptrescapes
func call(number uintptr, args ...uintptr) (int, error) {
	var a [6]uintptr
	copy(a[:], args)
	result, _, errno := syscall.Syscall6(number, a[0], a[1], a[2], a[3], a[4], a[5])
	if errno != 0 {
		return -1, errno
	}
	return int(result), nil
}

func ioctl(fd int, request uintptr, arg unsafe.Pointer) error {
	_, err := call(syscall.SYS_IOCTL, uintptr(fd), request, uintptr(arg))
	return err
}

// text returns s as a C string.
func text(s string) unsafe.Pointer { return unsafe.Pointer(&append([]byte(s), 0)[0]) }

// cut is strings.Cut at the first sep, or at the last.
func cut(s string, sep byte, last bool) (before, after string, found bool) {
	for i := range len(s) {
		if s[i] == sep {
			before = s[:i]
			after = s[i+1:]
			found = true
			if !last {
				break
			}
		}
	}
	if !found {
		before = s
	}
	return before, after, found
}
