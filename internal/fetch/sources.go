package fetch

import (
	"cmp"

	"golang.org/x/net/http/httpproxy"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/upstream"
)

// Sources knows how the user reaches registries, and hands out a Fetcher for each kind of artifact.
// Its methods may be called concurrently.
type Sources struct {
	Store   *treestore.Store
	Policy  *policy.Policy
	Offline bool
	// Notice, if set, tells the user of a long wait.
	Notice func(format string, args ...any)
	// Impersonal leaves out the user's preferences, for a job that must go the same way for everybody.
	Impersonal bool
	// StandIn, if set, is where a project's configuration is read, whichever folder is asked about.
	StandIn string

	configs ecosystem.Memo[*ecosystem.Config]
	images  ecosystem.Memo[*upstream.Client]
}

// Config returns an ecosystem's tool configuration as seen from a folder.
func (s *Sources) Config(eco ecosystem.Ecosystem, dir string) (*ecosystem.Config, error) {
	return s.configs.Do(eco.Name()+" "+dir, func() (*ecosystem.Config, error) {
		config, err := eco.Configure(cmp.Or(s.StandIn, dir))
		if err != nil {
			return nil, err
		}
		if s.Impersonal {
			clear(config.Settings)
		}
		config.Notice = s.Notice
		config.Adopt(s.Policy.SourcesOf(eco.Name()))
		return config, nil
	})
}

// Packages fetches the artifacts of the lockfile in dir, with the user's logins for that ecosystem.
func (s *Sources) Packages(eco ecosystem.Ecosystem, dir string) (*Fetcher, error) {
	config, err := s.Config(eco, dir)
	if err != nil {
		return nil, err
	}
	return &Fetcher{Ecosystem: eco, Store: s.Store, Client: upstream.New(config.Access, s.Offline), Limits: s.Policy.Limits, Dir: dir}, nil
}

// Downloads fetches from hosts that are no package source, and so carries no credentials.
func (s *Sources) Downloads() *Fetcher {
	access := upstream.Access{Proxy: *httpproxy.FromEnvironment(), Notice: s.Notice}
	return &Fetcher{Store: s.Store, Client: upstream.New(access, s.Offline), Limits: s.Policy.Limits}
}

// Images fetches the files of images. All share one client, which holds a token for each repository.
func (s *Sources) Images() *Fetcher {
	client, _ := s.images.Do("", func() (*upstream.Client, error) { return upstream.ForImages(s.Offline), nil })
	return &Fetcher{Store: s.Store, Client: client, Limits: s.Policy.Limits}
}
