package run

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/fetch"
	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/upstream"
	"github.com/provgate/provgate/manifest"
)

func (j *job) openGate(authority *gate.Authority, root *chain) (err error) {
	config := gate.Config{
		Network: j.box, Authority: authority, Grants: j.profile.Endpoints(), Hosts: j.Policy.Hosts, Offline: j.Offline,
		ImageBlocks: j.Policy.Images, Images: sync.OnceValues(j.images),
		Caller: func(conn net.Conn) gate.Caller {
			if j.untraced {
				return root // the profile has no chains
			}
			if owner, known := j.box.Owner(conn).(*chain); known {
				return owner
			}
			return &chain{job: j, unknown: true}
		},
	}
	if j.sealing || slices.ContainsFunc(j.trees, func(t *Tree) bool { return t.sealed }) {
		config.Download = j.download
	}
	for _, value := range j.profile.Values(policy.HostPort) {
		port, _ := strconv.ParseUint(value, 10, 16) // checked when the policy was parsed
		config.HostPorts = append(config.HostPorts, uint16(port))
	}
	for _, eco := range all.Ecosystems {
		registry, err := j.registry(eco)
		if err != nil {
			return err
		}
		config.Registries = append(config.Registries, registry)
	}
	if j.plugin != "" {
		j.withholdPackages(&config)
	}
	if j.gate, err = gate.Open(config); err != nil {
		return err
	}
	for _, port := range j.ports {
		if err := j.gate.Publish(port, j.box.Dial); err != nil {
			j.gate.Close()
			return err
		}
	}
	return nil
}

// nearest returns the lockfile whose configuration an ecosystem's tools would read. If there is none, it has only a folder.
func (j *job) nearest(eco ecosystem.Ecosystem) ecosystem.Lockfile {
	for _, a := range slices.Backward(j.approvals) {
		if a.Ecosystem == eco && a.File != "" {
			return a.Lockfile
		}
	}
	return ecosystem.Lockfile{Ecosystem: eco, Dir: j.Project.Dir}
}

func (j *job) registry(eco ecosystem.Ecosystem) (registry gate.Registry, err error) {
	config, err := j.Config(eco, j.nearest(eco).Dir)
	if err != nil {
		return registry, err
	}
	// The public registry counts even where a mirror replaces it, or a grant could open it.
	registry = gate.Registry{Ecosystem: eco, Sources: config.Bases()}
	for _, source := range j.Policy.SourcesOf(eco.Name()) {
		registry.Sources = append(registry.Sources, source.URL)
	}
	approvals := slices.DeleteFunc(slices.Clone(j.approvals), func(a session.Approval) bool { return a.Ecosystem != eco })
	for _, a := range approvals {
		registry.Origins = append(registry.Origins, a.Manifest.Summary().Origins...)
	}
	registry.Catalog = sync.OnceValues(func() (gate.Catalog, error) { return j.catalog(eco, approvals) })
	remote := sync.OnceValue(func() ecosystem.Registry {
		return eco.Registry(ecosystem.Remote{Client: upstream.New(config.Access, j.Offline), Config: config, Policy: j.Policy, Cache: j.Dirs.Indexes(eco.Name())})
	})
	registry.Relay = func(ctx context.Context, ask ecosystem.Ask) (*os.File, error) {
		return remote().(ecosystem.Relay).Relay(ctx, ask) // only a Relay's ecosystem routes here
	}
	return registry, nil
}

func (j *job) catalog(eco ecosystem.Ecosystem, approvals []session.Approval) (gate.Catalog, error) {
	implicit, refusal := j.Implicit(eco)
	if !j.grantless() {
		// It must not close the gate to the other ecosystems.
		if refusal != nil {
			return gate.Refusing{Reason: refusal}, nil //nolint:nilerr // each request gets it
		}
		approvals = append(approvals, implicit...)
	}
	var served []gate.Approval
	for _, a := range approvals {
		fetcher, err := j.Fetcher(eco, a.Dir)
		if err != nil {
			return nil, err
		}
		served = append(served, serve(a.Manifest, fetcher))
	}
	approved, err := gate.NewApproved(eco, served, j.mayHandOut())
	if recorder := j.recorders[eco]; err == nil && recorder != nil {
		recorder.Catalog = approved
		return recorder, nil
	}
	return approved, err
}

func serve(approval *manifest.Verified, fetcher *fetch.Fetcher) gate.Approval {
	return gate.Approval{Manifest: approval, Open: func(ctx context.Context, m *manifest.Verified, p manifest.Package) (io.ReadSeekCloser, error) {
		return fetcher.Open(ctx, m, p)
	}}
}

// images returns every approved image. A job whose result is sealed or signed has none, since nothing would record them.
func (j *job) images() (*gate.Images, error) {
	keys, err := session.ImageKeys(j.Repo)
	if err != nil {
		return nil, err
	}
	var served []gate.Approval
	withdrawn := map[string]error{}
	for _, key := range keys {
		if verified, refusal := j.Repo.Manifest(key); refusal == nil && !j.grantless() {
			served = append(served, serve(verified, j.ImageFetcher()))
		} else if was, err := j.Repo.Approved(key); err == nil {
			withdrawn[was.Name] = refusal
		}
	}
	return gate.NewImages(served, withdrawn, j.mayHandOut())
}

// stillAccepted returns a check against the trust repository as it is at each call.
func (j *job) stillAccepted() func(*manifest.Verified, manifest.Package) error {
	var mu sync.Mutex
	started, current := j.Repo, j.Repo
	return func(m *manifest.Verified, p manifest.Package) error {
		// Without the supervisor, an installer would run every install script.
		if j.untraced {
			return problem.Refuse("%s: the gate hands out no packages under %s", p, j.whyUntraced()).Hint("they are mounted already; to install, run without it")
		}
		mu.Lock()
		defer mu.Unlock()
		refreshed, err := current.Refresh()
		if err != nil {
			return err
		}
		if current = refreshed; current == started {
			return nil
		}
		if err := current.Check(p); err != nil {
			return err
		}
		_, err = current.Manifest(m.Summary().Key)
		return err
	}
}
