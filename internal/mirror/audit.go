package mirror

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// The limits on an audit. A project of 10,000 packages sends about 3 MiB as a tree.
const (
	maxAuditBody     = 8 << 20
	maxAuditReleases = 50_000
	maxAuditFindings = 20_000
	// auditPatience is how long a client waits for the feed's first download. Installers ask for an audit too.
	auditPatience = 5 * time.Second
)

var errAuditTooLarge = fmt.Errorf("the limits are %d bytes, %d packages and %d findings", maxAuditBody, maxAuditReleases, maxAuditFindings)

// auditing lets only a few audits at a time be decoded, which takes many times their size in memory.
var auditing = make(chan struct{}, 2)

// awaitingAudit bounds those that are arriving or waiting too, each of which holds the bytes that its client has sent.
var awaitingAudit = make(chan struct{}, 16)

var errAuditsBusy = errors.New("the mirror has too many audits in hand; try again")

// audit answers a client's question about advisories from the policy's feed, and reports whether the request was one.
// No name in it leaves the mirror.
func (m *server) audit(e *exchange, r *http.Request, path string, signed *policy.Policy) bool {
	auditAt := e.section.Ecosystem.Traits().Mirror.Audit
	if auditAt == nil || r.Method != http.MethodPost || auditAt(path) == nil {
		return false
	}
	reply, status, err := m.answerAudit(e, r, auditAt(path), signed)
	if err != nil {
		_, _ = io.Copy(io.Discard, io.LimitReader(r.Body, maxAuditBody)) // a client that is cut off while it sends reads no answer
		e.refusal = err
		reply, _ = json.Marshal(map[string]string{"error": "provgate: nothing was checked: " + text.Line(err.Error())}) // plain values
	}
	e.Header().Set("Content-Type", ecosystem.ErrorJSON)
	e.WriteHeader(status)
	_, _ = e.Write(reply) // the client has gone
	return true
}

// answerAudit says 424 where it has no feed: an empty answer would read as "no vulnerabilities", and clients retry a 503 for a minute.
func (m *server) answerAudit(
	e *exchange, r *http.Request, read ecosystem.ReadAudit, signed *policy.Policy,
) (reply []byte, status int, err error) {
	index, err := awaitIndex(r.Context(), session.FeedOf(m.session, signed))
	if err != nil {
		return nil, http.StatusFailedDependency, err
	}
	body, leave, err := enterAudit(r)
	if err != nil {
		return nil, statusOfBadAudit(err), err
	}
	defer leave()
	audit, err := read(body)
	if err != nil {
		return nil, statusOfBadAudit(err), err
	}
	screen := approve.Screen{Index: index, Policy: signed, Config: e.section.config}
	if err := e.section.advise(audit.Releases, screen, e.client != ""); errors.Is(err, errAuditTooLarge) {
		return nil, statusOfBadAudit(err), err
	} else if err != nil {
		m.session.UI.Notice("error: %v", err)
		return nil, http.StatusFailedDependency, errFeedUnreadable
	}
	if reply, err = audit.Reply(); err != nil {
		return nil, http.StatusInternalServerError, err
	}
	return reply, http.StatusOK, nil
}

func statusOfBadAudit(err error) int {
	if errors.Is(err, errAuditTooLarge) {
		return http.StatusRequestEntityTooLarge
	}
	if errors.Is(err, errAuditsBusy) {
		return http.StatusTooManyRequests
	}
	return http.StatusBadRequest
}

// enterAudit returns a request's body once it is its turn, which lasts until leave is called.
// A slow client holds no turn, and nothing is unpacked without one.
func enterAudit(r *http.Request) (body []byte, leave func(), err error) {
	select {
	case awaitingAudit <- struct{}{}:
		defer func() { <-awaitingAudit }()
	default:
		return nil, nil, errAuditsBusy
	}
	if body, err = readAuditBody(r.Body); err != nil {
		return nil, nil, err
	}
	select {
	case auditing <- struct{}{}:
	case <-r.Context().Done():
		return nil, nil, r.Context().Err()
	}
	leave = func() { <-auditing }
	if strings.EqualFold(r.Header.Get("Content-Encoding"), "gzip") {
		if body, err = inflate(body); err != nil {
			leave()
			return nil, nil, err
		}
	}
	return body, leave, nil
}

func inflate(packed []byte) ([]byte, error) {
	content, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return readAuditBody(content)
}

func readAuditBody(content io.Reader) (body []byte, err error) {
	if body, err = io.ReadAll(io.LimitReader(content, maxAuditBody+1)); len(body) > maxAuditBody {
		return nil, errAuditTooLarge
	}
	return body, err
}

// errFeedUnreadable does not say where the feed lies, which a client with no token has no need to know.
var errFeedUnreadable = errors.New("the mirror cannot read its feed of advisories; provgate audit says why")

// awaitIndex lets a download go on when its client has stopped waiting.
func awaitIndex(ctx context.Context, feed *osv.Feed) (*osv.Index, error) {
	if feed == nil {
		return nil, errors.New("the mirror's policy names no feed of advisories")
	}
	ready := make(chan *osv.Index, 1)
	go func() {
		index, _ := feed.Index(context.WithoutCancel(ctx)) // nil tells of the failure
		ready <- index
	}()
	select {
	case index := <-ready:
		if index == nil {
			return nil, errFeedUnreadable
		}
		return index, nil
	case <-time.After(auditPatience):
		return nil, errors.New("the mirror is still fetching its feed of advisories; try again in a few minutes")
	}
}

// advise gives each release its advisories. A private name is taken for the private package only if the client could have got that,
// so that the answer does not tell a stranger which names are private.
func (s *section) advise(releases []*ecosystem.Audited, screen approve.Screen, hasToken bool) (err error) {
	if len(releases) > maxAuditReleases {
		return errAuditTooLarge
	}
	eco := s.Ecosystem.Name()
	findings := 0
	for _, release := range releases {
		pkg := manifest.Package{PURL: ecosystem.PURL(eco, release.Name, release.Version), Name: release.Name, Source: s.config.Public}
		if hasToken {
			pkg.Source = cmp.Or(screen.PrivateSource(eco, release.Name), pkg.Source)
		}
		if release.Advisories, err = screen.Advisories(pkg); err != nil {
			return err
		}
		if findings += len(release.Advisories); findings > maxAuditFindings {
			return errAuditTooLarge
		}
	}
	return nil
}
