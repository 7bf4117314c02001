package sandbox

import (
	"errors"
	"io"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/sandbox/pid1"
)

// tailSize is how much is kept of each stream's end.
const tailSize = 64 << 10

// A tail keeps the last bytes that were written to it.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, data...)
	if len(t.kept) > 2*tailSize {
		t.kept = append(t.kept[:0], t.kept[len(t.kept)-tailSize:]...)
	}
	return len(data), nil
}

func (t *tail) bytes() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.kept
}

// followOutput arranges for s.tail to get the end of what the command prints. A terminal is relayed anyway, and a file can
// be read back. Only a pipe or a socket for errors is put behind a pipe of ours, so data on standard output goes straight
// to its reader. finish must be called once no process is left.
func followOutput(s *Sandbox) (finish func(), err error) {
	finish = func() {}
	// A stream that is closed has no end to keep.
	output, _ := s.stdio[1].Stat()
	errorsTo, _ := s.stdio[2].Stat()
	if !s.spec.KeepsOutput || s.spec.Runsc != nil || output == nil || errorsTo == nil {
		return finish, nil
	}
	numbers := []int{2}
	readOutput := finish
	if os.SameFile(output, errorsTo) {
		numbers = []int{1, 2} // one pipe keeps the order of 2>&1
	} else if output.Mode().IsRegular() {
		readOutput = readBack(s.stdio[1], output.Size(), &s.tail)
	}
	readErrors := finish
	if errorsTo.Mode().IsRegular() {
		readErrors = readBack(s.stdio[2], errorsTo.Size(), &s.tail)
	} else if errorsTo.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
		readErrors, err = relayErrors(s, numbers)
	}
	return func() {
		readOutput()
		readErrors()
	}, err
}

// readBack returns what copies the end of a file, as far as it lies past start.
func readBack(stream *os.File, start int64, to io.Writer) func() {
	return func() {
		// The stream itself is open only for writing.
		file, err := os.Open("/proc/self/fd/" + strconv.Itoa(int(stream.Fd())))
		if err != nil {
			return
		}
		defer file.Close()
		if end, err := file.Seek(0, io.SeekEnd); err == nil {
			_, _ = io.Copy(to, io.NewSectionReader(file, max(start, end-tailSize), tailSize)) // it only serves a hint
		}
	}
}

func relayErrors(s *Sandbox, numbers []int) (wait func(), err error) {
	// A write to descriptor 2 itself would end this process if its reader has gone.
	duplicate, err := unix.FcntlInt(s.stdio[2].Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	stream := os.NewFile(uintptr(duplicate), "errors")
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	defer theirs.Close()
	var copying sync.WaitGroup
	copying.Go(func() {
		_, _ = io.Copy(io.MultiWriter(&s.tail, stream), ours)
		_ = errors.Join(ours.Close(), stream.Close()) // the command then gets EPIPE, as it would have
	})
	for _, number := range numbers {
		if _, err := s.give(theirs, nil, pid1.Stream, strconv.Itoa(number)); err != nil {
			return nil, err
		}
	}
	return copying.Wait, nil
}
