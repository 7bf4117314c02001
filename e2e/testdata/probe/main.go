// Command probe makes one kind of request from inside a sandbox, and prints how it went.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func main() {
	switch os.Args[1] {
	case "calls":
		calls()
	case "get":
		response, err := http.Get(os.Args[2])
		check(err)
		_, err = io.Copy(os.Stdout, response.Body)
		check(err)
	case "dial":
		conn, err := net.Dial(os.Args[2], os.Args[3])
		check(err)
		fmt.Fprintln(conn, "hello")
		_, err = io.Copy(os.Stdout, conn)
		check(err)
	}
}

func check(err error) {
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// calls uses arguments for which the kernel alone would give another answer than the filter does.
func calls() {
	var limit unix.Rlimit
	for name, call := range map[string][4]uintptr{
		"unshare":       {unix.SYS_UNSHARE, unix.CLONE_NEWUSER},
		"untraced":      {unix.SYS_CLONE, unix.CLONE_UNTRACED | unix.CLONE_THREAD},
		"clone3":        {unix.SYS_CLONE3},
		"mount_setattr": {unix.SYS_MOUNT_SETATTR},
		"setns":         {unix.SYS_SETNS, 999},
		"ptrace":        {unix.SYS_PTRACE, unix.PTRACE_ATTACH, 999999},
		"keyctl":        {unix.SYS_KEYCTL, 999},
		"io_uring":      {unix.SYS_IO_URING_SETUP},
		"tiocsti":       {unix.SYS_IOCTL, 999, unix.TIOCSTI | 1<<32},
		"packet":        {unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_DGRAM},
		"prlimit":       {unix.SYS_PRLIMIT64, 999999, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&limit))},
		"listener":      {unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER},
	} {
		_, _, errno := unix.RawSyscall(call[0], call[1], call[2], call[3])
		fmt.Printf("%s=%s\n", name, unix.ErrnoName(errno))
	}
}
