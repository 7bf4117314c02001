//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A call changes the file of the descriptor in argument fd or, if it is named, the one that the next argument names.
// One of the older calls has no descriptor, and starts from the working folder.
type call struct {
	name             string
	fd               int
	named, takesRoom bool
}

// older holds the calls that the C library prefers where they exist. git makes them.
var older = map[uint32]bool{}

// calls holds those by which Go changes files.
var calls = map[uint32]call{
	unix.SYS_OPENAT:          {"create", 0, true, true},
	unix.SYS_MKDIRAT:         {"mkdir", 0, true, true},
	unix.SYS_RENAMEAT:        {"rename", 2, true, true},
	unix.SYS_RENAMEAT2:       {"rename", 2, true, true},
	unix.SYS_LINKAT:          {"link", 2, true, true},
	unix.SYS_SYMLINKAT:       {"symlink", 1, true, true},
	unix.SYS_UNLINKAT:        {"remove", 0, true, false},
	unix.SYS_FCHMODAT:        {"chmod", 0, true, false},
	unix.SYS_WRITE:           {"write", 0, false, true},
	unix.SYS_PWRITE64:        {"write", 0, false, true},
	unix.SYS_COPY_FILE_RANGE: {"write", 2, false, true},
	unix.SYS_FCHMOD:          {"chmod", 0, false, false},
	unix.SYS_FTRUNCATE:       {"truncate", 0, false, false},
	unix.SYS_FSYNC:           {"sync", 0, false, true},
}

// changes returns the path that the call would change, if any.
func (r *request) changes() string {
	c := calls[r.number]
	if c.name == "create" && r.args[2]&(unix.O_CREAT|unix.O_TRUNC) == 0 {
		return ""
	}
	link := fmt.Sprintf("/proc/%d/cwd", r.thread)
	if !older[r.number] && int32(r.args[c.fd]) != unix.AT_FDCWD {
		link = fmt.Sprintf("/proc/%d/fd/%d", r.thread, int32(r.args[c.fd]))
	}
	path, _ := os.Readlink(link)
	if !c.named {
		return path
	}
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", r.thread))
	if err != nil {
		return ""
	}
	defer memory.Close()
	name := make([]byte, unix.PathMax)
	memory.ReadAt(name, int64(r.args[c.fd+1])) // it may end before the buffer does
	if name, _, _ = bytes.Cut(name, []byte{0}); filepath.IsAbs(string(name)) {
		path = ""
	}
	path = filepath.Join(path, string(name))
	// These fail and change nothing.
	info, err := os.Lstat(path)
	removesFolder := !older[r.number] && r.args[2] == unix.AT_REMOVEDIR
	if (c.name == "mkdir" && err == nil) || (c.name == "remove" && (err != nil || info.IsDir() != removesFolder)) {
		return ""
	}
	return path
}
