package upstream

import (
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
)

func TestRequestsThatStartTogetherShareOneHandshake(t *testing.T) {
	const requests = 16
	var arrived sync.WaitGroup
	arrived.Add(requests)
	// None is answered before all have arrived, so the others cannot be waiting for the first one's answer.
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		arrived.Wait()
	}))
	var connections atomic.Int32
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	client := New(Access{CAs: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}, false)
	var callers sync.WaitGroup
	for range requests {
		callers.Go(func() {
			if _, err := get(client, server.URL); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if connections.Load() != 1 {
		t.Errorf("%d connections, want 1", connections.Load())
	}
}
