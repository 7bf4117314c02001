//go:build linux

package main

import "golang.org/x/sys/unix"

func init() {
	for number, c := range map[uint32]call{
		unix.SYS_MKDIR:  {"mkdir", -1, true, true},
		unix.SYS_RENAME: {"rename", 0, true, true},
		unix.SYS_LINK:   {"link", 0, true, true},
		unix.SYS_UNLINK: {"remove", -1, true, false},
	} {
		calls[number] = c
		older[number] = true
	}
}
