package sandbox

import (
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// folderCalls returns the system calls that make a folder. Not every processor has both.
func folderCalls() (calls []uint32) {
	for _, name := range []string{"mkdir", "mkdirat"} {
		if number, exists := architecture.SyscallNames[name]; exists {
			calls = append(calls, uint32(number))
		}
	}
	return calls
}

// makingFolder tells of an awaited folder before the kernel makes it. The path can still change, so nothing may be granted for it.
func makingFolder(s *Sandbox, tid int, call systemCall) {
	dir := unix.AT_FDCWD
	address := call.args[0]
	if call.number == unix.SYS_MKDIRAT {
		dir = int(int32(call.args[0]))
		address = call.args[1]
	}
	above, name := path.Split(path.Clean(readString(tid, address)))
	if !slices.Contains(s.spec.Awaited.Names, name) {
		return
	}
	parent, err := s.root.openAs(tid, dir, above+".")
	if err != nil {
		return // the call fails too
	}
	defer parent.Close()
	if real, err := os.Readlink(reopened(parent)); err == nil {
		s.spec.Awaited.Making(path.Join(real, name))
	}
}
