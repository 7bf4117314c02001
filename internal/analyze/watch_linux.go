package analyze

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A readWatch notices reads of files, by whoever and under whatever name. The kernel does not say which process read.
type readWatch struct {
	queue int
	files map[string]int // descriptors by name, which outlast a rename
	armed map[uint32]string
}

// watchReads takes paths by the names that drain is to give them.
func watchReads(paths map[string]string) (*readWatch, error) {
	queue, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	w := &readWatch{queue: queue, files: map[string]int{}, armed: map[uint32]string{}}
	for name, path := range paths {
		file, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err == nil {
			w.files[name] = file
			err = w.arm(name)
		}
		if err != nil {
			w.close()
			return nil, err
		}
	}
	return w, nil
}

// arm asks for one event, so that no flood of reads can overflow the queue and hide another.
// A mapped file is never accessed, only closed.
func (w *readWatch) arm(name string) error {
	id, err := unix.InotifyAddWatch(w.queue, "/proc/self/fd/"+strconv.Itoa(w.files[name]),
		unix.IN_ACCESS|unix.IN_CLOSE_NOWRITE|unix.IN_ONESHOT)
	if err == nil {
		w.armed[uint32(id)] = name
	}
	return err
}

// drain returns the files that were read since the last call.
func (w *readWatch) drain() (names []string, err error) {
	events := make([]byte, 4096) // two for each file, and none has a name
	n, err := unix.Read(w.queue, events)
	if errors.Is(err, unix.EAGAIN) {
		return nil, nil
	}
	for event := range slices.Chunk(events[:max(n, 0)], unix.SizeofInotifyEvent) {
		id := binary.NativeEndian.Uint32(event)
		mask := binary.NativeEndian.Uint32(event[4:])
		if name, known := w.armed[id]; known && mask&unix.IN_IGNORED == 0 {
			names = append(names, name)
			err = errors.Join(err, w.arm(name))
		}
	}
	slices.Sort(names)
	return names, err
}

func (w *readWatch) close() {
	_ = unix.Close(w.queue)
	for _, file := range w.files {
		_ = unix.Close(file)
	}
}

func stateOf(info fs.FileInfo) fileState {
	stat := info.Sys().(*syscall.Stat_t)
	return fileState{stat.Ino, unix.Timespec(stat.Ctim)}
}
