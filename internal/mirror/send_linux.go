package mirror

import (
	"cmp"
	"io"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Neither a socket nor a file in memory can block a call here, so they are raw: Go's scheduler need not hear of them.

// sendAhead sends as much as the socket takes at once, and has the kernel wait for more. A plain write reports any error.
func sendAhead(raw syscall.RawConn, p []byte) (sent int) {
	_ = raw.Write(func(socket uintptr) bool {
		const flags = unix.MSG_MORE | unix.MSG_NOSIGNAL
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, socket, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
		if errno == 0 {
			sent = int(n)
		}
		return true
	})
	return sent
}

// sendTo sends what has not been read. Go's own sendfile moves the file's offset, which all replies share.
func (p *inPages) sendTo(raw syscall.RawConn) (int64, error) {
	start, _ := p.Seek(0, io.SeekCurrent) // a section knows where it is
	offset := start
	var failure error
	err := raw.Write(func(socket uintptr) (done bool) {
		for offset < p.Size() && failure == nil {
			left := uintptr(p.Size() - offset)
			n, _, errno := unix.RawSyscall6(unix.SYS_SENDFILE, socket, p.pages.file.Fd(), uintptr(unsafe.Pointer(&offset)), left, 0, 0)
			switch {
			case errno == unix.EAGAIN:
				return false
			case errno == unix.EINTR:
			case errno != 0:
				failure = errno
			case n == 0:
				failure = io.ErrUnexpectedEOF
			}
		}
		return true
	})
	_, seekErr := p.Seek(offset, io.SeekStart)
	return offset - start, cmp.Or(err, failure, seekErr)
}
