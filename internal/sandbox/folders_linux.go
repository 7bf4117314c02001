package sandbox

import (
	"os"
	"path"
	"slices"
	"strings"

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
// It reports whether that has made the folder, in which case the kernel would answer that it exists already.
func makingFolder(s *Sandbox, tid int, call systemCall) (made bool) {
	dir := unix.AT_FDCWD
	address := call.args[0]
	if call.number == unix.SYS_MKDIRAT {
		dir = int(int32(call.args[0]))
		address = call.args[1]
	}
	above, name := path.Split(strings.TrimRight(readString(tid, address), "/"))
	if !slices.Contains(s.spec.Awaited.Names, name) {
		return false
	}
	parent, err := s.root.openAs(tid, dir, above+".")
	if err != nil {
		return false // the call fails too
	}
	defer parent.Close()
	exists := func() bool {
		return unix.Fstatat(int(parent.Fd()), name, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) == nil
	}
	existed := exists()
	if real, err := os.Readlink(reopened(parent)); err == nil {
		s.spec.Awaited.Making(path.Join(real, name))
	}
	return !existed && exists()
}
