package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// memoryInterval is how often memory is measured. A hard cap needs a delegated
// cgroup, which most hosts do not give an unprivileged user.
const memoryInterval = 100 * time.Millisecond

// limitReached names a limit of the Spec.
type limitReached string

func (l limitReached) Error() string { return string(l) }

// watch ends the run if a guarded mount goes, or time or memory runs out.
func watch(s *Sandbox) (stop func(), err error) {
	// Opened raw: Go's poller would take the change events for itself.
	mounts, err := unix.Open(procPath(s.pid, "mountinfo"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, unix.Close(mounts))
	}
	var watchers sync.WaitGroup
	watchers.Go(func() {
		checkGuarded(s)
		for waitFor(mounts, unix.POLLPRI, wake) {
			checkGuarded(s)
		}
	})
	done := make(chan struct{})
	var deadline, sample <-chan time.Time
	if s.spec.Time > 0 {
		deadline = time.After(s.spec.Time)
	}
	if s.spec.Memory > 0 {
		sample = time.Tick(memoryInterval)
	}
	watchers.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-deadline:
				s.End(limitReached("time limit of " + s.spec.Time.String()))
			case <-sample:
				if overMemory(s) {
					s.End(limitReached("memory limit of " + humanize.IBytes(uint64(s.spec.Memory))))
				}
			}
		}
	})
	return func() {
		close(done)
		wakeUp(wake)
		watchers.Wait()
		_ = unix.Close(wake)
		_ = unix.Close(mounts)
	}, nil
}

// waitFor waits for events on fd, and returns false once wake is readable instead.
func waitFor(fd int, events int16, wake int) bool {
	for {
		fds := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(wake), Events: unix.POLLIN}}
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && fds[1].Revents == 0
		}
	}
}

// wakeUp adds to an eventfd, which ends each waitFor on it.
func wakeUp(wake int) { _, _ = unix.Write(wake, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

// checkGuarded notices a mount point that the host removed or replaced, which detaches the mount.
func checkGuarded(s *Sandbox) {
	for _, m := range mountsOf(s) {
		if !m.Guarded {
			continue
		}
		var stat unix.Statx_t
		err := unix.Statx(int(s.root.Fd()), "."+m.Target, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
		if err != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
			s.End(fmt.Errorf("%s was removed or replaced from outside, which took its protection away; the run was ended", m.Target))
		}
	}
}

// overMemory adds up the memory that only the sandbox's processes keep alive, and its files in memory.
func overMemory(s *Sandbox) bool {
	files := s.gVisor.guestBytes()
	for _, m := range append([]Mount{{Target: "/dev/shm"}}, s.spec.Mounts...) {
		var stat unix.Statfs_t
		// A guarded mount is in memory once a layer covers it.
		if (m.Kind == Memory || m.Target == "/dev/shm" || (m.Guarded && m.Kind == Bind)) &&
			unix.Statfs(procPath(s.pid, "root"+m.Target), &stat) == nil &&
			stat.Type == unix.TMPFS_MAGIC && stat.Flags&unix.ST_RDONLY == 0 {
			files += int64(stat.Blocks-stat.Bfree) * stat.Bsize
		}
	}
	proc := os.DirFS(procPath(s.pid, "root/proc"))
	over := func(file, private, swapped, shared string) bool {
		var own, mapped int64
		names, _ := fs.Glob(proc, "[0-9]*/"+file)
		for _, name := range names {
			text, _ := fs.ReadFile(proc, name) // it may have just ended
			own += (statusField(text, private) + statusField(text, swapped)) << 10
			mapped += statusField(text, shared) << 10
		}
		return own+max(mapped, files) > s.spec.Memory // what is mapped may be those files
	}
	// The first sum is cheap, but counts a page once for each process that shares it.
	return over("status", "RssAnon", "VmSwap", "RssShmem") && over("smaps_rollup", "Pss_Anon", "SwapPss", "Pss_Shmem")
}

// statusField returns a number from /proc/PID/status, or 0.
func statusField(status []byte, name string) int64 {
	_, rest, _ := bytes.Cut(status, []byte("\n"+name+":"))
	for field := range bytes.FieldsSeq(rest) {
		n, _ := strconv.ParseInt(string(field), 10, 64)
		return n
	}
	return 0
}
