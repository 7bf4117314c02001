package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

// relayFor is how long a relayed index is taken as current.
const relayFor = time.Minute

// A shelf is all that is served under one state of the trust repository. It never changes.
type shelf struct {
	repo *trust.Repository
	// broken says why nothing is served.
	broken    error
	sections  map[string]*section // by ecosystem
	gallery   gallery
	manifests []shelved
	// served counts the manifests that are not refused.
	served int
}

type shelved struct {
	manifest.Summary
	Packages []manifest.Package
	Refusal  error
}

// A section is one ecosystem's part of a shelf.
type section struct {
	gate.Service
	catalog   gate.Catalog
	config    *ecosystem.Config
	usual     string
	fetcher   *fetch.Fetcher
	approvals []gate.Stock
	// private holds the names that take a token, and withdrawn why a manifest that has a name is refused.
	private   map[string]bool
	withdrawn map[string]error
	// secretive holds the names for which that reason may speak of a private package.
	secretive map[string]bool
}

func (m *server) restock(repo *trust.Repository) error {
	signed, err := policy.Parse("sandbox.hcl", repo.Policy())
	if err != nil {
		return err
	}
	next := &shelf{repo: repo, sections: map[string]*section{}}
	for _, eco := range all.Ecosystems {
		if next.sections[eco.Name()], err = m.newSection(eco, signed); err != nil {
			return err
		}
	}
	next.gallery = gallery{fetcher: m.session.Sources.Images(), withdrawn: map[string]error{}, private: map[string]func() bool{}}
	next.gallery.fetcher.Limits = signed.Limits
	keys := m.keys
	if m.All {
		listed, err := repo.Keys()
		keys = slices.Sorted(maps.Keys(listed))
		if err != nil {
			return err
		}
	} else if len(m.Manifests) == 0 && len(signed.Images) > 0 { // images belong to no project
		images, err := session.ImageKeys(repo)
		keys = slices.Concat(keys, images)
		if err != nil {
			return err
		}
	}
	for _, key := range keys {
		if err := next.add(key, m.blobs); err != nil {
			return err
		}
	}
	// The shelf itself is replaced when anything is revoked or expires.
	accepted := func(*manifest.Verified, manifest.Package) error { return nil }
	for _, s := range next.sections {
		if s.catalog, err = gate.NewApproved(s.Ecosystem, s.approvals, accepted); err != nil {
			return err
		}
	}
	if next.gallery.Images, err = gate.NewImages(next.gallery.approvals, next.gallery.withdrawn, accepted); err != nil {
		return err
	}
	m.shelf.Store(next)
	return nil
}

func (m *server) newSection(eco ecosystem.Ecosystem, signed *policy.Policy) (*section, error) {
	config, err := m.session.Sources.Config(eco, m.session.Project.Dir)
	if err != nil {
		return nil, err
	}
	s := &section{config: config, private: map[string]bool{}, withdrawn: map[string]error{}, secretive: map[string]bool{}}
	s.Ecosystem = eco
	s.usual = ecosystem.Inside{Sources: signed.SourcesOf(eco.Name())}.Default(config)
	client := upstream.New(config.Access, m.session.Offline)
	s.fetcher = &fetch.Fetcher{Ecosystem: eco, Store: m.session.Store, Client: client, Limits: signed.Limits}
	var mu sync.Mutex
	var relay ecosystem.Relay
	var since time.Time
	s.Relay = func(ctx context.Context, ask ecosystem.Ask) (*os.File, error) {
		mu.Lock()
		if time.Since(since) > relayFor {
			remote := ecosystem.Remote{Client: client, Config: config, Policy: signed, Cache: m.session.Dirs.Indexes(eco.Name())}
			relay = eco.Registry(remote).(ecosystem.Relay)
			since = time.Now() // only a Relay's ecosystem routes here
		}
		current := relay
		mu.Unlock()
		file, err := current.Relay(ctx, ask)
		if err != nil && !problem.Refused(err) && !errors.Is(err, upstream.ErrNotFound) {
			err = fmt.Errorf("%w: %w", gate.ErrUnavailable, err)
		}
		return file, err
	}
	return s, nil
}

// add shelves a manifest. One that is refused is remembered only to say why.
func (s *shelf) add(key string, blobs *blobs) error {
	verified, refusal := s.repo.Manifest(key)
	if refusal != nil && !problem.Refused(refusal) && !errors.Is(refusal, trust.ErrNotFound) {
		return refusal
	}
	entry := shelved{Refusal: refusal}
	if refusal == nil {
		packages, err := verified.Packages()
		entry.Summary = verified.Summary()
		entry.Packages = packages
		if err != nil {
			return err
		}
	} else if was, err := s.repo.Approved(key); err == nil {
		entry.Name = was.Name
		entry.Ecosystem = was.Ecosystem
		entry.Packages = was.Packages
	}
	isImage := entry.Ecosystem == oci.Name && len(entry.Packages) > 0
	section := s.sections[entry.Ecosystem]
	if !isImage && section == nil {
		return nil // an install script's download, or one that nobody vouches for
	}
	s.manifests = append(s.manifests, entry)
	if refusal == nil {
		s.served++
	}
	if isImage {
		s.gallery.add(verified, entry, blobs)
		return nil
	}
	secretive := refusal != nil && slices.ContainsFunc(entry.Packages, section.isPrivate)
	for _, p := range entry.Packages {
		section.private[p.Name] = section.private[p.Name] || section.isPrivate(p)
		if refusal != nil {
			section.withdrawn[p.Name] = refusal
			section.secretive[p.Name] = secretive
		}
	}
	if refusal == nil { // a refused manifest holds no other up
		section.approvals = append(section.approvals, blobs.stock(verified, section.fetcher))
	}
	return nil
}

// isPrivate is true of all but the public registry, and a default source that asks for no credentials.
func (s *section) isPrivate(p manifest.Package) bool {
	if p.Source == s.config.Public && p.Source != "" {
		return false
	}
	usual := p.Source == s.usual || (s.Ecosystem.Traits().Mirror.AlsoDefault && slices.Contains(s.config.Also, p.Source))
	return !usual || p.Source == "" || p.Source == upstream.Direct || s.isPrivateSource(p.Source)
}

func (s *section) isPrivateSource(source string) bool {
	_, place, _ := strings.Cut(source+"/", ":")
	return hasPrefixOf(s.config.Credentials, place) || hasPrefixOf(s.config.Logins, place) || hasPrefixOf(s.config.Certificates, place)
}

func hasPrefixOf[V any](byPrefix map[string]V, place string) bool {
	for prefix := range byPrefix {
		if strings.HasPrefix(place, prefix) {
			return true
		}
	}
	return false
}

// stock has a manifest's artifacts opened through b.
func (b *blobs) stock(verified *manifest.Verified, fetcher *fetch.Fetcher) gate.Stock {
	open := func(ctx context.Context, m *manifest.Verified, p manifest.Package) (io.ReadSeekCloser, error) {
		return b.open(ctx, fetcher, m, p)
	}
	return gate.Stock{Manifest: verified, Open: open}
}
