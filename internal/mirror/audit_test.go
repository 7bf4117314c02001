package mirror

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAuditIsUnpackedOnlyInItsTurn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for want, taken := range map[error]chan struct{}{context.Canceled: auditing, errAuditsBusy: awaitingAudit} {
		for range cap(taken) {
			taken <- struct{}{}
		}
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader("this is not gzip"))
		r.Header.Set("Content-Encoding", "gzip")
		if _, _, err := enterAudit(r); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		for range cap(taken) {
			<-taken
		}
	}
}
