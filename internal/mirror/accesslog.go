package mirror

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/text"
)

// An accessLog writes one JSON object for each request, in batches. It has the form of slog's, which took 7% of a reply's time.
type accessLog struct {
	mu  sync.Mutex
	out *bufio.Writer
}

func newAccessLog(w io.Writer) *accessLog { return &accessLog{out: bufio.NewWriterSize(w, 64<<10)} }

func (l *accessLog) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.out.Flush() // a log that cannot be written stops no delivery
}

func (l *accessLog) write(r *http.Request, e *exchange, started time.Time) {
	took := time.Since(started)
	l.mu.Lock()
	defer l.mu.Unlock()
	line := append(l.out.AvailableBuffer(), `{"time":"`...)
	line = started.AppendFormat(line, time.RFC3339Nano)
	line = append(line, `","level":"INFO","msg":"request"`...)
	line = appendText(line, "remote", r.RemoteAddr)
	line = appendText(line, "client", e.client)
	line = appendText(line, "method", r.Method)
	line = appendText(line, "path", r.URL.Path)
	line = strconv.AppendInt(appendKey(line, "status"), int64(e.status), 10)
	line = strconv.AppendInt(appendKey(line, "bytes"), e.sent, 10)
	line = strconv.AppendInt(appendKey(line, "micros"), took.Microseconds(), 10)
	if e.purl != "" {
		line = appendText(line, "purl", e.purl)
	}
	if e.refusal != nil {
		line = appendText(line, "reason", strings.ToValidUTF8(e.refusal.Error(), "?"))
	}
	_, _ = l.out.Write(append(line, "}\n"...)) // as for flush
}

func appendKey(line []byte, key string) []byte {
	return append(append(append(line, `,"`...), key...), `":`...)
}

// appendText keeps what a client sent from steering the terminal that shows the log.
func appendText(line []byte, key, value string) []byte {
	line = appendKey(line, key)
	if needsNoEscape(value) {
		return append(append(append(line, '"'), value...), '"')
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // any string can be encoded
	return append(line, text.JSON(bytes.TrimSpace(encoded.Bytes()))...)
}

func needsNoEscape(value string) bool {
	for _, c := range []byte(value) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
