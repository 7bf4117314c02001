package upstream

import (
	"net/http"
	"net/http/httptrace"
	"sync"
)

// firstAlone holds back the requests to a host until the first has a connection, or has failed. HTTP/2 then serves them all.
// Otherwise each would begin a TLS handshake of its own, and all but one would be thrown away.
type firstAlone struct {
	http.RoundTripper
	// connected has a channel for each host, which is closed when the wait is over.
	connected sync.Map
}

func (f *firstAlone) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" {
		return f.RoundTripper.RoundTrip(r)
	}
	stored, later := f.connected.LoadOrStore(r.URL.Host, make(chan struct{}))
	connected := stored.(chan struct{})
	if later {
		select {
		case <-connected:
		case <-r.Context().Done(): // the transport reports it
		}
		return f.RoundTripper.RoundTrip(r)
	}
	release := sync.OnceFunc(func() { close(connected) })
	defer release()
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { release() }}
	return f.RoundTripper.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
}
