// Package stamp tells whether a file has changed, without reading it.
//
// A stamp goes by the inode and its change time, which unlike the modification time cannot be set back. The clock that
// gives that time is coarse, so remember a stamp only if it had [Settled] before the file was read.
package stamp

import (
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Of returns text that changes whenever the file does.
func Of(stat *unix.Stat_t) string {
	return strconv.FormatUint(stat.Ino, 36) + " " + strconv.FormatInt(stat.Ctim.Nano(), 36)
}

// Settled reports whether a file's last change lay so far before a moment that any later one gives another stamp.
func Settled(stat *unix.Stat_t, moment time.Time) bool {
	tick := 20 * time.Millisecond
	if stat.Ctim.Nsec == 0 {
		tick = 2 * time.Second // this file system counts in seconds
	}
	return moment.Sub(time.Unix(stat.Ctim.Unix())) > tick
}
