// Package mirror is the gate at an explicit URL, for sandboxes that provgate does not start.
//
// It is provgate serve, and [ClientConfig] points a tool at it. All that is served under one state of the trust
// repository is one shelf, which is replaced whole, so that no request sees half of a change.
package mirror

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/webhook"
	"github.com/provgate/provgate/manifest"
)

// Options are the arguments of provgate serve.
type Options struct {
	Listen string
	// URL is the mirror's address as clients see it. Without one, each request's own counts.
	URL       string
	All       bool
	Manifests []string
	// TokenFile lists the clients' tokens. Anonymous lets others in, for public packages.
	TokenFile string
	Anonymous bool
	// Cert and Key are PEM files.
	Cert, Key string
	// Store is where replicas share blobs.
	Store string
	// Admit lets the mirror approve what a client with that scope asks for.
	Admit bool
	// Queue is where it keeps the queue that it serves to its clients.
	Queue     string
	AccessLog io.Writer
	// AdmissionAudit has a cluster's objects admitted with warnings, where they would be denied.
	AdmissionAudit bool
}

const (
	pollEvery = time.Second
	// drainFor is how long requests may take to finish after the signal to stop.
	drainFor = 25 * time.Second
)

type server struct {
	Options
	session *session.Session
	keys    []string
	blobs   *blobs
	stats   *stats
	log     *accessLog
	board   board
	webhook *webhook.Webhook
	// stranger stands for every client without a token.
	stranger *holder
	// queueHandler is nil without Queue.
	queueHandler http.Handler

	// stocking is held from reading a state of the trust repository until its shelf is in place. It guards keys, session and these.
	stocking sync.Mutex
	ledger   *ledger
	// updated is when the team's repository was last asked for an admission's sake.
	updated time.Time

	proofs proofs
	desk   *desk

	shelf       atomic.Pointer[shelf]
	tokens      atomic.Pointer[tokens]
	certificate atomic.Pointer[tls.Certificate]
	stopping    atomic.Bool
	// missed is set by a refusal, which may mean that the project has other lockfiles by now.
	missed atomic.Bool
}

// Serve answers until ctx ends, and then finishes what it has begun.
func Serve(ctx context.Context, s *session.Session, o Options) (err error) {
	m := &server{Options: o, session: s, stats: &stats{counters: map[series]int64{}}, log: newAccessLog(o.AccessLog)}
	m.ledger = newLedger()
	m.blobs = &blobs{local: s.Store, stats: m.stats, known: map[manifest.Digest]*verified{}, inShared: map[manifest.Digest]bool{}}
	m.blobs.paging = o.Cert == ""
	m.webhook = webhook.New(s, o.AdmissionAudit)
	if o.Store != "" && !s.Offline {
		if m.blobs.shared, err = objects.Open(s.Project.Locate(o.Store)); err != nil {
			return err
		}
	}
	if o.Queue != "" {
		m.Queue = s.Project.Locate(o.Queue)
	}
	address, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return err
	}
	if !address.IP.IsLoopback() && o.TokenFile == "" && !o.Anonymous {
		return problem.Refuse("to listen on %s for anybody", o.Listen).
			Hint("give --token-file, or --anonymous to hand out public packages to all who can reach it")
	}
	m.stranger = stranger(o)
	m.Anonymous = o.Anonymous || o.TokenFile == ""
	if !o.All {
		if m.keys, err = admit.Selected(ctx, s, false, o.Manifests); err != nil && (!errors.Is(err, project.ErrNoLockfile) || m.needsProject()) {
			return err
		}
	}
	if err := errors.Join(m.readSecrets(), m.restock(s.Repo)); err != nil {
		return err
	}
	if o.Queue != "" {
		m.queueHandler = m.shelf.Load().queue.Handler(func(proposal, link []byte) (bool, error) {
			return admit.Vet(m.shelf.Load().repo, proposal, link)
		}, func(link []byte) []manifest.Digest {
			return admit.VetRebuild(m.shelf.Load().repo, link)
		})
	}
	if m.desk, err = newDesk(m); err != nil {
		return err
	}
	if o.Admit {
		m.desk.warnOfAdmitting()
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return err
	}
	defer listener.Close()
	scheme := "http"
	if o.Cert != "" {
		// HTTP/1.1 only, as in a sandbox: a refusal travels in the reason phrase.
		scheme = "https"
		listener = tls.NewListener(listener, &tls.Config{
			MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return m.certificate.Load(), nil },
		})
	} else {
		listener = plainListener{listener}
	}
	s.UI.Notice("serving %s at %s://%s", text.Count(m.shelf.Load().served, "manifest"), scheme, listener.Addr())
	return m.run(ctx, listener)
}

func (m *server) run(ctx context.Context, listener net.Listener) error {
	web := &http.Server{
		Handler: m, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ConnContext: withConn,
		ErrorLog:    log.New(io.Discard, "", 0), // a scanner's failed handshakes are no news
	}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	go m.watch(ctx)
	go m.desk.publishQueued(ctx)
	defer m.log.flush()
	for flush := time.Tick(200 * time.Millisecond); ; {
		select {
		case <-flush:
			m.log.flush()
		case err := <-failed:
			return err
		case <-ctx.Done():
			m.stopping.Store(true)
			drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainFor)
			defer cancel()
			err := web.Shutdown(drain)
			// A refusal takes over its connection, so Shutdown does not wait for it to be logged.
			for m.stats.inFlight.Load() > 0 && drain.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			return err
		}
	}
}

// watch takes in new approvals, revocations, tokens and certificates.
// A trust repository that fails its checks ends all deliveries until it passes again.
func (m *server) watch(ctx context.Context) {
	var reported string
	for tick := time.Tick(pollEvery); ctx.Err() == nil; <-tick {
		err := errors.Join(m.renew((*trust.Repository).Refresh), m.readSecrets())
		if err == nil {
			reported = ""
		} else if err.Error() != reported {
			m.session.UI.Notice("error: %v", err)
			reported = err.Error()
		}
	}
}

// renew moves the mirror to the state that next returns, which must be no older than the one that it is handed.
func (m *server) renew(next func(*trust.Repository) (*trust.Repository, error)) error {
	m.stocking.Lock()
	defer m.stocking.Unlock()
	current := m.shelf.Load()
	repo, err := next(current.repo)
	if err == nil && (m.reselect(repo, repo != current.repo) || repo != current.repo || current.broken != nil) {
		err = m.restock(repo)
	}
	if err != nil {
		m.shelf.Store(&shelf{repo: current.repo, broken: err})
	}
	return err
}

// needsProject reports whether there would be nothing to serve without a lockfile.
func (m *server) needsProject() bool {
	return len(m.session.Policy.Images) == 0 && !m.Admit && m.queueLocation(m.session.Policy) == ""
}

// reselect reports whether the project now has other manifests. While one of its lockfiles is not approved, the last selection stands.
func (m *server) reselect(repo *trust.Repository, changed bool) bool {
	if missed := m.missed.Swap(false); m.All || len(m.Manifests) > 0 || (!changed && !missed) {
		return false
	}
	// Covering a lockfile may fetch its packages, which would hold up revocations.
	offline := *m.session
	offline.Offline = true
	if offline.Adopt(repo, nil) != nil {
		return false
	}
	keys, err := admit.Selected(context.Background(), &offline, false, nil)
	if err != nil || slices.Equal(keys, m.keys) {
		return false
	}
	m.keys = keys
	return true
}

// readSecrets leaves the last good ones in place if it fails: a file may be half replaced.
func (m *server) readSecrets() error {
	known, err := readTokens(m.TokenFile)
	if err != nil {
		return err
	}
	if before := m.tokens.Load(); before != nil {
		known.carryOver(*before)
	}
	m.tokens.Store(&known)
	if m.Cert == "" {
		return nil
	}
	certificate, err := tls.LoadX509KeyPair(m.Cert, m.Key)
	if err == nil {
		m.certificate.Store(&certificate)
	}
	return err
}
