// Package upstream is the only client of package and image registries.
//
// [New] and [ForImages] return a [Client], and [Client.Get] passes a body of bounded size to its caller. The client adds
// credentials, follows redirects and retries.
//
// The rules for the network are all here, so that no ecosystem can forget one: a credential goes only to its own host,
// no link-local address is contacted, and a source that fails is never replaced by another.
package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/provgate/provgate/internal/problem"
)

// Parallel is how many requests callers should have under way.
const Parallel = 64

const (
	attempts     = 4
	maxRedirects = 10
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// busyAttempts are for a source that says it is busy, and not for how long. Their pauses add up to 81 s; npm's to 70 s.
	busyAttempts = 10
)

// Errors that callers tell apart.
var (
	ErrNotFound = errors.New("not found")
	ErrDenied   = errors.New("denied access")
	ErrRejected = errors.New("answered")
	ErrOffline  = errors.New("--offline forbids connections")
	// ErrUnchanged answers a request with Unless.
	ErrUnchanged = errors.New("not modified")
)

// A Client fetches from sources.
type Client struct {
	offline bool
	stall   time.Duration // how long a source may send nothing
	http    func() *http.Client
	// loginHint is the next step when access is denied.
	loginHint string
	notice    func(format string, args ...any)
	// busy holds, as keys, the hosts that the user has been told are busy.
	busy sync.Map
}

// New returns a client. It costs nothing until it is used.
func New(access Access, offline bool) *Client {
	const loginHint = "check the credentials for it in your own package manager configuration; a project's are not used"
	client := newClient(offline, loginHint, func() http.RoundTripper { return newAuthorizer(access) })
	client.notice = access.Notice
	return client
}

func newClient(offline bool, loginHint string, transport func() http.RoundTripper) *Client {
	return &Client{offline: offline, loginHint: loginHint, stall: time.Minute, http: sync.OnceValue(func() *http.Client {
		return &http.Client{
			Transport: transport(),
			CheckRedirect: func(next *http.Request, via []*http.Request) error {
				if len(via) >= maxRedirects {
					return badRedirect(via[0], "in a loop")
				}
				if via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
					return badRedirect(via[0], "from https to http")
				}
				next.Header.Del("Referer") // it would name the package to another host
				return nil
			},
		}
	})}
}

func badRedirect(first *http.Request, how string) error {
	return permanent{
		problem.Fail("%s redirects %s", first.URL.Host, how).Hint("check its address in your configuration, or tell whoever runs it"),
	}
}

// permanent marks a failure that another attempt would only repeat.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// A Request asks for at most Limit bytes.
type Request struct {
	URL   string
	Limit int64
	// FixedLimit says that no policy raises Limit.
	FixedLimit bool
	// Accept asks for a document of these types, compressed in transit. Anything else arrives byte for byte.
	Accept string
	// ByAddress says that a project chose the URL, not a source.
	ByAddress bool
	// Source, if set, is the source that gave the URL. Its login is good for every path on its own host.
	Source string
	// Once makes no second attempt.
	Once bool
	// Head asks only whether it exists. Reply, if set, is filled in before the body is passed on.
	Head  bool
	Reply *Reply
	// Unless is the reply with which the caller got the copy that it has.
	Unless *Reply
}

// JSON is what to accept of a source that has nothing else.
const JSON = "application/json"

// A Reply is what a source said beside the body.
type Reply struct {
	// URL is where the redirects ended.
	URL      *url.URL
	Modified time.Time
	ETag     string
	// Next is the address of the following page, if there is one.
	Next string
}

// Bytes returns a whole body.
func (c *Client) Bytes(ctx context.Context, request Request) (data []byte, err error) {
	err = c.Get(ctx, request, func(body io.Reader) (err error) {
		data, err = io.ReadAll(body)
		return err
	})
	return data, err
}

// Get passes the body to consume, anew for each attempt. An error of consume's own ends the attempts.
func (c *Client) Get(ctx context.Context, request Request, consume func(io.Reader) error) error {
	if file, direct := strings.CutPrefix(request.URL, Direct+"/"); direct {
		return c.direct(ctx, file, request.Limit, consume)
	}
	u, err := url.Parse(request.URL)
	if err != nil || u.Host == "" {
		return errors.New("its address is not a URL")
	}
	if c.offline {
		return offline(u.Host)
	}
	for attempt := 0; ; attempt++ {
		response, err := c.try(ctx, request, consume) //nolint:bodyclose // try has closed it; only its Retry-After is read
		var final permanent
		var untrusted *tls.CertificateVerificationError
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.As(err, &final):
			return final.error
		case request.Once:
			return err
		case errors.As(err, &untrusted):
			return problem.Fail("%s: %w", u.Host, err).Hint("name its CA in your package manager's configuration or in SSL_CERT_FILE")
		case attempt+1 >= attemptsAfter(response):
			return problem.Fail("%s failed %d times: %w", u.Host, attempt+1, err).
				Hint("a name has one source, so no other is tried; try again when it is back")
		}
		c.pause(ctx, u.Host, min(retryablehttp.DefaultBackoff(firstBackoff, maxBackoff, attempt, response), maxBackoff))
	}
}

func attemptsAfter(response *http.Response) int {
	if response != nil && response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") == "" {
		return busyAttempts
	}
	return attempts
}

// pause waits before the next attempt. The user hears once of each host that keeps them waiting.
func (c *Client) pause(ctx context.Context, host string, wait time.Duration) {
	if wait >= time.Second && c.notice != nil {
		if _, told := c.busy.LoadOrStore(host, true); !told {
			c.notice("%s is busy; waiting to try again", host)
		}
	}
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

func answered(code int) error { return fmt.Errorf("it answered %d %s", code, http.StatusText(code)) }

func denied(host string, code int, hint string) error {
	return problem.Fail("%s %w (%d)", host, ErrDenied, code).Hint("%s", hint)
}

// nextPage reads a Link header. Another host's page is no part of this source.
func nextPage(response *http.Response) string {
	target, relation, _ := strings.Cut(response.Header.Get("Link"), ">")
	next, err := response.Request.URL.Parse(strings.TrimPrefix(target, "<"))
	if err != nil || !strings.Contains(relation, "next") || next.Host != response.Request.URL.Host {
		return ""
	}
	return next.String()
}

func offline(place string) error {
	return problem.Fail("it must be fetched from %s, and %w", place, ErrOffline).Hint("run this once without --offline")
}

func (c *Client) try(ctx context.Context, request Request, consume func(io.Reader) error) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, requestKey{}, request))
	defer cancel(nil)
	watchdog := time.AfterFunc(c.stall, func() { cancel(fmt.Errorf("it sent nothing for %s", c.stall)) })
	defer watchdog.Stop()

	r, err := http.NewRequestWithContext(ctx, http.MethodGet, request.URL, nil)
	if err != nil {
		return nil, permanent{err}
	}
	r.Header.Set("User-Agent", "provgate")
	if request.Head {
		r.Method = http.MethodHead
	}
	if request.Accept != "" {
		r.Header.Set("Accept", request.Accept)
	} else {
		r.Header.Set("Accept-Encoding", "identity")
	}
	if had := request.Unless; had != nil && had.ETag != "" {
		r.Header.Set("If-None-Match", had.ETag)
	} else if had != nil && !had.Modified.IsZero() {
		r.Header.Set("If-Modified-Since", had.Modified.UTC().Format(http.TimeFormat))
	}
	response, err := c.http().Do(r)
	if err != nil {
		return nil, withoutSecrets(err)
	}
	defer response.Body.Close()

	fromMirror := mirrorFailure(response)
	switch code := response.StatusCode; {
	case errors.Is(fromMirror, ErrDenied):
		return response, permanent{fromMirror}
	case fromMirror != nil:
		return response, fromMirror
	case code == http.StatusNotModified && request.Unless != nil:
		return response, permanent{ErrUnchanged}
	case code == http.StatusNotFound || code == http.StatusGone:
		return response, permanent{fmt.Errorf("%s: %w", r.URL.Host, ErrNotFound)}
	case code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusProxyAuthRequired:
		return response, permanent{denied(r.URL.Host, code, c.loginHint)}
	case code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= http.StatusInternalServerError:
		return response, answered(code)
	case code != http.StatusOK:
		return response, permanent{fmt.Errorf("%s %w %d %s", r.URL.Host, ErrRejected, code, http.StatusText(code))}
	case response.ContentLength > request.Limit:
		return response, permanent{request.tooLarge(r.URL.Host)}
	}
	if request.Reply != nil {
		request.Reply.URL = response.Request.URL
		request.Reply.ETag = response.Header.Get("ETag")
		request.Reply.Next = nextPage(response)
		request.Reply.Modified, _ = http.ParseTime(response.Header.Get("Last-Modified")) // zero if it is not given
	}
	body := &watchedBody{body: response.Body, left: request.Limit, alive: func() { watchdog.Reset(c.stall) }}
	err = consume(body)
	switch {
	case body.left < 0:
		return response, permanent{request.tooLarge(r.URL.Host)}
	case body.err != nil:
		return response, body.err
	case err != nil:
		return response, permanent{err}
	}
	return response, nil
}

func (r Request) tooLarge(host string) error {
	if r.FixedLimit {
		return overLimit(host, r.Limit)
	}
	return tooLarge(host, r.Limit)
}

func overLimit(source string, limit int64) *problem.Error {
	return problem.Refuse("the reply of %s: it is over the limit of %d bytes", source, limit)
}

// tooLarge is overLimit for one that the policy sets.
func tooLarge(source string, limit int64) error {
	return overLimit(source, limit).Hint("the limits block of the policy can raise it")
}

// consumeAtMost passes on what a program has fetched from a source.
func consumeAtMost(limit int64, source string, content io.Reader, consume func(io.Reader) error) error {
	body := &watchedBody{body: content, left: limit, alive: func() {}}
	err := consume(body)
	if body.left < 0 {
		return tooLarge(source, limit)
	}
	return err
}

// A watchedBody remembers whether a failure was the source's.
type watchedBody struct {
	body  io.Reader
	left  int64
	alive func()
	err   error
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.alive()
	if b.left -= int64(n); b.left < 0 {
		return 0, errors.New("over the limit")
	}
	if err != nil && err != io.EOF {
		b.err = err
	}
	return n, err
}
