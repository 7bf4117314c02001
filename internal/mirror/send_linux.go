package mirror

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// sendAhead sends as much as the socket takes at once, and has the kernel wait for more. A plain write reports any error.
func sendAhead(conn *net.TCPConn, p []byte) (sent int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Write(func(socket uintptr) bool {
			sent, _ = unix.SendmsgN(int(socket), p, nil, nil, unix.MSG_MORE|unix.MSG_NOSIGNAL)
			return true
		})
	}
	return max(sent, 0)
}

func sealedFile(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("artifact", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "artifact")
	if _, err = file.Write(content); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// sendTo sends what has not been read. Go's own sendfile moves the file's offset, which all replies share.
func (p *inPages) sendTo(conn *net.TCPConn) (int64, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	start, _ := p.Seek(0, io.SeekCurrent) // a section knows where it is
	offset := start
	var failure error
	err = raw.Write(func(socket uintptr) (done bool) {
		for offset < p.Size() && failure == nil {
			n, err := unix.Sendfile(int(socket), int(p.pages.file.Fd()), &offset, int(p.Size()-offset))
			switch {
			case errors.Is(err, unix.EAGAIN):
				return false
			case errors.Is(err, unix.EINTR):
			case n <= 0:
				failure = cmp.Or(err, io.ErrUnexpectedEOF)
			}
		}
		return true
	})
	_, seekErr := p.Seek(offset, io.SeekStart)
	return offset - start, cmp.Or(err, failure, seekErr)
}
