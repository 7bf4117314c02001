package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/queue"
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
	policy *policy.Policy
	// queue is nil unless this mirror can write one.
	queue *queue.Queue
	// basis differs between two shelves unless all that lies between them is releases that were approved one by one.
	basis string
	// revoked holds why such an approval was revoked, by its key.
	revoked map[string]error
}

type shelved struct {
	manifest.Summary
	// Packages leaves out those that are refused by themselves, while the manifest stands.
	Packages []*manifest.Package
	Refusal  error
}

// A section is one ecosystem's part of a shelf.
type section struct {
	gate.Service
	catalog gate.Catalog
	config  *ecosystem.Config
	usual   string
	fetcher *fetch.Fetcher
	// packages are those that are served, and holders has for each digest a manifest that pins it.
	packages []*manifest.Package
	holders  map[manifest.Digest]*record
	// serves holds their purls.
	serves map[string]bool
	// standing lists the manifests that are not refused.
	standing []*record
	// private holds the names that take a token, and withdrawn why a manifest that has a name is refused.
	private   map[string]bool
	withdrawn map[string]error
	// secretive holds the names for which that reason may speak of a private package.
	secretive map[string]bool
}

func (m *server) newSection(eco ecosystem.Ecosystem, signed *policy.Policy) (*section, error) {
	config, err := m.session.Sources.Config(eco, m.session.Project.Dir)
	if err != nil {
		return nil, err
	}
	s := &section{config: config}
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

// emptied returns a section with s's connections to the sources, and no packages.
func (s *section) emptied() *section {
	return &section{
		Service: s.Service, config: s.config, usual: s.usual, fetcher: s.fetcher, holders: map[manifest.Digest]*record{},
		serves: map[string]bool{}, private: map[string]bool{}, withdrawn: map[string]error{}, secretive: map[string]bool{},
	}
}

// plans returns each part of the standing manifests' plans once.
func (s *section) plans() (plans [][]byte) {
	taken := map[unique.Handle[string]]bool{}
	for _, r := range s.standing {
		for _, part := range r.plans {
			if !taken[part] {
				taken[part] = true
				plans = append(plans, []byte(part.Value()))
			}
		}
	}
	return plans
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
		return b.open(ctx, fetcher, func() (*manifest.Verified, error) { return m, nil }, p)
	}
	return gate.Stock{Manifest: verified, Open: open}
}
