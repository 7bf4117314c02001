package gate

import (
	"context"
	"errors"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// A Catalog is the packages that a gate may hand out.
type Catalog interface {
	// Sources returns the base URLs of the registries that they come from.
	Sources() []string
	// At returns the artifact that is pinned at a URL.
	At(address string) (ecosystem.Ask, bool)
	Index(ctx context.Context, ask ecosystem.Ask) (ecosystem.Document, error)
	Artifact(ctx context.Context, ask ecosystem.Ask) (purl string, blob io.ReadSeekCloser, err error)
}

// A Stock is a verified manifest with the means to fetch what the store lacks of it.
type Stock struct {
	Manifest *manifest.Verified
	Open     func(context.Context, *manifest.Verified, manifest.Package) (io.ReadSeekCloser, error)
}

// Approved is the catalog of verified manifests.
type Approved struct {
	byName    map[string][]*approvedPackage
	byAddress map[string]*approvedPackage
	sources   []string
	traits    *ecosystem.Traits
	index     func() (ecosystem.Indexer, error)
	check     func(*manifest.Verified, manifest.Package) error
}

type approvedPackage struct {
	manifest.Package
	Stock
}

// NewApproved indexes the manifests of one ecosystem. check is asked again at
// each request, so that a revocation reaches a gate that is already running.
func NewApproved(eco ecosystem.Ecosystem, approvals []Stock, check func(*manifest.Verified, manifest.Package) error) (*Approved, error) {
	a := newApproved(eco, check)
	var plans [][]byte
	for _, approval := range approvals {
		packages, packagesErr := approval.Manifest.Packages()
		plan, planErr := approval.Manifest.Plan()
		if err := errors.Join(packagesErr, planErr); err != nil {
			return nil, err
		}
		plans = append(plans, plan)
		for _, p := range packages {
			a.add(p, approval)
		}
	}
	a.index = sync.OnceValues(func() (ecosystem.Indexer, error) { return eco.Index(plans) })
	return a, nil
}

func newApproved(eco ecosystem.Ecosystem, check func(*manifest.Verified, manifest.Package) error) *Approved {
	return &Approved{byName: map[string][]*approvedPackage{}, byAddress: map[string]*approvedPackage{}, check: check, traits: eco.Traits()}
}

func (a *Approved) add(p manifest.Package, approval Stock) {
	approved := &approvedPackage{p, approval}
	for _, address := range append([]string{p.URL}, p.Aliases...) {
		if address != "" { // which is the address of every request by name
			a.byAddress[Plain(address)] = approved
		}
	}
	if p.Source == "" || slices.ContainsFunc(a.byName[p.Name], func(other *approvedPackage) bool { return other.PURL == p.PURL }) {
		return
	}
	a.byName[p.Name] = append(a.byName[p.Name], approved)
	if !slices.Contains(a.sources, p.Source) {
		a.sources = append(a.sources, p.Source)
	}
}

// Sources implements Catalog.
func (a *Approved) Sources() []string { return a.sources }

// Plain spells a URL one way, since clients differ in what they escape.
func Plain(address string) string {
	address, _, _ = strings.Cut(address, "#")
	if unescaped, err := url.PathUnescape(address); err == nil {
		return unescaped
	}
	return address
}

// At implements Catalog.
func (a *Approved) At(address string) (ecosystem.Ask, bool) {
	p, pinned := a.byAddress[address]
	if !pinned {
		return ecosystem.Ask{}, false
	}
	return ecosystem.Ask{Kind: ecosystem.Artifact, Name: p.Name, Version: p.Version, File: p.File, Address: address}, true
}

// Index lists the approved versions of a name, and no others.
func (a *Approved) Index(_ context.Context, ask ecosystem.Ask) (ecosystem.Document, error) {
	index, err := a.index()
	if err != nil {
		return ecosystem.Document{}, err
	}
	var approved []manifest.Package
	for _, p := range a.byName[ask.Name] {
		approved = append(approved, p.Package)
	}
	document, err := index(ask, approved)
	if errors.Is(err, ecosystem.ErrUnknownName) {
		err = unapproved(ask)
	}
	return document, err
}

// Artifact opens approved bytes.
func (a *Approved) Artifact(ctx context.Context, ask ecosystem.Ask) (string, io.ReadSeekCloser, error) {
	p, found := a.byAddress[ask.Address]
	anyVersion := slices.Contains(a.traits.Respelled, path.Ext(ask.File))
	for _, candidate := range a.byName[ask.Name] {
		if !found && candidate.File == ask.File && (candidate.Version == ask.Version || anyVersion) {
			p = candidate
			found = true
		}
	}
	if !found && a.traits.Recorded {
		if _, err := a.Index(ctx, ask); errors.Is(err, upstream.ErrNotFound) {
			return "", nil, ErrAbsent
		}
	}
	if !found {
		return "", nil, unapproved(ask)
	}
	if err := a.check(p.Manifest, p.Package); err != nil {
		return "", nil, err
	}
	blob, err := p.Open(ctx, p.Manifest, p.Package)
	return p.PURL, blob, err
}

// Refusing is the catalog of a manifest that can no longer be used.
type Refusing struct{ Reason error }

// Sources implements Catalog.
func (Refusing) Sources() []string { return nil }

// At implements Catalog.
func (Refusing) At(string) (ecosystem.Ask, bool) { return ecosystem.Ask{}, false }

// Index implements Catalog.
func (r Refusing) Index(context.Context, ecosystem.Ask) (ecosystem.Document, error) {
	return ecosystem.Document{}, r.Reason
}

// Artifact implements Catalog.
func (r Refusing) Artifact(context.Context, ecosystem.Ask) (string, io.ReadSeekCloser, error) {
	return "", nil, r.Reason
}

// ErrUnavailable is the answer of a catalog whose clients should try again.
var ErrUnavailable = errors.New("it is approved, but cannot be fetched now")

// ErrAbsent is a catalog's answer for an artifact that does not exist, where clients probe for such.
var ErrAbsent = errors.New("there is no such file")

var errUnapproved = errors.New("no approved manifest pins it")

func unapproved(ask ecosystem.Ask) error { return problem.Refuse("%s: %w", ask, errUnapproved) }
