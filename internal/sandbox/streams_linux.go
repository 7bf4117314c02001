package sandbox

import (
	"io"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/sandbox/pid1"
)

// shieldStreams protects whoever shares the standard streams from gVisor, which
// reads and writes a file from its start, so files go through pipes; and it leaves
// the rest non-blocking. finish must be called once no process is left.
func shieldStreams(s *Sandbox) (finish func(), err error) {
	var copies sync.WaitGroup
	var restore []func()
	var output os.FileInfo
	var outputPipe *os.File
	for number, stream := range s.stdio {
		info, err := stream.Stat()
		if err != nil {
			return nil, err
		}
		fd := stream.Fd()
		if !info.Mode().IsRegular() {
			if flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0); err == nil {
				restore = append(restore, func() { _, _ = unix.FcntlInt(fd, unix.F_SETFL, flags) })
			}
			continue
		}
		theirs := outputPipe // one pipe keeps the order of 2>&1
		if !os.SameFile(info, output) {
			r, w, err := os.Pipe()
			if err != nil {
				return nil, err
			}
			if number == 0 {
				theirs = r
				go func() { _, _ = io.Copy(w, stream); _ = w.Close() }()
			} else {
				theirs = w
				outputPipe = w
				output = info
				copies.Go(func() { _, _ = io.Copy(stream, r); _ = r.Close() })
			}
			defer theirs.Close()
		}
		if _, err := s.give(theirs, nil, pid1.Stream, strconv.Itoa(number)); err != nil {
			return nil, err
		}
	}
	return func() {
		copies.Wait()
		for _, undo := range restore {
			undo()
		}
	}, nil
}
