package mirror

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/provgate/provgate/internal/upstream"
)

// costly is what the limit on asks counts.
const costly = "requests for what is not approved"

var periods = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}

// A limit allows a count in each period, which a client may use all at once.
type limit struct {
	bucket *rate.Limiter
	// words is the limit as a client is told it.
	words string
}

func newLimit(count int, period, what string) *limit {
	perSecond := rate.Limit(float64(count) / periods[period].Seconds())
	return &limit{rate.NewLimiter(perSecond, count), fmt.Sprintf("%d/%s %s", count, period, what)}
}

// usualAsks leaves room for several installs of 1,500 unapproved packages, each of which takes an index and an artifact.
func usualAsks() *limit { return newLimit(20000, "h", costly) }

// parseLimit reads a limit such as "100/s".
func parseLimit(written, what string) (*limit, error) {
	number, period, _ := strings.Cut(written, "/")
	count, err := strconv.ParseInt(number, 10, 32)
	if err != nil || count < 1 || periods[period] == 0 {
		return nil, errors.New("is not a limit such as 100/s, 600/m or 5000/h")
	}
	return newLimit(int(count), period, what), nil
}

// orSame returns other if it is the same limit, and else l.
func (l *limit) orSame(other *limit) *limit {
	if l != nil && other != nil && l.words == other.words {
		return other
	}
	return l
}

// A tooOften is the error of a client that is past a limit.
type tooOften struct {
	limit   string
	seconds int
}

func (t *tooOften) Error() string {
	return fmt.Sprintf("this client is past its limit of %s; try again in %d s", t.limit, t.seconds)
}

// RetryAfter has the gate answer with status 429.
func (t *tooOften) RetryAfter() int { return t.seconds }

// take counts one request, or says how long to wait. A nil limit allows everything.
func (l *limit) take() error {
	if l == nil || l.bucket.Allow() {
		return nil
	}
	seconds := (1 - l.bucket.Tokens()) / float64(l.bucket.Limit())
	return &tooOften{l.words, max(1, int(math.Ceil(seconds)))}
}

// within counts the request against a limit. If it reports false, the 429 has been sent.
func (e *exchange) within(l *limit) bool {
	past, isPast := errors.AsType[*tooOften](l.take())
	if isPast {
		e.Header().Set(upstream.MirrorHeader, "1")
		e.Header().Set("Retry-After", strconv.Itoa(past.seconds))
		http.Error(e, "provgate: "+past.Error(), http.StatusTooManyRequests)
	}
	return !isPast
}
