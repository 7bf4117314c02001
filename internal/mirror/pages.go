package mirror

import (
	"bytes"
	"io"
	"os"
	"sync/atomic"

	"github.com/provgate/provgate/internal/memfile"
)

// minPaged is the size from which copying an artifact into a socket costs more than sendfile does.
// Together with heldBudget, it bounds the descriptors that pages take.
const minPaged = 32 << 10

// pages hold an artifact in a sealed file in memory. The kernel sends them without a copy, and nobody can change them.
type pages struct {
	file *os.File
	// users counts the replies under way, and the cache itself. The last one closes the file.
	users atomic.Int64
}

// newPages returns nil where no such file can be made.
func newPages(content []byte) *pages {
	file, err := memfile.Data("artifact", bytes.NewReader(content))
	if err != nil {
		return nil
	}
	p := &pages{file: file}
	p.users.Store(1)
	return p
}

// acquire reports false if the pages are gone.
func (p *pages) acquire() bool {
	for users := p.users.Load(); users > 0; users = p.users.Load() {
		if p.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
	return false
}

func (p *pages) release() {
	if p != nil && p.users.Add(-1) == 0 {
		_ = p.file.Close() // it holds nothing that could be lost
	}
}

// inPages is one reply's hold on pages.
type inPages struct {
	io.SectionReader
	*verified
	closed bool
}

func (p *inPages) Close() error {
	if !p.closed {
		p.closed = true
		p.pages.release()
	}
	return nil
}

// Send writes the whole artifact as a reply's body.
func (p *inPages) Send(w io.Writer) {
	if e, is := w.(*exchange); is {
		e.sendHead(p.Size())
	}
	_, _ = io.Copy(w, p) // a client that left needs no answer
}
