//go:build linux

package pid1

import (
	"errors"
	"syscall"
	"unsafe"
)

// Marker is the environment variable that tells the binary to act as PID 1. Its value is "UID:GID".
const Marker = "PROVGATE_SANDBOX_INIT"

// GuestMarker tells it to act as the first process inside gVisor.
const GuestMarker = "PROVGATE_SANDBOX_GUEST"

// GuestAddress is where the guest connects twice, for requests and then for events.
var GuestAddress = [4]byte{127, 255, 255, 254}

// GuestPort goes with GuestAddress.
const GuestPort = 1

// maxMessage is more than an exec takes. It bounds what a guest can make provgate allocate.
const maxMessage = 16 << 20

// insideGVisor is set in the guest, whose sockets carry no descriptors.
var insideGVisor bool

func receiveSome(socket int, b, control []byte) (n, controlSize int, err error) {
	if insideGVisor {
		// In some releases recvmsg crashes gVisor, and read does not wait.
		n, err = call(syscall.SYS_RECVFROM, uintptr(socket), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
		return n, 0, err
	}
	n, controlSize, _, _, err = syscall.Recvmsg(socket, b, control, syscall.MSG_CMSG_CLOEXEC)
	return n, controlSize, err
}

// The descriptors that PID 1 starts with, after the standard three.
const (
	controlFD = 3 + iota // requests and their replies
	eventFD              // Stopped and Exited
	launchFD             // the command says it exists, and waits here to be traced
)

// The first message is the user and group that the command is to have.
//
// Requests follow. Each is a list of strings that starts with one of these. Setup
// requests get no reply: the first to fail is reported by the next that does.
const (
	Bind    = "bind"    // setup: target, access, host path
	InPlace = "inplace" // setup: target, access
	Fresh   = "fresh"   // setup: target, access, file system type, options...
	File    = "file"    // setup: target, content
	Cover   = "cover"   // setup: target, content
	Symlink = "symlink" // setup: target, link text
	Several = "several" // setup: a batch of the requests above
	Arg     = "arg"     // setup: words of the command
	Env     = "env"     // setup: its variables
	GVisor  = "gvisor"  // setup: the command is the attached runsc

	Enter      = "enter"      // host name, Landlock ABI: make the mounts the root
	Terminal   = "terminal"   // the standard descriptors to replace; returns the master
	Launch     = "launch"     // folder, seccomp program, what that wants as execve's fourth argument
	Map        = "map"        // user, group: the IDs of runsc, or of the guest's command
	Stream     = "stream"     // the standard descriptor to replace with the attached one
	Socket     = "socket"     // family, type, protocol; returns the socket
	NewLayer   = "newlayer"   // returns an empty file system that is mounted nowhere
	AddLayer   = "addlayer"   // target: mount the last new layer there
	Detach     = "detach"     // host path, access; returns a copy of its mount, before Enter
	Attach     = "attach"     // target: mount the attached copy there
	Signal     = "signal"     // number, and "group", "process" or "foreground"
	Foreground = "foreground" // give the command the terminal
	KillAll    = "killall"
)

// The access of a mount.
const (
	ReadOnly = "ro"
	Writable = "rw"
	Device   = "dev"
)

// Events.
const (
	Stopped = "stopped" // signal
	Exited  = "exited"  // status as a shell gives it, errno if the command never started
)

// Append adds a message to a batch: its length, then each string with its length.
func Append(batch []byte, words ...string) []byte {
	size := 0
	for _, word := range words {
		size += 4 + len(word)
	}
	batch = appendLength(batch, size)
	for _, word := range words {
		batch = append(appendLength(batch, len(word)), word...)
	}
	return batch
}

func appendLength(b []byte, n int) []byte {
	return append(b, byte(n), byte(n>>8), byte(n>>16), byte(n>>24))
}

func length[Bytes []byte | string](b Bytes) int {
	return int(b[0]) | int(b[1])<<8 | int(b[2])<<16 | int(b[3])<<24
}

// Send writes a batch, and with it the descriptor attached unless that is negative.
func Send(socket int, batch []byte, attached int) error {
	var rights []byte
	if attached >= 0 {
		rights = syscall.UnixRights(attached)
	}
	for len(batch) > 0 {
		n, err := syscall.SendmsgN(socket, batch, rights, nil, syscall.MSG_NOSIGNAL)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		batch = batch[n:]
		rights = nil
	}
	return nil
}

// Receive reads one message, and the descriptor attached to it or -1. A closed peer gives EPIPE.
func Receive(socket int) (words []string, attached int, err error) {
	attached = -1
	fill := func(b []byte) error {
		var control [32]byte
		for len(b) > 0 {
			n, controlSize, err := receiveSome(socket, b, control[:])
			switch {
			case errors.Is(err, syscall.EINTR):
				continue
			case err != nil:
				return err
			case n == 0:
				return syscall.EPIPE
			case controlSize > syscall.SizeofCmsghdr:
				attached = length(control[syscall.SizeofCmsghdr:])
			}
			b = b[n:]
		}
		return nil
	}
	var header [4]byte
	if err := fill(header[:]); err != nil {
		return nil, -1, err
	}
	if length(header[:]) > maxMessage {
		return nil, -1, syscall.EBADMSG
	}
	body := make([]byte, length(header[:]))
	if err := fill(body); err != nil {
		return nil, -1, err
	}
	if words, err = split(string(body)); err != nil {
		return nil, -1, err
	}
	return words, attached, nil
}

// split returns the words of a message, or the messages of a batch.
func split(body string) (parts []string, err error) {
	for len(body) > 0 {
		if len(body) < 4 || length(body) > len(body)-4 {
			return nil, syscall.EBADMSG
		}
		end := 4 + length(body)
		parts = append(parts, body[4:end])
		body = body[end:]
	}
	return parts, nil
}

// itoa and atoi stand in for strconv, whose initialisation comes too late.
func itoa(n int) string {
	if n < 10 {
		return string(rune('0' + n))
	}
	return itoa(n/10) + itoa(n%10)
}

func atoi(s string) (n int) {
	for _, digit := range s {
		n = n*10 + int(digit-'0')
	}
	return n
}
