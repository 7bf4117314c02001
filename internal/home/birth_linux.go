package home

import (
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
)

// birth tells a file from a later one that reuses its inode number. The device is left out, since a reboot can renumber it.
func birth(path string) (string, error) {
	var stat unix.Statx_t
	const wanted = unix.STATX_INO | unix.STATX_BTIME | unix.STATX_CTIME
	if err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, wanted, &stat); err != nil {
		return "", &fs.PathError{Op: "statx", Path: path, Err: err}
	}
	if stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Sec != 0 {
		return fmt.Sprintf("%d:born:%d.%09d", stat.Ino, stat.Btime.Sec, stat.Btime.Nsec), nil
	}
	// NFS has no birth times, but a handle holds the inode's generation.
	if handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, path, 0); err == nil {
		return fmt.Sprintf("%d:handle:%x", stat.Ino, handle.Bytes()), nil
	}
	// This changes in ordinary work too, which costs the caches and gives nothing away.
	return fmt.Sprintf("%d:changed:%d.%09d", stat.Ino, stat.Ctime.Sec, stat.Ctime.Nsec), nil
}
