package mirror

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/provgate/provgate/manifest"
)

func paged(t *testing.T, size int) (*verified, []byte) {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	v := &verified{size: size, pages: newPages(content)}
	if v.pages == nil {
		t.Fatal("no file in memory could be made")
	}
	return v, content
}

func TestPagesCannotChangeAndLastUntilTheirLastReply(t *testing.T) {
	v, content := paged(t, minPaged)
	if _, err := v.pages.file.WriteAt([]byte("x"), 0); err == nil {
		t.Error("they can be written")
	}
	b := &blobs{known: map[manifest.Digest]*verified{}, inShared: map[manifest.Digest]bool{}}
	b.remember("first", v, true)
	first := v.open()
	second := v.open()
	b.remember("larger", &verified{size: heldBudget}, true)
	_ = first.Close()
	_ = first.Close()
	if got, err := io.ReadAll(second); err != nil || !bytes.Equal(got, content) {
		t.Errorf("a reply under way got %d bytes: %v", len(got), err)
	}
	_ = second.Close()
	if _, err := v.pages.file.Stat(); err == nil || v.open() != nil {
		t.Error("they outlast their last user")
	}
}

func TestPagesArriveWholeThroughFullSockets(t *testing.T) {
	v, content := paged(t, maxHeld)
	defer v.pages.release()
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := &exchange{ResponseWriter: w, conn: r.Context().Value(connKey{}).(*plainConn)}
		_ = e.conn.SetWriteBuffer(minPaged) // so that sendfile must wait
		body := v.open().(*inPages)
		defer body.Close()
		e.Header().Set("Content-Length", strconv.Itoa(v.size))
		body.Send(e)
		if e.sent != maxHeld || e.conn.more {
			t.Errorf("%d bytes are counted, and more are awaited: %t", e.sent, e.conn.more)
		}
	}))
	web.Listener = plainListener{web.Listener}
	web.Config.ConnContext = withConn
	web.Start()
	defer web.Close()
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for range 2 {
				request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, web.URL, nil)
				reply, err := web.Client().Do(request)
				if err != nil {
					t.Error(err)
					return
				}
				if got, err := io.ReadAll(reply.Body); err != nil || !bytes.Equal(got, content) {
					t.Errorf("got %d bytes that differ: %v", len(got), err)
				}
				_ = reply.Body.Close()
			}
		})
	}
	clients.Wait()
}
