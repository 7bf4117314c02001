package mirror

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
)

// firstWrite is the size of net/http's buffer, whose content it writes by itself before the rest of a reply.
const firstWrite = 4 << 10

type connKey struct{}

// withConn lets a handler find its request's connection.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// A plainListener accepts connections without TLS.
type plainListener struct{ net.Listener }

func (l plainListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	tcp := conn.(*net.TCPConn)
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	return &plainConn{TCPConn: tcp, raw: raw}, nil
}

// A plainConn sends a reply with as little copying, and in as few packets, as net/http allows.
type plainConn struct {
	*net.TCPConn
	raw syscall.RawConn
	// more says that the next write, if it is only net/http's buffer, is followed at once by another.
	// The kernel then holds it back, so that the client is not woken twice.
	more bool
}

func (c *plainConn) Write(p []byte) (int, error) {
	more := c.more && len(p) <= firstWrite
	c.more = false
	if !more {
		return c.TCPConn.Write(p)
	}
	sent := sendAhead(c.raw, p)
	if sent == len(p) {
		return sent, nil
	}
	n, err := c.TCPConn.Write(p[sent:])
	return sent + n, err
}

// ReadFrom is how net/http passes on a body.
func (c *plainConn) ReadFrom(r io.Reader) (int64, error) {
	if body, is := r.(*inPages); is {
		return body.sendTo(c.raw)
	}
	return c.TCPConn.ReadFrom(r)
}
