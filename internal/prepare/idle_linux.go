package prepare

import (
	"context"
	"errors"
	"math"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// startIdle starts provgate again, at the lowest priority. That process outlives this one.
func startIdle(args ...string) error {
	const lowest = 19
	// Whoever waits for the end of a pipe that provgate inherited must not wait for that process too.
	if err := unix.CloseRange(3, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return err
	}
	command := exec.CommandContext(context.Background(), "/proc/self/exe", args...)
	command.Args[0] = "provgate"
	command.Dir = "/"
	// A group of its own keeps Ctrl-C away, and lets one call set the priority of all its threads.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return err
	}
	return errors.Join(unix.Setpriority(unix.PRIO_PGRP, command.Process.Pid, lowest), command.Process.Release())
}
