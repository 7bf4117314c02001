//go:build linux

// Command crash runs a program until its Nth system call that changes a file below DIR. There it kills
// the program, or has that call and all later ones find the disk full. With N = 0 it only counts.
//
//	crash kill|full|tight N DIR PROGRAM ARG...
//
// A tight disk has room again as soon as something is removed, as a real one has when a program cleans up.
// The calls of the program's children count too. They outlive a kill, and crash waits for them. It passes SIGTERM on.
// Its last line on standard error is "crash: CALLS NAME PATH", with the Nth call if there was one.
// The calls are stopped by a seccomp listener: unlike strace's -e inject, that counts across threads.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type request struct {
	id                         uint64
	thread, flags, number, abi uint32
	instruction                uint64
	args                       [6]uint64
}

type response struct {
	id, value uint64
	errno     int32
	flags     uint32
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if os.Args[1] == "victim" {
		becomeVictim(os.Args[2:])
	}
	fault := os.Args[1]
	nth := must(strconv.Atoi(os.Args[2]))
	dir := os.Args[3]
	pair := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	victim := exec.Command(must(os.Executable()), append([]string{"victim"}, os.Args[4:]...)...)
	victim.Stdout = os.Stdout
	victim.Stderr = os.Stderr
	victim.ExtraFiles = []*os.File{os.NewFile(uintptr(pair[1]), "")}
	must(0, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM)
	must(0, victim.Start())
	go func() { victim.Process.Signal(<-stop) }()
	victim.ExtraFiles[0].Close()
	rights := make([]byte, unix.CmsgSpace(4))
	_, _, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), rights, 0)
	listener := must(unix.ParseUnixRights(&must(unix.ParseSocketControlMessage(must(rights, err)))[0]))[0]

	var mu sync.Mutex
	count := 0
	point := ""
	full := false
	ended := make(chan struct{})
	go func() {
		for {
			var r request
			if !ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&r)) {
				continue
			}
			mu.Lock()
			c := calls[r.number]
			path := r.changes()
			answer := response{id: r.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			below := strings.HasPrefix(path, dir+"/")
			counts := below && (fault == "kill" || c.takesRoom)
			if counts && count+1 == nth && point == "" {
				point = c.name + " " + path
				full = fault != "kill"
				if !full {
					victim.Process.Kill()
					<-ended
				}
			}
			if below && fault == "tight" && c.name == "remove" {
				full = false
			}
			if counts && full {
				answer = response{id: r.id, errno: -int32(unix.ENOSPC)}
			}
			// A call that a signal has interrupted comes again.
			if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) && counts {
				count++
			}
			mu.Unlock()
		}
	}()
	victim.Wait()
	close(ended)
	for err = nil; err != unix.ECHILD; {
		_, err = unix.Wait4(-1, nil, unix.WALL, nil)
	}
	mu.Lock()
	fmt.Fprintln(os.Stderr, "crash:", count, point)
	if status := victim.ProcessState.ExitCode(); status >= 0 {
		os.Exit(status)
	}
	os.Exit(128 + int(unix.SIGKILL))
}

func ioctl(fd int, operation uintptr, argument unsafe.Pointer) bool {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), operation, uintptr(argument))
	return errno == 0
}

// becomeVictim hands the listener to its parent, and executes the program under the filter.
func becomeVictim(args []string) {
	runtime.LockOSThread()
	program := must(exec.LookPath(args[0]))
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for number := range calls {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: number, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	must(0, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	listener, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		log.Fatal("installing a seccomp listener: ", errno)
	}
	must(0, unix.Sendmsg(3, []byte{0}, unix.UnixRights(int(listener)), nil, 0))
	unix.CloseOnExec(3)
	log.Fatal(unix.Exec(program, args, os.Environ()))
}
