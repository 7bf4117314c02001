package webhook

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// The requests that are being answered share room for their bodies, of which one address gets only a part.
	maxRoom  = 32 << 20
	peerRoom = 8 << 20
	// A whole body takes at least minRoom, which bounds their number.
	minRoom = 16 << 10
	// readFor is the time for sending a body. The caller has no say in it.
	readFor = 3 * time.Second
)

var errNoRoom = errors.New("too many reviews are under way")

// A room counts the bytes that have arrived. Nobody waits for it, so nobody can hold up those behind them.
type room struct {
	mu    sync.Mutex
	total int
	held  map[string]int
}

// A share is what one request holds of the room.
type share struct {
	room *room
	peer string
	body io.Reader
	size int
}

func (r *room) shareFor(request *http.Request) *share {
	peer, _, _ := net.SplitHostPort(request.RemoteAddr) // those without an address count as one
	return &share{room: r, peer: peer, body: request.Body}
}

// readBody reads up to one byte more than a body may have.
func (s *share) readBody(w http.ResponseWriter) ([]byte, error) {
	// Without deadlines of its own, the server's still apply.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readFor))
	body, err := io.ReadAll(io.LimitReader(s, maxBody+1))
	if err != nil || len(body) > maxBody {
		return body, err
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, s.take(max(minRoom-len(body), 0))
}

func (s *share) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	if full := s.take(n); full != nil {
		return 0, full
	}
	return n, err
}

func (s *share) take(size int) error {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	if s.room.total+size > maxRoom || s.room.held[s.peer]+size > peerRoom {
		return errNoRoom
	}
	s.size += size
	s.room.total += size
	s.room.held[s.peer] += size
	return nil
}

func (s *share) release() {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	s.room.total -= s.size
	s.room.held[s.peer] -= s.size
	if s.room.held[s.peer] == 0 {
		delete(s.room.held, s.peer)
	}
}
