package mirror

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/objects"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

const (
	// shiftLength is how long what a source has listed, and the time by which ages are judged, are taken as current.
	shiftLength = time.Minute
	// maxChecks is how many artifacts are checked at a time.
	maxChecks = 32
)

// A desk takes the requests for what is not on the shelf.
type desk struct {
	server *server
	// template is the session from which each shift's is made. It never changes.
	template *session.Session
	// notes holds leases and first-seen times. It is the replicas' store, or else a folder of this mirror's own.
	notes   objects.Store
	batch   batch
	checks  chan struct{}
	flights singleflight.Group
	// outOfReach holds when a source of each ecosystem last failed a telling.
	outOfReach sync.Map
	// fileHosts holds each fileHost that a source's index has shown.
	fileHosts sync.Map

	mu    sync.Mutex
	shift *shift
}

// A shift is the approval checks under one state of the rules. Making them reads all that was ever approved, so requests share them.
type shift struct {
	session  *session.Session
	powers   trust.Powers
	basis    string
	began    time.Time
	checkers ecosystem.Memo[*approve.Checker]
	offers   offers
}

// unattended is the UI of checks that nobody watches. It agrees to nothing.
type unattended struct{ session.UI }

func (unattended) Progress(string) (func(done, total int), func()) {
	return func(int, int) {}, func() {}
}
func (unattended) ShowAddresses(string, []string) {}
func (unattended) Interactive() bool              { return false }

func newDesk(m *server) (_ *desk, err error) {
	d := &desk{server: m, notes: m.blobs.shared, checks: make(chan struct{}, maxChecks), batch: batch{server: m}}
	d.template = m.session.In(m.session.Project.Root, m.session.Project.Dir)
	d.template.UI = unattended{m.session.UI}
	d.template.Queue = m.Queue
	if d.notes == nil || !objects.Writable(d.notes) {
		d.notes, err = objects.Open(m.session.Dirs.History())
	}
	return d, err
}

// sessionAt returns a session of its caller's own.
func (d *desk) sessionAt(repo *trust.Repository, err error) (*session.Session, error) {
	s := d.template.In(d.template.Project.Root, d.template.Project.Dir)
	return s, s.Adopt(repo, err)
}

// shiftFor begins another shift when the rules or a project's approvals change, and when the last is old.
func (d *desk) shiftFor(current *shelf) (*shift, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.shift != nil && d.shift.basis == current.basis && time.Since(d.shift.began) < shiftLength {
		return d.shift, nil
	}
	// A repository judges ages as of when it was opened, and the shelf's may be days old.
	s, err := d.sessionAt(trust.OpenWith(d.template.Dirs.TrustInUse(), d.template.Trust))
	if err != nil {
		return nil, err
	}
	d.shift = &shift{session: s, powers: trust.PowersOf(s.Repo), basis: current.basis, began: time.Now()}
	return d.shift, nil
}

func (d *desk) checkerOf(sh *shift, eco ecosystem.Ecosystem) (*approve.Checker, error) {
	return sh.checkers.Do(eco.Name(), func() (*approve.Checker, error) {
		checker, err := admit.MirrorChecker(sh.session, eco, d.server.Admit)
		if err == nil && sh.powers.Signs {
			checker.FirstSeen = func(digest manifest.Digest, here time.Time) time.Time {
				return d.firstSeen(sh.session.Repo, digest, here)
			}
		}
		return checker, err
	})
}

// catalogFor returns what answers a request. For a client that may not ask it is the shelf alone, which asks no source for a name.
func (d *desk) catalogFor(e *exchange, current *shelf) gate.Catalog {
	approved := unavailable{e.section.catalog, e}
	takesRequests := e.section.Ecosystem.Traits().Stocking.Widen != nil
	mayAdmit := d.server.Admit && e.may(scopeAdmit)
	if !takesRequests || !e.may(scopeAsk) {
		return approved
	}
	v := &visit{Catalog: approved, desk: d, exchange: e, shelf: current, mayAdmit: mayAdmit}
	if !mayAdmit && current.queue == nil {
		return telling{approved, v}
	}
	return v
}

// A visit is the catalog for one request of a client that may ask.
type visit struct {
	gate.Catalog // what is approved
	desk         *desk
	exchange     *exchange
	shelf        *shelf
	mayAdmit     bool

	// begin sets these.
	shift   *shift
	checker *approve.Checker
	source  approve.Owner
}

// begin finds the one source of a name, and contacts nobody.
func (v *visit) begin(name string) (err error) {
	if v.shift, err = v.desk.shiftFor(v.shelf); err != nil {
		return err
	}
	if v.checker, err = v.desk.checkerOf(v.shift, v.exchange.section.Ecosystem); err != nil {
		return err
	}
	if v.source, err = approve.OwnerOf(v.checker, name); err != nil {
		return err
	}
	e := v.exchange
	if e.proxied != "" && !v.isAtSource(e.proxied) {
		return errOtherHost
	}
	e.private = e.private || e.section.isPrivate(manifest.Package{Source: v.source.URL})
	if e.private && e.client == "" {
		return errTakesToken
	}
	// The answer depends on the client's scope.
	e.Header().Set("Cache-Control", "private")
	return nil
}

// signs reports whether the mirror may put its signature to a purl for this client.
func (v *visit) signs(purl string) bool {
	return v.mayAdmit && v.shift.powers.Signs && v.shelf.policy.Approval.Admits(purl)
}

// admits reports whether that signature is all that it takes.
func (v *visit) admits(purl string) bool {
	return v.signs(purl) && v.shift.powers.Publishes && v.shift.powers.Missing == 0
}

// An unchecked is a failure that says nothing against the package, so the client should try again.
type unchecked struct{ error }

func (u unchecked) Is(target error) bool { return target == gate.ErrUnavailable }

// awaited returns the result of a flight, which goes on if the client leaves.
func awaited[T any](ctx context.Context, flight <-chan singleflight.Result) (value T, err error) {
	select {
	case result := <-flight:
		value, _ = result.Val.(T) // it is nil after an error
		return value, result.Err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// catchUp takes in what others have published before now. If the team's repository is out of reach, the shelf stays as it is.
func (d *desk) catchUp() error {
	asked := time.Now()
	return d.server.renew(func(repo *trust.Repository) (*trust.Repository, error) {
		if d.server.updated.After(asked) {
			return repo.Refresh()
		}
		d.server.updated = time.Now()
		if _, err := repo.Update(); err != nil && !errors.Is(err, trust.ErrUnreachable) {
			return nil, err
		}
		return repo.Refresh()
	})
}
