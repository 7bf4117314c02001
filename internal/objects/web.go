package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/aws/smithy-go/aws-http-auth/credentials"
	"github.com/aws/smithy-go/aws-http-auth/sigv4"
	v4 "github.com/aws/smithy-go/aws-http-auth/v4"

	"github.com/provgate/provgate/internal/problem"
)

const (
	attempts = 3
	patience = 10 * time.Second // for a connection, and for each answer or piece of one
)

var client = sync.OnceValue(func() *http.Client {
	return &http.Client{CheckRedirect: redirect, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: patience / 2}).DialContext,
		TLSHandshakeTimeout: patience, ResponseHeaderTimeout: patience, MaxIdleConnsPerHost: 64, DisableCompression: true,
	}}
})

// redirect follows only a read, since a write would go on as one and seem to succeed. Credentials stay with their host.
func redirect(next *http.Request, via []*http.Request) error {
	const most = 10
	if via[0].Method != http.MethodGet || len(via) >= most {
		return http.ErrUseLastResponse
	}
	if next.URL.Host != via[0].URL.Host || next.URL.Scheme != via[0].URL.Scheme {
		next.Header.Del("Authorization")
		next.Header.Del("X-Amz-Security-Token")
	}
	return nil
}

// A web is a web server or, with sign, a bucket.
type web struct {
	base *url.URL
	sign func(*http.Request) error
}

// newBucket reads the variables that AWS's own tools do. Without a key, requests are anonymous.
func newBucket(location *url.URL) (Store, error) {
	region := cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1")
	base, err := url.Parse(cmp.Or(location.Query().Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"),
		"https://s3."+region+".amazonaws.com"))
	if err != nil || base.Host == "" {
		return nil, problem.Fail("the S3 endpoint is no URL")
	}
	key := credentials.Credentials{
		AccessKeyID: os.Getenv("AWS_ACCESS_KEY_ID"), SecretAccessKey: os.Getenv("AWS_SECRET_ACCESS_KEY"),
		SessionToken: os.Getenv("AWS_SESSION_TOKEN"),
	}
	// Whatever is read is verified, so a body need not be signed.
	signer := sigv4.New(func(o *v4.SignerOptions) {
		o.DisableImplicitPayloadHashing = true
		o.DisableDoublePathEscape = true
		o.AddPayloadHashHeader = true
	})
	base.Path = "/" + location.Host + location.Path
	return &web{base: base, sign: func(r *http.Request) error {
		if key.AccessKeyID == "" {
			return nil
		}
		return signer.SignRequest(&sigv4.SignRequestInput{Request: r, Credentials: key, Service: "s3", Region: region})
	}}, nil
}

func (w *web) Get(ctx context.Context, name string) (io.ReadCloser, Tag, error) {
	ctx, cancel := context.WithCancel(ctx)
	response, err := w.send(ctx, http.MethodGet, name, nil, Any) //nolint:bodyclose // the caller closes it
	if err != nil {
		cancel()
		return nil, "", err
	}
	return &watched{response.Body, time.AfterFunc(patience, cancel), cancel}, Tag(response.Header.Get("ETag")), nil
}

// watched ends a download that stalls.
type watched struct {
	io.ReadCloser
	watchdog *time.Timer
	cancel   func()
}

func (w *watched) Read(p []byte) (int, error) {
	w.watchdog.Reset(patience)
	return w.ReadCloser.Read(p)
}

func (w *watched) Close() error {
	defer w.cancel()
	w.watchdog.Stop()
	return w.ReadCloser.Close()
}

func (w *web) Put(ctx context.Context, name string, content *io.SectionReader, expected Tag) error {
	if w.sign == nil {
		return ErrReadOnly
	}
	response, err := w.send(ctx, http.MethodPut, name, content, expected)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (w *web) send(ctx context.Context, method, name string, content *io.SectionReader, expected Tag) (response *http.Response, err error) {
	for attempt := range attempts {
		time.Sleep(time.Duration(attempt) * 100 * time.Millisecond)
		var again bool
		if response, again, err = w.try(ctx, method, name, content, expected); !again || ctx.Err() != nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s at %s: %w", name, w.base.Host, err)
	}
	return response, nil
}

func (w *web) try(
	ctx context.Context, method, name string, content *io.SectionReader, expected Tag,
) (_ *http.Response, again bool, err error) {
	r, err := http.NewRequestWithContext(ctx, method, w.base.JoinPath(name).String(), nil)
	if err != nil {
		return nil, false, err
	}
	if content != nil && content.Size() > 0 {
		r.Body = io.NopCloser(io.NewSectionReader(content, 0, content.Size()))
		r.ContentLength = content.Size()
	}
	if expected == Absent {
		r.Header.Set("If-None-Match", "*")
	} else if expected != Any {
		r.Header.Set("If-Match", string(expected))
	}
	if w.sign != nil {
		if err := w.sign(r); err != nil {
			return nil, false, err
		}
	}
	response, err := client().Do(r)
	if failure := (*url.Error)(nil); errors.As(err, &failure) {
		return nil, !failure.Timeout(), failure.Err
	}
	if response.StatusCode == http.StatusOK || (method == http.MethodDelete && response.StatusCode == http.StatusNoContent) {
		return response, false, nil
	}
	_ = response.Body.Close()
	switch code := response.StatusCode; code {
	case http.StatusNotFound:
		return nil, false, fs.ErrNotExist
	case http.StatusPreconditionFailed, http.StatusConflict:
		return nil, false, ErrConflict
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, false, ErrDenied
	case http.StatusRequestEntityTooLarge:
		return nil, false, ErrNoRoom
	default:
		again = code >= http.StatusInternalServerError || code == http.StatusTooManyRequests
		return nil, again, fmt.Errorf("it answered %d %s", code, http.StatusText(code))
	}
}
