package job

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/home"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A supply is where a job's gate gets the packages that its Spec lets it hand out.
type supply struct {
	spec    *Spec
	session *session.Session
	kept    *home.Home

	mu sync.Mutex
	// current is the trust repository as it was at the last request.
	current   *trust.Repository
	downloads []string
	// approved are those of the Spec until they are replaced, and catalogs what has been made of them.
	approved []session.Approval
	catalogs *ecosystem.Memo[gate.Catalog]
}

func (u *supply) approvals() []session.Approval {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.approved
}

// replace makes the gate serve other approvals from the next request on.
func (u *supply) replace(approvals []session.Approval) error {
	// The home may keep a copy of a package, and must be dropped if that is revoked.
	for i := 0; u.kept != nil && i < len(approvals); i++ {
		if err := u.kept.Use(approvals[i].Manifest); err != nil {
			return err
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.approved = approvals
	u.catalogs = &ecosystem.Memo[gate.Catalog]{}
	return nil
}

func (u *supply) currentCatalog(eco ecosystem.Ecosystem) (gate.Catalog, error) {
	u.mu.Lock()
	catalogs := u.catalogs
	approved := u.approved
	u.mu.Unlock()
	return catalogs.Do(eco.Name(), func() (gate.Catalog, error) { return u.catalog(eco, approvalsOf(approved, eco)) })
}

func approvalsOf(approvals []session.Approval, eco ecosystem.Ecosystem) []session.Approval {
	return slices.DeleteFunc(slices.Clone(approvals), func(a session.Approval) bool { return a.Ecosystem != eco })
}

// registry tells the gate of an ecosystem's sources even where it serves nothing, so that no grant opens their hosts.
func (u *supply) registry(eco ecosystem.Ecosystem, dir string) (registry gate.Service, err error) {
	s := u.session
	config, err := s.Sources.Config(eco, dir)
	if err != nil {
		return registry, err
	}
	// The public registry counts even where a mirror replaces it, or a grant could open it.
	registry = gate.Service{Ecosystem: eco, Sources: config.Bases(), Mirrored: config.User[ecosystem.EveryName] != config.Public}
	for _, source := range s.Policy.SourcesOf(eco.Name()) {
		registry.Mirrored = registry.Mirrored || slices.Contains(source.Owns, ecosystem.EveryName)
		registry.Sources = append(registry.Sources, source.URL)
	}
	for _, a := range approvalsOf(u.spec.Gate.Approved, eco) {
		registry.Origins = append(registry.Origins, a.Manifest.Summary().Origins...)
	}
	registry.Catalog = func() (gate.Catalog, error) { return u.currentCatalog(eco) }
	remote := sync.OnceValue(func() ecosystem.Registry {
		client := upstream.New(config.Access, s.Offline)
		return eco.Registry(ecosystem.Remote{Client: client, Config: config, Policy: s.Policy, Cache: s.Dirs.Indexes(eco.Name())})
	})
	registry.Relay = func(ctx context.Context, ask ecosystem.Ask) (*os.File, error) {
		if u.spec.Gate.Serves == NoPackages {
			return nil, u.withheld()
		}
		return remote().(ecosystem.Relay).Relay(ctx, ask) // only a Relay's ecosystem routes here
	}
	return registry, nil
}

// withheld is the answer of a gate that serves nothing. The user's approved packages and images may be private.
func (u *supply) withheld() error {
	rule, _ := u.spec.grantor()
	return problem.Refuse("a download by %s: a plugin has its snapshot, and gets no other package or image", rule).
		Hint("use a release that declares all that it needs")
}

func (u *supply) catalog(eco ecosystem.Ecosystem, approvals []session.Approval) (gate.Catalog, error) {
	switch u.spec.Gate.Serves {
	case NoPackages:
		return gate.Refusing{Reason: u.withheld()}, nil
	case UsersPackages:
		implicit, refusal := u.session.Implicit(eco)
		// It must not close the gate to the other ecosystems.
		if refusal != nil {
			return gate.Refusing{Reason: refusal}, nil //nolint:nilerr // each request gets it
		}
		approvals = append(approvals, implicit...)
	}
	var served []gate.Stock
	for _, a := range approvals {
		fetcher, err := u.session.Sources.Packages(eco, a.Dir)
		if err != nil {
			return nil, err
		}
		served = append(served, serve(a.Manifest, fetcher))
	}
	approved, err := gate.NewApproved(eco, served, u.mayHandOut)
	if recorder := u.spec.Gate.Recorded[eco]; err == nil && recorder != nil {
		recorder.Catalog = approved
		return recorder, nil
	}
	return approved, err
}

func serve(approval *manifest.Verified, fetcher *fetch.Fetcher) gate.Stock {
	return gate.Stock{Manifest: approval,
		Open: func(ctx context.Context, m *manifest.Verified, p manifest.Package) (io.ReadSeekCloser, error) {
			return fetcher.Open(ctx, m, p)
		}}
}

// images returns those that the gate serves, and why it withholds the others.
func (u *supply) images() (*gate.Images, error) {
	repo := u.session.Repo
	if u.spec.Gate.Serves == NoPackages {
		return gate.NewImages(nil, nil, u.mayHandOut)
	}
	keys, err := session.ImageKeys(repo)
	if err != nil {
		return nil, err
	}
	var served []gate.Stock
	withdrawn := map[string]error{}
	for _, key := range keys {
		if verified, refusal := repo.Manifest(key); refusal == nil && u.spec.Gate.Serves == UsersPackages {
			served = append(served, serve(verified, u.session.Sources.Images()))
		} else if was, err := repo.Approved(key); err == nil {
			withdrawn[was.Name] = refusal
		}
	}
	return gate.NewImages(served, withdrawn, u.mayHandOut)
}

// mayHandOut judges a package by the trust repository as it is now, so that a revocation reaches a gate that is running.
func (u *supply) mayHandOut(m *manifest.Verified, p manifest.Package) error {
	// Without the supervisor, an installer would run every install script.
	if u.spec.Untraced {
		why := "--untraced"
		if u.spec.Runsc != nil {
			why = policy.RuntimeRunsc
		}
		return problem.Refuse("%s: the gate hands out no packages under %s", p, why).Hint("they are mounted already; to install, run without it")
	}
	if err := u.stillAccepted(m, p); err != nil || u.kept == nil {
		return err
	}
	// Which images and apt packages a run uses is not known any earlier.
	return u.kept.Use(m)
}

func (u *supply) stillAccepted(m *manifest.Verified, p manifest.Package) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	refreshed, err := u.current.Refresh()
	if err != nil {
		return err
	}
	u.current = refreshed
	if refreshed == u.session.Repo {
		return nil
	}
	if err := refreshed.Check(p); err != nil {
		return err
	}
	_, err = refreshed.Manifest(m.Summary().Key)
	return err
}

// download serves an install script what has been approved for its address.
func (u *supply) download(ctx context.Context, address string) (string, *os.File, error) {
	verified, pinned, err := u.session.Download(address)
	switch {
	case errors.Is(err, trust.ErrNotFound) && u.spec.Gate.Downloads:
		err = problem.Refuse("the download of %s: it is not pinned", address).
			Hint("to pin it: %s", problem.Command("approve", "--download", address))
	case errors.Is(err, trust.ErrNotFound):
		err = upstream.ErrNotFound
	case err == nil:
		err = u.mayHandOut(verified, pinned)
	}
	if err != nil {
		return "", nil, err
	}
	blob, err := u.session.Sources.Downloads().Open(ctx, verified, pinned)
	if err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.downloads = append(u.downloads, string(pinned.Digest)+" "+address+"\n")
	}
	return pinned.PURL, blob, err
}

func (u *supply) downloaded() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(u.downloads)))
}
