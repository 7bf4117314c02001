package mirror

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const recentRefusals = 50

// A series is a counter's name, and up to two labels with their values. None holds a package's name.
type series [5]string

type refusal struct {
	Time    time.Time
	Reason  string
	private bool
}

// stats are written out by hand: Prometheus's client would add milliseconds to every start of provgate.
type stats struct {
	mu       sync.Mutex
	counters map[series]int64
	refusals []refusal
	inFlight atomic.Int64
}

func (s *stats) count(name, label, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counters[series{name, label, value}]++
}

func (s *stats) note(e *exchange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counters[series{"provgate_requests_total", "ecosystem", e.ecosystem, "code", strconv.Itoa(e.status)}]++
	s.counters[series{"provgate_sent_bytes_total", "ecosystem", e.ecosystem}] += e.sent
	if e.refusal != nil {
		// A name that is not approved may be private too, if a client with a token asked for it.
		s.refusals = append(s.refusals[max(len(s.refusals)-recentRefusals+1, 0):],
			refusal{time.Now().UTC(), fmt.Sprintf("%.300v", e.refusal), e.private || e.client != ""})
	}
}

func (s *stats) write(w http.ResponseWriter, current *shelf) {
	s.mu.Lock()
	counters := maps.Clone(s.counters)
	s.mu.Unlock()
	var out []byte
	previous := ""
	for _, key := range slices.SortedFunc(maps.Keys(counters), func(a, b series) int { return slices.Compare(a[:], b[:]) }) {
		if key[0] != previous {
			out = fmt.Appendf(out, "# TYPE %s counter\n", key[0])
			previous = key[0]
		}
		labels := fmt.Sprintf("%s=%q", key[1], key[2])
		if key[3] != "" {
			labels += fmt.Sprintf(",%s=%q", key[3], key[4])
		}
		out = fmt.Appendf(out, "%s{%s} %d\n", key[0], labels, counters[key])
	}
	gauges := map[string]int64{
		"provgate_ready": 0, "provgate_manifests": int64(current.served), "provgate_requests_in_flight": s.inFlight.Load(),
	}
	if status, err := current.repo.Status(); err == nil && current.broken == nil {
		gauges["provgate_ready"] = 1
		gauges["provgate_trust_expiry_timestamp_seconds"] = slices.MinFunc(slices.Collect(maps.Values(status.Expires)), time.Time.Compare).Unix()
	}
	for _, name := range slices.Sorted(maps.Keys(gauges)) {
		out = fmt.Appendf(out, "# TYPE %s gauge\n%[1]s %d\n", name, gauges[name])
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	_, _ = w.Write(out) // a client that left needs no answer
}
